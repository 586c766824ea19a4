"""Mailtide beside its peers, and by itself at ten times the size."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import peers
from benchmarks.much_mail import on_much_mail
from benchmarks.rig import IS_QUICK, Site, delayed, dovecot, fill, fill_all, run_job, users
from tests.servers import certificates
from tests.servers.postgres import Postgres

ROUNDS = 3


def peer(name, addresses, port, **options):
    """The seconds that its process took, and how many messages it stored."""
    with tempfile.TemporaryDirectory() as folder:
        shared = {"port": port, "ca_file": certificates.ca_file(), "folder": folder}
        if name == "django_mailbox":
            run_job("benchmarks.peers", name, users=[], **shared)
        started = time.perf_counter()
        stored = run_job("benchmarks.peers", name, users=addresses, **shared, **options)
        return time.perf_counter() - started, stored


def mbsync(addresses, port, runs=1):
    """The same for mbsync's last run."""
    with tempfile.TemporaryDirectory() as folder:
        command = peers.mbsync_command(addresses, port, certificates.ca_file(), folder)
        for _ in range(runs):
            started = time.perf_counter()
            subprocess.run(command, check=True)
        return time.perf_counter() - started, len(list(Path(folder).glob("*/[nc][eu][wr]/*")))


def run_sweep(site):
    """The same for `manage.py run_sweep`."""
    seconds, output = site.manage("run_sweep", "--only", "poll")
    assert "failed 0" in output, output
    return seconds, int(output.split(", stored ")[-1].split(",")[0])


def median_rates(contenders, unless_quick=None):
    """Each contender gives its rate. They take turns, so that a slow spell hits them all."""
    contenders = contenders | ({} if IS_QUICK else unless_quick or {})
    rounds = [{name: rate() for name, rate in contenders.items()} for _ in range(ROUNDS)]
    return {name: round(statistics.median(r[name] for r in rounds), 1) for name in contenders}


def quiet():
    """Mailboxes a second, 1,000 with nothing new, at 50 ms. The serial peers take 10."""
    fleet = users(1000)
    with dovecot() as server, delayed(server.tls_port) as port, Site(HANDLERS="") as site:
        fill_all(server, fleet, 1, size=100)
        site.job("add", addresses=fleet, port=port)
        run_sweep(site)
        return median_rates(
            {
                "Mailtide": lambda: 1000 / run_sweep(site)[0],
                "floor": lambda: 1000 / peer("floor", fleet, port, quiet=True, threads=50)[0],
            },
            unless_quick={
                "mbsync": lambda: 10 / mbsync(fleet[:10], port, runs=2)[0],
                "django-mailbox": lambda: 10 / peer("django_mailbox", users(10, "empty"), port)[0],
            },
        )


def backlog():
    """Messages of 20 KB stored a second, from 10,000. django-mailbox takes 50."""
    [user], [own] = users(1), users(1, "own")

    def rate(result, expected=10_000):
        seconds, stored = result
        assert stored == expected, result
        return expected / seconds

    def race(port):
        def mailtide():
            with Site(HANDLERS="", like=empty) as site:
                site.job("add", addresses=[user], port=port)
                return rate(run_sweep(site))

        def django_mailbox():
            fill(server, own, 50)
            return rate(peer("django_mailbox", [own], port), 50)

        return median_rates(
            {
                "Mailtide": mailtide,
                "mbsync": lambda: rate(mbsync([user], port)),
            },
            unless_quick={
                "floor": lambda: rate(peer("floor", [user], port, quiet=False, threads=1)),
                "django-mailbox": django_mailbox,
            },
        )

    with dovecot() as server, delayed(server.tls_port) as slow_port, Site() as empty:
        fill(server, user, 10_000)
        return {"direct": race(server.tls_port), "50 ms": race(slow_port)}


def sweep_anew(addresses, port):
    with Site() as site:
        site.job("add", addresses=addresses, port=port)
        return site.job("sweep")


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
    """Milliseconds for each page of the console, over much mail."""
    return on_much_mail("benchmarks.page_jobs", "time_console")
