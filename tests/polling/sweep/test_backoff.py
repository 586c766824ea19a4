import logging

import pytest
from django.db import OperationalError

from mailboxes.failures import errors
from mailboxes.failures.classifier import Failure, classify
from mailboxes.models import Mailbox
from mailboxes.models.clock import database_now
from mailboxes.providers.base import Item, Mail
from mailboxes.providers.imap.session import ImapSession
from polling.archive.arrivals import describe
from polling.models import Body, Cursor, Delivery, StoredMessage
from polling.models.location import FolderProgress
from polling.sweep.claims import Claimer
from polling.sweep.store import Batch, store_batch
from tests.factories import WorkspaceFactory
from tests.servers import certificates
from tests.servers.imap import answer, bye, drip, eof, reset, stall
from tests.servers.web import Answer
from tests.support import (
    ADDRESS,
    LADDER,
    add_mailbox,
    advance,
    backoff,
    database_text,
    fresh,
    mail,
    stored_mail,
    sweep,
    sweep_in_full,
    tick,
    ticks,
)

pytestmark = pytest.mark.django_db


def assert_climbs(mailbox, failure_class, reason):
    for count, wait in enumerate(LADDER, start=1):
        assert sweep()["failed"] == 1
        row = fresh(mailbox)
        assert backoff(mailbox) == wait
        assert (row.status, row.poll_failures) == ("active", count)
        assert (row.poll_failure_class, row.health.reason) == (failure_class, reason)
        assert sweep()["polled"] == 0
        advance(wait)


@pytest.mark.parametrize(
    ("moment", "fault", "failure_class", "reason"),
    [
        ("connect", reset, "transport", "closed"),
        ("greeting", eof, "transport", "closed"),
        ("greeting", bye("Too busy"), "transport", "closed"),
        ("greeting", bye("[LIMIT] Too many"), "throttled", "rate_limited"),
        ("LOGIN", eof, "transport", "closed"),
        ("LOGIN", reset, "transport", "closed"),
        ("LOGIN", bye("Authentication failed, wrong password"), "transport", "closed"),
        ("LOGIN", answer("NO [UNAVAILABLE] Wrong password"), "transport", "unavailable"),
        ("LOGIN", answer("NO [limit] Slow down"), "throttled", "rate_limited"),
        ("LOGIN", answer("NO [ALERT] Invalid credentials"), "unknown", "sign_in_refused"),
        ("EXAMINE", answer("BAD User is not connected"), "unknown", "server_refused"),
        ("EXAMINE", answer("OK [UIDVALIDITY soon]"), "unknown", "unexpected"),
    ],
)
@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_failures_climb_the_ladder(new_imap, moment, fault, failure_class, reason):
    imap = new_imap("tls")
    imap.faults[moment] = fault
    assert_climbs(add_mailbox(imap), failure_class, reason)


@pytest.mark.parametrize(
    ("moment", "fault"), [("connect", stall), ("LOGIN", stall), ("EXAMINE", drip)]
)
@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_stalls_climb_the_ladder(imap, shorten_polls, moment, fault):
    shorten_polls(0.1)
    imap.faults[moment] = fault
    assert_climbs(add_mailbox(imap), "transport", "timeout")


@pytest.mark.one_pass
def test_refused_climbs_the_ladder(imap):
    imap.stop()
    assert_climbs(add_mailbox(imap), "transport", "refused")


@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_dns_failure_climbs_the_ladder(imap, resolver):
    assert_climbs(add_mailbox(imap, host="gone.example.test"), "transport", "dns")


@pytest.mark.parametrize("security", ["tls", "starttls"])
@pytest.mark.parametrize(
    "context", [certificates.untrusted_context, lambda: certificates.server_context("other.test")]
)
@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_bad_certificate_climbs_the_ladder(new_imap, security, context):
    imap = new_imap(security, context())
    assert_climbs(add_mailbox(imap), "transport", "tls_certificate")
    assert not imap.sign_ins


def test_the_cap_holds_however_many_failures(imap):
    imap.stop()
    mailbox = add_mailbox(imap)
    Mailbox.objects.update(poll_failures=1_000_000)
    sweep()
    assert backoff(mailbox) == 3600


@pytest.mark.usefixtures("no_housekeeping")
@pytest.mark.one_pass
def test_wrong_password_goes_to_the_cap_after_one_sign_in(dovecot):
    user = dovecot.new_user()
    mailbox = add_mailbox(dovecot, user, password="wrong")
    ticks(5)
    assert backoff(mailbox) == 3600
    assert fresh(mailbox).health.state == "needs_a_person"
    assert (fresh(mailbox).poll_failure_class, dovecot.rejections(user)) == ("auth", 1)


@pytest.mark.parametrize("password", ["wrong", "wröng"])
def test_a_refusal_without_a_code_is_a_wrong_password(imap, password):
    imap.faults["LOGIN"] = imap.faults["AUTHENTICATE"] = answer("NO Server unavailable")
    mailbox = add_mailbox(imap, password=password)
    sweep()
    assert (backoff(mailbox), fresh(mailbox).health.reason) == (3600, "bad_credentials")
    assert len([line for line in imap.commands if line != "LOGOUT"]) == 1


def test_no_password_is_sent_where_it_cannot_be_safe(imap):
    without_tls = add_mailbox(imap, security="starttls")
    imap.capabilities = ["IMAP4rev1", "LOGINDISABLED"]
    without_mechanism = add_mailbox(imap, "other@example.test")
    sweep()
    assert not imap.sign_ins
    assert (fresh(without_tls).poll_failure_class, backoff(without_tls)) == ("policy", 3600)
    assert fresh(without_mechanism).health.reason == "no_mechanism"


@pytest.mark.usefixtures("no_housekeeping")
def test_an_hour_of_ticks(new_imap):
    good, gone = new_imap(), new_imap()
    gone.stop()
    healthy, dead = add_mailbox(good), add_mailbox(gone, "dead@example.test")
    blip = add_mailbox(good, "blip@example.test")
    good.faults["LOGIN", blip.address] = lambda c: c.imap.sign_ins[c.user] == 3 and eof(c)
    hour = ticks(60)

    def polled_at(mailbox):
        return [minute for minute, polled in enumerate(hour) if mailbox.pk in polled]

    assert polled_at(healthy) == polled_at(blip) == list(range(0, 60, 3))
    assert polled_at(dead) == [0, 3, 9, 21, 45]
    assert [event.kind for event in blip.events.all()] == ["recovered", "failing"]


def test_a_tick_that_comes_a_little_early_still_polls(imap):
    mailbox = add_mailbox(imap)
    tick()
    advance(170)
    assert tick() == [mailbox.pk]


@pytest.mark.usefixtures("no_housekeeping")
def test_success_clears_the_backoff(imap):
    imap.faults["LOGIN"] = eof
    mailbox = add_mailbox(imap)
    ticks(4)
    assert list(Mailbox.objects.backing_off()) == [mailbox]
    imap.faults.clear()
    ticks(6)
    row = fresh(mailbox)
    assert (row.poll_failures, row.poll_retry_after, row.poll_failure_class) == (0, None, "")
    assert row.health.state == "healthy"


@pytest.mark.parametrize(
    "cure",
    [
        lambda mailbox: (mailbox.pause(), mailbox.resume()),
        Mailbox.reset_backoff,
        lambda mailbox: mailbox.configure(password="new"),
        lambda mailbox: mailbox.configure(username="other"),
    ],
)
@pytest.mark.usefixtures("no_housekeeping")
def test_operators_clear_the_backoff(imap, cure):
    mailbox = add_mailbox(imap, password="wrong")
    sweep()
    cure(mailbox)
    assert (mailbox.poll_failures, mailbox.poll_retry_after) == (0, None)
    assert tick() == [mailbox.pk]


def test_other_changes_keep_the_backoff(imap):
    mailbox = add_mailbox(imap, password="wrong")
    sweep()
    mailbox.configure(mark_read=True)
    assert backoff(mailbox) == 3600


def test_a_paused_mailbox_is_not_polled(imap):
    add_mailbox(imap).pause()
    assert (sweep()["polled"], tick(), imap.dials) == (0, [], 0)


def test_a_poll_that_stored_mail_starts_again_at_the_first_rung(imap):
    mailbox = add_mailbox(imap)
    Mailbox.objects.update(poll_failures=5)
    imap.deliver(ADDRESS, mail("one"))
    imap.faults["body", imap.deliver(ADDRESS, mail("two"))] = eof
    sweep()
    assert (stored_mail(), backoff(mailbox), fresh(mailbox).poll_failures) == (
        [mail("one")],
        180,
        1,
    )


def test_a_failed_database_write_records_no_backoff(imap, handle, monkeypatch):
    def fail(*args, **kwargs):
        raise OperationalError("disk full")

    handle()
    mailbox = add_mailbox(imap)
    imap.deliver(ADDRESS, mail())
    with monkeypatch.context() as patch:
        patch.setattr(Cursor.objects, "bulk_create", fail)
        sweep()
    row = fresh(mailbox)
    assert (row.poll_failures, row.poll_retry_after) == (0, None)
    assert (row.health.state, row.health.reason) == ("needs_a_person", "database")
    assert not any(model.objects.exists() for model in (StoredMessage, Body, Delivery))
    assert sweep()["new_messages"] == 1
    assert fresh(mailbox).health.state == "healthy"


def test_a_missing_key_records_no_backoff(imap, configure):
    configure(ENCRYPTION_KEYS=["a" * 32])
    mailbox = add_mailbox(imap)
    configure(ENCRYPTION_KEYS=["b" * 32])
    sweep()
    assert (backoff(mailbox), fresh(mailbox).health.reason, imap.dials) == (
        None,
        "encryption_key",
        0,
    )


def claim():
    [mailbox] = Claimer(Mailbox.objects.due(), database_now()).take([])
    return mailbox


@pytest.mark.parametrize("loss", ["workspace", "expired", "taken over"])
def test_a_write_that_has_lost_its_pin_changes_no_row(imap, loss):
    add_mailbox(imap)
    mailbox = claim()
    if loss == "workspace":
        mailbox.workspace_id = WorkspaceFactory().pk
    else:
        advance(600)
    if loss == "taken over":
        claim()
    before = database_text()
    mailbox.record_failure(Failure("refused"))
    mailbox.record_success()
    Mailbox.record_routine_successes([mailbox])
    mailbox.record_fault("database")
    mailbox.release()
    assert database_text() == before


def test_a_poll_under_way_does_not_put_the_backoff_back(imap):
    mailbox = add_mailbox(imap, password="wrong")
    under_way = claim()
    mailbox.configure(password=imap.PASSWORD)
    assert tick() == []  # It keeps its lease.
    under_way.record_failure(Failure("bad_credentials"))
    assert (fresh(mailbox).poll_failures, backoff(mailbox)) == (0, None)
    assert tick() == [mailbox.pk]


def test_neither_password_nor_server_text_is_kept_or_logged(imap, handle, caplog):
    caplog.set_level(logging.DEBUG)
    handle()
    imap.deliver(ADDRESS, mail(body="Words-from-the-mail"))
    add_mailbox(imap)
    add_mailbox(imap, "wrong@example.test", password="hunter2-ascii")
    add_mailbox(imap, "wrong2@example.test", password="hunter2-ü")
    add_mailbox(imap, "odd@example.test")
    imap.faults["LOGIN", "odd@example.test"] = answer("Sentence-from-the-server")
    report = sweep_in_full()
    assert (report["failed"], report["new_messages"]) == (3, 1)
    for text in (database_text(), caplog.text, repr(report)):
        assert not any(word in text for word in ("hunter2", imap.PASSWORD, "Sentence-from"))
    assert "bad_credentials" in caplog.text
    assert "Words-from" not in caplog.text


def test_poll_now_during_a_poll_gets_a_poll_of_its_own(imap):
    mailbox = add_mailbox(imap)
    under_way = claim()
    mailbox.poll_now()
    under_way.record_success()
    assert ticks(2) == [[mailbox.pk], []]


def test_transport_is_read_before_auth():
    error = errors.ImapSignInError("NO")
    error.__context__ = ConnectionResetError()
    assert classify(error).reason == "closed"


def test_the_count_is_the_databases(imap):
    add_mailbox(imap)
    mailbox = claim()
    Mailbox.objects.update(poll_failures=3)
    mailbox.record_failure(Failure("refused"))
    assert fresh(mailbox).poll_failures == 4


def test_an_errors_text_holds_no_words_of_the_server():
    assert "Their-words" not in repr(errors.ServerError("NO", words="Their-words"))


def test_a_poll_that_lost_its_lease_stores_nothing(imap):
    add_mailbox(imap)
    stale = claim()
    advance(600)
    claim()
    before = database_text()
    batch = Batch(
        FolderProgress(stale.pk, "INBOX", "1", None),
        [describe(Mail(Item("1"), mail(), None), stale)],
    )
    with pytest.raises(errors.Cancelled):
        store_batch(stale, batch, 1)
    assert database_text() == before


def test_a_success_from_before_a_change_is_not_routine(imap):
    add_mailbox(imap)
    stale = claim()
    Mailbox.objects.update(generation=1)
    assert Mailbox.record_routine_successes([stale]) == [stale]


def test_an_unexpected_errors_text_is_not_logged(imap, monkeypatch, caplog):
    def fail(session):
        raise ValueError(session.account.password)

    monkeypatch.setattr(ImapSession, "sign_in", fail)
    add_mailbox(imap)
    sweep()
    assert "ValueError" in caplog.text and imap.PASSWORD not in caplog.text


def test_a_new_token_that_is_refused_earns_no_second(google):
    google.add_mailbox()
    google.on_api = lambda request: Answer(401, {})
    sweep()
    assert (len(google.token_requests), len(google.api_requests)) == (1, 1)


def test_a_refusal_that_follows_a_farewell_is_still_a_wrong_password(imap):
    imap.faults["LOGIN"] = lambda c: c.send(b"* BYE Closing\r\n") or "NO [AUTHENTICATIONFAILED] No"
    mailbox = add_mailbox(imap)
    sweep()
    assert (fresh(mailbox).poll_failure_class, backoff(mailbox)) == ("auth", 3600)
