"""One outage costs one probe."""

import pytest

from mailboxes.models import Mailbox, Server
from mailboxes.models.clock import Now
from mailboxes.network import guard
from tests.factories import WorkspaceFactory
from tests.servers import certificates
from tests.servers.imap import answer, eof, stall
from tests.support import add_fleet, add_mailbox, advance, backoff, fresh, sizes, sweep, tick, ticks

pytestmark = pytest.mark.django_db


@pytest.fixture
def dials(monkeypatch):
    """Counted at the client, since a server that refuses sees none."""
    made, dial = [], guard.dial
    monkeypatch.setattr(guard, "dial", lambda *args: made.append(args) or dial(*args))
    return made


@pytest.mark.parametrize("how", ["refuses", "stalls"])
@pytest.mark.one_pass
@sizes("count", 80, 1000)
@pytest.mark.usefixtures("no_housekeeping")
def test_an_hours_outage_of_many_mailboxes(imap, dials, monkeypatch, how, count):
    add_fleet(imap, count)
    Mailbox.objects.update(last_success_at=Now())
    with monkeypatch.context() as patch:
        if how == "refuses":
            imap.stop()
        else:
            patch.setattr(guard, "CONNECT_TIMEOUT", 0.1)
            imap.faults["greeting"] = stall
        ticks(60)
    assert 60 < len(dials) <= 150
    assert not imap.sign_ins and not Mailbox.objects.due().exists()
    assert not Mailbox.objects.filter(poll_failures__gt=1).exists()
    assert {m.health.reason for m in Mailbox.objects.select_related("server")} == {"server_down"}

    imap.faults, imap.most_at_once = {}, 0
    if how == "refuses":
        imap.start()
    assert len(set(tick())) == len(imap.sign_ins) == count
    assert imap.most_at_once <= 50


@pytest.mark.parametrize("count", [1, 6, pytest.param(20, marks=pytest.mark.full_size)])
@pytest.mark.one_pass
@pytest.mark.usefixtures("no_housekeeping")
def test_never_more_dials_than_the_ladder_alone(imap, dials, count):
    add_fleet(imap, count)
    imap.stop()
    for minute in range(160):
        ticks(1)
        assert len(dials) <= count * sum(minute >= rung for rung in (0, 3, 9, 21, 45, 93, 153))
    assert len(dials) >= 7


@pytest.fixture
def down(imap):
    add_fleet(imap, 60)
    imap.faults["greeting"] = eof
    tick()
    assert Server.objects.get().is_held


def pause_and_resume(mailbox):
    mailbox.pause()
    mailbox.resume()


@pytest.mark.parametrize("ask", [Mailbox.poll_now, Mailbox.reset_backoff, pause_and_resume])
@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_an_operator_gets_one_try_while_the_server_is_down(down, ask):
    mailbox = Mailbox.objects.first()
    ask(mailbox)
    assert list(Mailbox.objects.due()) == [mailbox]
    assert ticks(5) == [[mailbox.pk], [], [], [], []]


@pytest.mark.one_pass
def test_a_try_that_works_brings_the_server_back(imap, down):
    imap.faults.clear()
    Mailbox.objects.first().poll_now()
    sweep()
    assert Mailbox.objects.due().count() == 60


@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_a_return_clears_neither_an_auth_wait_nor_a_hint(imap):
    wrong = add_mailbox(imap, "wrong@example.test", password="wrong")
    hinted = add_mailbox(imap, "hinted@example.test")
    hint = answer("NO [UNAVAILABLE] Suggested Backoff Time: 900000 milliseconds")
    imap.faults["LOGIN", hinted.address] = hint
    tick()
    add_fleet(imap, 60)
    imap.faults = {"greeting": eof}
    ticks(2)
    imap.faults.clear()
    assert len(tick()) == 60
    assert backoff(wrong) == 3600 and 900 <= backoff(hinted) < 960


@pytest.mark.parametrize(
    "fault", [eof, answer("NO Wrong"), answer("NO [LIMIT] Slow"), answer("NO [UNAVAILABLE] Broken")]
)
@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_one_tenants_trouble_holds_up_no_other(imap, fault):
    for address in add_fleet(imap, 60, workspace=WorkspaceFactory()):
        imap.faults["LOGIN", address] = fault
    tick()
    other = add_mailbox(imap)
    assert tick() == [other.pk]
    assert fresh(other).health.state == "healthy"


def test_a_crowded_server_is_not_dialled_again_at_once(imap):
    """It turns most away while it serves a few. Those few ending is no return from an outage."""
    add_fleet(imap, 30)
    admitted = iter(range(3))
    imap.faults["greeting"] = lambda c: eof(c) if next(admitted, None) is None else None
    imap.faults["EXAMINE"] = lambda connection: imap.closing.wait(0.5) and None
    tick()
    assert (Server.objects.get().is_held, Mailbox.objects.backing_off().count()) == (False, 27)


@pytest.mark.one_pass
def test_a_server_whose_mailboxes_have_left_is_not_probed(imap, down):
    # One that was tried. The others are due, and would get a poll of their own.
    stays = Mailbox.objects.filter(poll_failures=1).first()
    Mailbox.objects.exclude(pk=stays.pk).delete()
    dials = imap.dials
    advance(60)
    tick()
    assert (imap.dials, Server.objects.get().is_held) == (dials, False)


def test_an_outage_that_needs_a_person_says_so(new_imap):
    add_fleet(new_imap("tls", certificates.untrusted_context()), 25)
    tick()
    health = Mailbox.objects.first().health
    assert health.reason == "never_connected"
    assert "certificate was not trusted" in health.remedy


@pytest.mark.one_pass
@sizes("count", 15, 60)
def test_a_server_that_comes_and_goes_is_not_hammered(imap, slack, count):
    add_fleet(imap, count)
    for _ in range(60):
        admitted = iter([True])
        imap.faults["greeting"] = lambda c, admitted=admitted: not next(admitted, False) and eof(c)
        ticks(1)
    assert imap.dials <= count * 5 + count + 60  # The ladder's, one early try each, and the probes.
    assert slack.requests


def test_imap_mailboxes_aimed_at_an_api_cannot_declare_it_down(google, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(guard, "CONNECT_TIMEOUT", 0.1)
        google.PASSWORD = "anything"
        add_fleet(google, 20, workspace=WorkspaceFactory())
        tick()
    assert Server.objects.get().is_held
    mailbox = google.add_mailbox()
    assert tick() == [mailbox.pk]
