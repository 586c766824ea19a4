import pytest

from mailboxes import signals
from mailboxes.models import Server
from tests.servers.imap import answer, eof
from tests.servers.web import DROP
from tests.support import ADDRESS, add_fleet, add_mailbox, advance, fresh, mail, tick, ticks


@pytest.fixture(autouse=True)
def told(db, configure, slack, heard):
    configure(NOTICE_EMAILS=["support-lead@example.com"])
    return heard(signals.mailbox_failing), heard(signals.mailbox_recovered)


def titles(slack):
    return [request.json["text"].splitlines()[0] for request in slack.requests]


FAILING, RECOVERED = "Mailtide: failing", "Mailtide: recovered"


def test_a_wrong_password_is_announced_at_once_and_once(imap, slack, mailoutbox, told):
    mailbox = add_mailbox(imap, password="wrong")
    tick()
    assert titles(slack) == [FAILING]
    assert f"{ADDRESS}: The server rejected the password" in mailoutbox[0].body

    advance(3600)
    ticks(2)
    mailbox.configure(password="still wrong")
    ticks(2)
    mailbox.configure(password=imap.PASSWORD)
    ticks(5)
    assert titles(slack) == [email.subject for email in mailoutbox] == [FAILING, RECOVERED]
    assert [[call["mailbox"] for call in calls] for calls in told] == [[mailbox], [mailbox]]


@pytest.mark.parametrize("moment", ["greeting", "LOGIN"])
@pytest.mark.one_pass
def test_other_failures_are_announced_after_fifteen_minutes(imap, slack, moment):
    imap.faults[moment] = eof
    add_mailbox(imap)
    ticks(15)
    assert titles(slack) == []
    ticks(1)
    assert titles(slack) == [FAILING]
    assert ADDRESS in slack.requests[0].json["text"]
    imap.faults.clear()
    ticks(4, every=180)
    assert titles(slack) == [FAILING, RECOVERED]


@pytest.mark.parametrize("interval", [180, 1200])
@pytest.mark.parametrize("moment", ["greeting", "LOGIN"])
@pytest.mark.one_pass
def test_a_blip_is_never_announced(imap, slack, told, configure, interval, moment):
    configure(POLL_INTERVAL=interval)
    imap.faults[moment] = eof
    add_mailbox(imap)
    ticks(1)
    imap.faults.clear()
    ticks(8, every=180)
    assert (slack.requests, told) == ([], ([], []))


@pytest.mark.one_pass
def test_a_paused_mailbox_is_not_announced(imap, slack):
    imap.faults["LOGIN"] = eof
    mailbox = add_mailbox(imap)
    ticks(4, every=180)
    mailbox.pause()
    ticks(4, every=180)
    assert slack.requests == []


@pytest.mark.parametrize(
    "count",
    [
        3,
        30,
        pytest.param(500, marks=pytest.mark.full_size),
    ],
)
def test_one_servers_outage_is_one_notice(imap, slack, mailoutbox, told, count):
    add_fleet(imap, count)
    ticks(3)
    imap.stop()
    ticks(20, every=180)
    assert titles(slack) == [FAILING]
    imap.start()
    ticks(14 if count == 3 else 3, every=180 if count == 3 else 60)
    assert titles(slack) == [email.subject for email in mailoutbox] == [FAILING, RECOVERED]
    assert [len(calls) for calls in told] == [count, count]


@pytest.mark.parametrize("fault", [answer("NO Wrong password"), eof])
@pytest.mark.one_pass
def test_a_mailbox_that_outlasts_its_servers_outage_is_not_silent(imap, slack, fault):
    [broken, *_] = add_fleet(imap, 20)
    imap.faults = {"greeting": eof}
    ticks(6, every=180)
    imap.faults = {("LOGIN", broken): fault}
    ticks(8, every=180)
    assert sorted(titles(slack)) == [FAILING, FAILING, RECOVERED]
    assert sum(broken in request.json["text"] for request in slack.requests) == 1


@pytest.mark.one_pass
def test_a_broken_channel_or_receiver_harms_nothing(imap, slack, mailoutbox):
    def receiver(**arguments):
        raise RuntimeError

    slack.script = [DROP]
    add_mailbox(imap, "wrong@example.test", password="wrong")
    healthy = add_mailbox(imap)
    signals.mailbox_failing.connect(receiver)
    try:
        ticks(4)
    finally:
        signals.mailbox_failing.disconnect(receiver)
    assert (titles(slack), len(mailoutbox)) == ([FAILING, FAILING], 1)
    assert (fresh(healthy).health.state, imap.sign_ins[ADDRESS]) == ("healthy", 2)


@pytest.mark.one_pass
def test_a_change_of_symptom_does_not_silence_a_mailbox(imap, slack):
    add_mailbox(imap)
    imap.faults = {"greeting": eof}
    ticks(1)
    imap.faults = {"LOGIN": answer("NO [UNAVAILABLE] Later")}
    ticks(6, every=180)
    assert (titles(slack), Server.objects.get().failures) == ([FAILING], 0)


@pytest.mark.one_pass
def test_each_incident_on_a_server_that_never_answers_is_announced(imap, new_imap, slack):
    dead = new_imap()
    dead.stop()
    mistyped = add_mailbox(dead)
    ticks(6, every=180)
    mistyped.configure(port=imap.port, password=imap.PASSWORD)
    add_mailbox(dead, "second@example.test")
    ticks(6, every=180)
    assert titles(slack) == [FAILING, RECOVERED, FAILING]


@pytest.mark.one_pass
def test_an_outage_after_the_greeting_is_one_notice_too(imap, slack):
    for group in "abc":
        add_fleet(imap, 4, group)
        ticks(1)
    imap.faults["LOGIN"] = answer("NO [UNAVAILABLE] Later")
    ticks(7, every=180)
    imap.faults.clear()
    ticks(8)
    assert titles(slack) == [FAILING, RECOVERED]


@pytest.mark.one_pass
def test_a_recovery_does_not_overtake_its_failure(imap, slack):
    slack.intercept = lambda request: DROP
    mailbox = add_mailbox(imap, password="wrong")
    ticks(4, every=180)
    slack.intercept, slack.requests = lambda request: None, []
    mailbox.configure(password=imap.PASSWORD)
    ticks(4, every=180)
    assert titles(slack) == [FAILING, RECOVERED]


@pytest.mark.parametrize("fault", ["folder", "server"])
@pytest.mark.one_pass
def test_mending_one_mailbox_does_not_pass_for_the_servers_recovery(imap, new_imap, slack, fault):
    bad = new_imap()
    if fault == "server":
        bad.stop()
    mended, _ = (add_mailbox(bad, f"{name}@example.test", folders=["Typo"]) for name in "ab")
    ticks(6, every=180)
    if fault == "server":
        mended.configure(folders=["INBOX"], port=imap.port, password=imap.PASSWORD)
    else:
        bad.deliver(mended.address, mail(), folder="Typo")
    ticks(4, every=180)
    assert titles(slack) == [FAILING, RECOVERED]
    assert "a@example.test is polled again" in slack.requests[1].json["text"]
