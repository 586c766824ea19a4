import pytest
from django.db import connection
from django_q.conf import Conf

from mailboxes.clock import database_now
from mailboxes.models import Mailbox, Server
from polling import tasks
from polling.models import Sweep
from polling.slots import worker_slot
from polling.sweep import claims, memory
from polling.sweep.claims import Claims
from tests.factories import WorkspaceFactory
from tests.support import add_fleet, add_mailbox, advance, mail, stored_mail, sweep, ticks

pytestmark = pytest.mark.django_db


def worker():
    now = database_now()
    return Claims(claims.scheduled(now), now)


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


def test_polls_spread_over_the_interval_and_none_is_late(imap):
    add_fleet(imap, 180)
    minutes = ticks(7)
    assert [len(polled) for polled in minutes[-3:]] == [60, 60, 60]
    assert all(len(set().union(*minutes[start : start + 3])) == 180 for start in range(5))


def test_only_a_few_large_batches_are_in_memory_at_once(imap, monkeypatch):
    monkeypatch.setattr(memory, "SMALL_BATCH_BYTES", 10)
    sending, most = set(), []

    def slowly(connection):
        sending.add(connection)
        most.append(len(sending))
        imap.closing.wait(0.1)
        sending.remove(connection)

    imap.faults["body", 1] = slowly
    for address in add_fleet(imap, 12):
        imap.deliver(address, mail(address))
    sweep()
    assert len(stored_mail()) == 12
    assert max(most) <= memory.LARGE_BATCHES_AT_ONCE


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_claim_passes_over_locked_rows(imap):
    add_fleet(imap, 3)
    other = connection.copy()
    other.set_autocommit(False)
    try:
        other.cursor().execute("SELECT 1 FROM mailboxes_mailbox LIMIT 1 FOR UPDATE")
        connection.cursor().execute("SET lock_timeout = '2s'")
        assert len(worker().take([])) == 2
    finally:
        other.close()


def test_sweeps_leave_one_worker_free(db, monkeypatch):
    monkeypatch.setattr(Conf, "WORKERS", 2)
    with worker_slot("sweep") as free:
        tasks.sweep()
    assert free and not Sweep.objects.exists()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_claim_passes_over_a_server_that_another_is_counting(imap):
    add_fleet(imap, 3)
    other = connection.copy()
    other.set_autocommit(False)
    try:
        other.cursor().execute("SELECT 1 FROM mailboxes_server FOR NO KEY UPDATE")
        assert worker().take([]) == []
    finally:
        other.close()


def test_one_tenants_stallers_cannot_fill_a_shared_server(imap):
    add_fleet(imap, 300, "slow")
    Mailbox.objects.update(poll_failure_reason="timeout")
    advance(60)
    healthy = add_fleet(imap, 20)
    assert {mailbox.address for mailbox in worker().take([])} >= set(healthy)
