"""Mailtide beside its peers, and by itself at ten times the size."""

import statistics
import time

import psycopg

from benchmarks.rig import Site, delayed, dovecot, fill, fill_all, run_job, users
from tests.servers import certificates, wait_until
from tests.servers.postgres import Postgres

ROUNDS = 3


def peer(name, addresses, port, *, quiet, **options):
    shared = {"port": port, "ca_file": certificates.ca_file(), "quiet": quiet}
    return run_job("benchmarks.peers", name, users=addresses, **shared, **options)


def median_rates(contenders):
    """Each contender gives its rate. They take turns, so that a slow spell hits them all."""
    rounds = [{name: rate() for name, rate in contenders.items()} for _ in range(ROUNDS)]
    return {name: round(statistics.median(r[name] for r in rounds), 1) for name in contenders}


def quiet():
    """Mailboxes a second, 1,000 with nothing new, at 50 ms. The serial peers take 10."""
    fleet = users(1000)
    with dovecot() as server, delayed(server.tls_port) as port, Site() as site:
        fill_all(server, fleet, 1, size=100)
        site.job("add", addresses=fleet, port=port)
        site.job("sweep")

        def rate(name, addresses, **options):
            return len(addresses) / peer(name, addresses, port, quiet=True, **options)["seconds"]

        return median_rates(
            {
                "Mailtide": lambda: len(fleet) / site.job("sweep")["seconds"],
                "floor": lambda: rate("floor", fleet, threads=50),
                "mbsync": lambda: rate("mbsync", fleet[:10]),
                "django-mailbox": lambda: rate("django_mailbox", users(10, "empty")),
            }
        )


def backlog():
    """Messages of 20 KB stored a second, from 10,000. django-mailbox takes 50."""
    [user], [own] = users(1), users(1, "own")

    def rate(result, expected):
        assert result["stored"] == expected, result
        return expected / result["seconds"]

    def race(port):
        def django_mailbox():
            fill(server, own, 50)
            return rate(peer("django_mailbox", [own], port, quiet=False), 50)

        return median_rates(
            {
                "Mailtide": lambda: rate(sweep_anew([user], port), 10_000),
                "floor": lambda: rate(peer("floor", [user], port, quiet=False, threads=1), 10_000),
                "mbsync": lambda: rate(peer("mbsync", [user], port, quiet=False), 10_000),
                "django-mailbox": django_mailbox,
            }
        )

    with dovecot() as server, delayed(server.tls_port) as slow_port:
        fill(server, user, 10_000)
        return {"direct": race(server.tls_port), "50 ms": race(slow_port)}


def sweep_anew(addresses, port):
    with Site() as site:
        site.job("add", addresses=addresses, port=port)
        return site.job("sweep")


def deliveries():
    """Deliveries a second to an empty handler: PostgreSQL with fsync on, a cluster of 2 workers."""
    with dovecot() as server, Postgres(durable=True) as postgres, Site(postgres) as site:
        fill_all(server, users(10), 1000)
        site.job("add", addresses=users(10), port=server.tls_port)
        site.job("sweep")
        with psycopg.connect(postgres.url, autocommit=True) as database:

            def done():
                time.sleep(0.25)
                query = "SELECT count(*) FROM polling_delivery WHERE state = 'done'"
                return database.execute(query).fetchone()[0]

            site.start_cluster(DJANGO_SETTINGS_MODULE="benchmarks.two_workers")
            first, started = wait_until(done, "a delivery"), time.perf_counter()
            wait_until(lambda: done() == 10_000, "all deliveries", timeout=200)
            return round((10_000 - first) / (time.perf_counter() - started))


def scaling():
    """Seconds and peak megabytes as the work grows, direct, on SQLite."""
    results = {}
    with dovecot() as server:
        for name, addresses, messages, size in [
            ("1,000 messages", users(1, "a"), 1000, 20_000),
            ("10,000 messages", users(1, "b"), 10_000, 20_000),
            ("50,000 messages", users(1, "c"), 50_000, 20_000),
            ("40 mailboxes with a 25 MB message", users(40, "d"), 1, 25_000_000),
            ("500 mailboxes", users(500, "e"), 0, 0),
            ("5,000 mailboxes", users(5000, "f"), 0, 0),
        ]:
            fill_all(server, addresses, messages, size)
            result = sweep_anew(addresses, server.tls_port)
            assert result["stored"] == messages * len(addresses), result
            results[name] = {key: round(result[key], 1) for key in ("seconds", "megabytes")}
    return results


def claims():
    """One claim from 100,000 due mailboxes and from 1,000,000 due deliveries, on PostgreSQL."""
    with Postgres() as postgres, Site(postgres) as site:
        site.job("add", addresses=users(100_000), port=1)
        site.job("add", addresses=users(10, "other"), port=2)
        site.job("add_messages", count=1_000_000, state="queued")
        return site.job("claim_plans")


def admin():
    """Milliseconds for each page, with 10,000 mailboxes and 1,000,000 messages on PostgreSQL."""
    with Postgres() as postgres, Site(postgres) as site:
        site.job("add", addresses=users(10_000), port=1)
        site.job("add_messages", count=1_000_000, state="done")
        return site.job("time_pages")
