"""Sweeps as real processes: stopped, killed and doubled."""

import json
import signal
import threading

import pytest

from mailboxes.models import Mailbox
from polling.models import Delivery, StoredMessage
from polling.sweep.run import SweepRun
from tests.servers.imap import stall
from tests.support import ADDRESS, add_mailbox, advance, fresh, mail, stored_mail, tick

SENT = sorted(mail(f"{number:04}") for number in range(1200))


@pytest.fixture
def backlog(imap, handle):
    for raw in SENT:
        imap.deliver(ADDRESS, raw)
    return add_mailbox(imap)


@pytest.mark.one_pass
def test_sigterm_during_a_fetch_records_no_failure(manage, imap, backlog):
    imap.faults["body", 3] = stall
    process = manage("run_sweep")
    assert imap.stalled.wait(60)
    process.send_signal(signal.SIGTERM)
    assert process.wait(15) == 0
    row = fresh(backlog)
    assert (row.poll_failures, row.poll_fault, row.lease_token) == (0, "", None)
    imap.faults.clear()
    assert tick() == [backlog.pk]
    assert (stored_mail(), imap.bodies_sent) == (SENT, len(SENT))


@pytest.mark.parametrize(
    "moment",
    [
        ("body", 501),
        *(
            pytest.param(moment, marks=pytest.mark.one_pass)
            for moment in ["LOGIN", "SEARCH", ("body", 1100), "LOGOUT"]
        ),
    ],
)
def test_kill_9_loses_nothing_and_doubles_nothing(manage, imap, backlog, configure, moment):
    started = threading.Event()
    imap.faults[moment] = lambda connection: started.wait() and process.kill()
    process = manage("run_sweep")
    started.set()
    assert process.wait(60) == -signal.SIGKILL
    imap.faults.clear()
    advance(180)
    assert tick() == [backlog.pk]
    assert stored_mail() == SENT


def test_two_sweeps_at_once_never_share_a_mailbox(manage, imap, configure):
    configure(HANDLERS={"count": "builtins.print"})
    users = [f"user{number}@example.test" for number in range(70)]
    for user in users:
        imap.deliver(user, mail(user))
        add_mailbox(imap, user)
    active, overlaps = set(), []

    def sign_in(connection):
        overlaps.extend([connection.user] * (connection.user in active))
        active.add(connection.user)
        imap.closing.wait(0.3)
        active.discard(connection.user)

    imap.faults = {("LOGIN", user): sign_in for user in users}
    outputs = [process.communicate()[0] for process in [manage("run_sweep"), manage("run_sweep")]]
    assert (overlaps, StoredMessage.objects.count()) == ([], len(users))
    assert "".join(outputs).count("Message(") == Delivery.objects.count() == len(users)
    assert imap.most_at_once <= 50


@pytest.mark.one_pass
def test_a_failing_mailbox_is_an_ordinary_result(manage, imap):
    add_mailbox(imap, password="wrong")
    process = manage("run_sweep", "--json")
    [row] = json.loads(process.communicate()[0])["mailboxes"]
    assert (process.returncode, row["failure_class"]) == (0, "auth")


@pytest.mark.one_pass
def test_stalls_hold_up_no_other_mailbox(db, imap):
    users = [f"user{number}@example.test" for number in range(50)]
    for user in users:
        imap.deliver(user, mail(user))
        add_mailbox(imap, user)
    imap.faults = {("LOGIN", user): stall for user in users[:5]}
    run = SweepRun(lambda started_at: Mailbox.objects.due())
    run.run(stopping=lambda: len(run.results) >= 45)
    assert len(stored_mail()) == 45
    assert not Mailbox.objects.backing_off().exists()  # The stalls had not timed out yet.
