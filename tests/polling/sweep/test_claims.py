import threading
from contextlib import closing, contextmanager

import pytest
from django.db import connection
from django_q.conf import Conf

from mailboxes.models import Mailbox, Server
from mailboxes.models.clock import database_now
from mailboxes.network.deadline import Deadline
from polling import tasks
from polling.models import Sweep
from polling.sweep import claims, resources, timetable
from polling.sweep.claims import Claimer
from polling.workers.capacity import worker_slot
from tests.factories import WorkspaceFactory
from tests.support import add_fleet, add_mailbox, advance, mail, sizes, stored_mail, sweep, ticks

pytestmark = [
    pytest.mark.django_db,
    pytest.mark.both_passes,
    pytest.mark.usefixtures("no_housekeeping"),
]


def worker():
    now = database_now()
    return Claimer(timetable.scheduled(now), now)


@contextmanager
def locked_by_another(query):
    with closing(connection.copy()) as other:
        other.set_autocommit(False)
        other.cursor().execute(query)
        yield


def test_the_cap_holds_across_workers(imap):
    add_fleet(imap, 30)
    Server.objects.update(max_polls=7)
    first = worker().take([])
    assert (len(first), worker().take([])) == (7, [])
    first[0].record_success()
    assert len(worker().take([])) == 1


def test_the_longest_waiting_go_first(imap):
    add_fleet(imap, 10)
    Server.objects.update(max_polls=1)
    Mailbox.objects.filter(address__startswith="user7").update(next_poll_at="2020-01-01T00:00Z")
    assert [mailbox.address for mailbox in worker().take([])] == ["user7@example.test"]


def test_a_full_server_does_not_hide_the_others(imap, new_imap):
    add_fleet(imap, 500)
    advance(60)
    other = add_mailbox(new_imap())
    assert other in worker().take([])


def test_a_large_workspace_does_not_starve_a_small_one(imap):
    add_fleet(imap, 500)
    advance(60)
    small = add_fleet(imap, 2, "small", workspace=WorkspaceFactory())
    sweeper = worker()
    running = sweeper.take([])
    [first] = [mailbox for mailbox in running if mailbox.address in small]
    first.record_success()
    running.remove(first)
    assert [mailbox.address in small for mailbox in sweeper.take(running)] == [True]


def test_stallers_get_only_a_share_of_the_threads(new_imap):
    for number in range(6):
        add_fleet(new_imap(), 50, prefix=f"slow{number}-")
    Mailbox.objects.update(poll_failure_reason="timeout")
    advance(60)
    healthy = add_fleet(new_imap(), 40)
    taken = {mailbox.address for mailbox in worker().take([])}
    assert taken >= set(healthy)
    assert len(taken) == 40 + claims.THREADS_FOR_STALLERS


@sizes("count", 30, 180)
def test_polls_spread_over_the_interval_and_none_is_late(imap, monkeypatch, count):
    monkeypatch.setattr("polling.sweep.timetable.SMALLEST_SHARE", count // 3)
    add_fleet(imap, count)
    minutes = ticks(7)
    assert [len(polled) for polled in minutes[-3:]] == [count / 3] * 3
    assert all(len(set().union(*minutes[start : start + 3])) == count for start in range(5))


@pytest.mark.parametrize(
    ("threads", "cap", "taken", "took_all"), [(9, 9, 4, True), (3, 9, 3, False), (9, 3, 3, False)]
)
def test_a_claim_says_whether_it_left_some_behind(imap, threads, cap, taken, took_all):
    add_fleet(imap, 4)
    Server.objects.update(max_polls=cap)
    claimer = Claimer(Mailbox.objects.none(), database_now())
    claimer.threads = threads
    assert len(claimer.take_first(Mailbox.objects.all(), [])) == taken
    assert claimer.took_all is took_all


def test_only_a_few_large_batches_are_in_memory_at_once(imap, monkeypatch):
    monkeypatch.setattr(resources, "SMALL_BATCH_BYTES", 10)
    monkeypatch.setattr(resources, "SWEEP_BYTES", 6 * len(mail()))
    sending, most = set(), []

    def slowly(connection):
        sending.add(connection)
        most.append(len(sending))
        imap.closing.wait(0.1)
        sending.remove(connection)

    imap.faults["body", 1] = slowly
    for address in add_fleet(imap, 12):
        imap.deliver(address, mail())
    sweep()
    assert len(stored_mail()) == 12
    assert max(most) <= 3  # One server's half.


def test_large_mail_that_stalls_holds_up_no_other_servers(imap, new_imap, monkeypatch, configure):
    monkeypatch.setattr(resources, "SMALL_BATCH_BYTES", 10)
    monkeypatch.setattr(resources, "SWEEP_BYTES", 6 * len(mail()))
    configure(POLL_TIMEOUT=10)
    healthy, all_sent = new_imap(), threading.Event()
    imap.faults["body", 1] = lambda c: (imap.stalled.set(), all_sent.wait(15)) and "NO Gave up"
    healthy.faults["LOGIN"] = lambda c: imap.stalled.wait(5) and None
    healthy.faults["LOGOUT"] = lambda c: healthy.bodies_sent == 8 and all_sent.set()
    for server, prefix in [(imap, "stalls"), (healthy, "works")]:
        for address in add_fleet(server, 8, prefix):
            server.deliver(address, mail())
    assert sweep()["new_messages"] == 8


def test_the_sweeps_memory_is_bounded_over_all_servers():
    shared = resources.ByteBudget()
    rooms = [resources.Reservation(shared, server, Deadline(1)) for server in range(4)]
    taken = [shared.take(room, resources.SWEEP_BYTES // 3, timeout=0) for room in rooms]
    assert taken == [True, True, True, False]
    assert shared.take(rooms[2], resources.SWEEP_BYTES, timeout=0)  # Or all might wait for ever.


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_claim_passes_over_locked_rows(imap):
    add_fleet(imap, 3)
    with locked_by_another("SELECT 1 FROM mailboxes_mailbox LIMIT 1 FOR UPDATE"):
        connection.cursor().execute("SET lock_timeout = '2s'")
        assert len(worker().take([])) == 2


def test_sweeps_leave_one_worker_free(db, monkeypatch):
    monkeypatch.setattr(Conf, "WORKERS", 2)
    with worker_slot("sweep") as free:
        tasks.sweep()
    assert free and not Sweep.objects.exists()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_claim_passes_over_a_server_that_another_is_counting(imap):
    add_fleet(imap, 3)
    with locked_by_another("SELECT 1 FROM mailboxes_server FOR NO KEY UPDATE"):
        assert worker().take([]) == []


def test_one_tenants_stallers_cannot_fill_a_shared_server(imap):
    add_fleet(imap, 300, "slow")
    Mailbox.objects.update(poll_failure_reason="timeout")
    advance(60)
    healthy = add_fleet(imap, 20)
    assert {mailbox.address for mailbox in worker().take([])} >= set(healthy)
