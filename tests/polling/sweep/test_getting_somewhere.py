"""Every mailbox gets somewhere, or says why not, whatever its server does."""

import time
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from mailboxes.models import Mailbox
from mailboxes.models.clock import database_now
from polling.models import Carryover, Location, StoredMessage
from polling.sweep import claims, resources, timetable
from polling.tasks import run_housekeeping
from tests.servers.imap import answer, stall
from tests.servers.web import Answer
from tests.support import (
    ADDRESS,
    add_fleet,
    add_mailbox,
    advance,
    backoff,
    fresh,
    mail,
    stored_mail,
    sweep,
    tick,
    ticks,
)

pytestmark = pytest.mark.django_db


def test_mail_that_is_still_listed_has_not_vanished(imap):
    for number in range(20):
        imap.deliver(ADDRESS, mail(str(number)))
    add_mailbox(imap)
    imap.faults["FETCH"] = answer("OK Done")
    for _ in range(3):
        sweep()
        advance(3600)
    imap.faults.clear()
    sweep()
    assert len(stored_mail()) == 20


@pytest.mark.one_pass
def test_sizes_that_are_false_do_not_make_a_batch_larger(imap, monkeypatch):
    monkeypatch.setattr(resources, "BATCH_BYTES", 200_000)
    imap.stated_size = lambda message: 0
    for number in range(100):
        imap.deliver(ADDRESS, mail(str(number), "x" * 100_000))
    add_mailbox(imap)
    tracemalloc.start()
    try:
        assert sweep()["new_messages"] == 100
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


ENDLESS = {
    "lines": b"* OK Still here\r\n" * 5000,
    "one line": b"x" * 100_000,
    "literals": b"* 1 FETCH (UID 77 BODY[] {90000}\r\n" + b"x" * 90_000 + b")\r\n",
}


@pytest.mark.parametrize("moment", ["greeting", "LOGIN", "EXAMINE", "SEARCH", ("body", 1)])
@pytest.mark.parametrize("shape", ENDLESS)
@pytest.mark.one_pass
@pytest.mark.usefixtures("no_housekeeping")
def test_an_answer_without_end_is_cut_and_blamed_on_the_server(imap, moment, shape):
    sent = []

    def go_on(connection):
        while sum(sent) < 64_000_000:
            connection.send(ENDLESS[shape])
            sent.append(len(ENDLESS[shape]))

    if moment == "greeting" and shape != "one line":
        moment = "CAPABILITY"  # A greeting is one line, so go on in the first answer after it.
        imap.greeting = "OK Ready"
    imap.faults[moment] = go_on
    imap.deliver(ADDRESS, mail())
    mailbox = add_mailbox(imap)
    sweep()
    assert (fresh(mailbox).health.reason, backoff(mailbox)) == ("endless_answer", 180)
    assert sum(sent) < 20_000_000 and not Location.objects.exists()  # Most is in socket buffers.


@pytest.mark.one_pass
def test_an_endless_http_answer_is_cut_too(api):
    mailbox = api.add_mailbox()
    api.server.on_api = lambda request: Answer(200, b" " * 5_000_000)
    sweep()
    assert (fresh(mailbox).health.reason, backoff(mailbox)) == ("endless_answer", 180)


@pytest.fixture
def renumbering(imap):
    """A server that gives the inbox a new UIDVALIDITY at every sign-in."""
    imap.faults["LOGIN"] = lambda connection: imap.inbox(ADDRESS).renumber()
    return imap


@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_a_folder_that_is_renumbered_every_time_costs_a_bounded_amount(renumbering, handle):
    calls, imap = handle(), renumbering
    for number in range(100, 200):  # All of one size, and nearly all from one second.
        imap.deliver(ADDRESS, mail(str(number)))
    mailbox = add_mailbox(imap)
    for number in range(200, 210):
        imap.deliver(ADDRESS, mail(str(number)))
        sweep()
    assert len(calls) == 110 and imap.bodies_sent <= 2 * 110
    assert Location.objects.count() == 110 and fresh(mailbox).health.state == "healthy"


@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_new_mail_gets_through_a_renumbered_folder_that_no_poll_can_finish(
    renumbering, shorten_polls
):
    imap, long_ago = renumbering, datetime.now(UTC) - timedelta(days=9)
    for number in range(60):
        imap.deliver(ADDRESS, mail(f"{number:02}"), received_at=long_ago)
    add_mailbox(imap)
    shorten_polls(0.4)
    for uid in range(1, 70):
        imap.faults["body", uid] = lambda connection: time.sleep(0.02)
    for _ in range(2):
        sweep()
    imap.deliver(ADDRESS, mail("new"))
    sweep()
    assert mail("new") in stored_mail()
    for _ in range(20):
        if StoredMessage.objects.count() < 61:
            advance(3600)
            sweep()
    assert StoredMessage.objects.count() == 61


@pytest.mark.usefixtures("no_housekeeping")
def test_handled_mail_is_filed_although_the_folder_keeps_being_renumbered(renumbering, handle):
    handle()
    add_mailbox(renumbering, mark_read=True)
    for subject in "abc":
        renumbering.deliver(ADDRESS, mail(subject))
        sweep()
    sweep()
    assert [m.flags for m in renumbering.inbox(ADDRESS).messages.values()] == [{"Seen"}] * 3


@pytest.mark.one_pass
@pytest.mark.usefixtures("no_housekeeping")
def test_many_slow_folders_are_covered_over_several_polls(imap, shorten_polls):
    folders = [f"Folder {number}" for number in range(12)]
    for folder in folders:
        imap.deliver(ADDRESS, mail(), folder=folder)
    mailbox = add_mailbox(imap, folders=folders)
    sweep()
    shorten_polls(0.6)
    imap.faults["EXAMINE"], imap.commands = lambda connection: time.sleep(0.11), []
    for _ in range(5):
        sweep()
        assert (fresh(mailbox).health.state, backoff(mailbox)) == ("healthy", None)
    assert {f"EXAMINE {folder}" for folder in folders} <= set(imap.commands)


@pytest.mark.one_pass
def test_a_folder_that_never_opens_is_named_and_slows_no_other(imap, shorten_polls):
    shorten_polls(1.5)
    imap.faults["EXAMINE"] = lambda c: imap.commands[-1] == "EXAMINE Stuck" and stall(c)
    mailbox = add_mailbox(imap, folders=["Stuck", "INBOX"])
    for number in range(3):
        imap.deliver(ADDRESS, mail(str(number)))
        sweep()
        advance(180)
    sweep()
    assert len(stored_mail()) == 3
    assert (fresh(mailbox).health.reason, backoff(mailbox)) == ("folder_slow", None)


@pytest.mark.usefixtures("no_housekeeping")
def test_a_missing_folder_does_not_slow_the_others(imap):
    mailbox = add_mailbox(imap, folders=["Typo", "INBOX"])
    assert sum(map(len, ticks(12))) == 4
    assert (fresh(mailbox).health.state, fresh(mailbox).health.reason) == (
        "needs_a_person",
        "folder_missing",
    )


def test_more_to_fetch_waits_a_whole_minute(imap, shorten_polls):
    shorten_polls(1.5)
    imap.deliver(ADDRESS, mail("a"))
    imap.faults["body", imap.deliver(ADDRESS, mail("b"))] = stall
    mailbox = add_mailbox(imap)
    tick()
    imap.faults.clear()
    advance(31)
    assert tick() == []
    advance(29)
    assert tick() == [mailbox.pk]


def die_if_claimed(killer):
    """A sweep as far as its claims. If they include the killer, no outcome is ever recorded."""
    now = database_now()
    sweeper, claimed = claims.Claimer(timetable.scheduled(now), now), []
    while taken := sweeper.take([]):
        claimed += taken
        if killer in taken:
            break
        for mailbox in taken:
            mailbox.record_success()
        Carryover.objects.filter(mailbox__in=taken).delete()
    return claimed


@pytest.mark.parametrize("faults", [{}, {"LOGIN": answer("NO [UNAVAILABLE] Later")}])
def test_a_poll_that_ends_in_any_way_clears_its_mailbox_of_suspicion(imap, faults):
    Carryover.objects.create(mailbox=add_mailbox(imap), lost_polls=claims.LOSSES_TO_POLL_ALONE)
    imap.faults = faults
    assert claims.suspects() and sweep()["failed"] == len(faults)
    assert not claims.suspects()


def test_a_poll_that_kills_its_worker_climbs_the_ladder_alone_and_is_announced(imap, slack):
    add_fleet(imap, 5)
    killer, claimed = add_mailbox(imap), []
    for minute in range(1, 61):
        claimed += die_if_claimed(killer)
        if minute % 10 == 0:
            run_housekeeping()
        advance(60)
    assert claimed.count(killer) <= 7
    assert [(m, m.health.reason) for m in Mailbox.objects.filter(poll_failures__gt=0)] == [
        (killer, "killed_worker")
    ]
    [notice] = slack.requests
    assert ADDRESS in notice.json["text"]
    advance(3600)
    tick()
    assert fresh(killer).health.state == "healthy"
