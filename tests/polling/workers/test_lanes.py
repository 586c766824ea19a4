"""What holds for every kind of work: the lease, the probe, and the cost of looking."""

import threading
import uuid
from datetime import timedelta

import pytest
from django.db import OperationalError, connection

from mailboxes.models import SendingHold
from mailboxes.models.clock import Now, database_now, from_now
from mailboxes.sending.connection import Connection
from polling import endpoints, outbox
from polling.endpoints import post
from polling.models import Delivery, Endpoint, Event, Notice, NoticeChannel, OutboxEntry
from polling.monitoring import metrics, notices
from polling.notifying import send_notices
from polling.outbox import outcomes
from polling.workers.couriers import Couriers
from tests.factories import add_deliveries
from tests.polling.endpoints import conftest as posting
from tests.polling.endpoints.conftest import kinds, post_due, receive, states, subjects
from tests.polling.outbox import conftest as sending
from tests.polling.outbox.conftest import run_for, send_due
from tests.sending_support import letter
from tests.servers.web import Answer
from tests.support import advance, fresh

pytestmark = [pytest.mark.django_db, pytest.mark.both_passes]

mailbox, new_receiver, receiver = sending.mailbox, posting.new_receiver, posting.receiver


def pass_lease_on_after(monkeypatch, owner, name, lanes):
    """Another worker takes the lane while this one waits for the network."""
    real, token, couriers = getattr(owner, name), uuid.uuid4(), []
    run = Couriers.run

    def freeze(*arguments, **options):
        try:
            return real(*arguments, **options)
        finally:
            couriers[0]._database.call(lanes.objects.update, lease_token=token)

    monkeypatch.setattr(Couriers, "run", lambda self: couriers.append(self) or run(self))
    monkeypatch.setattr(owner, name, freeze)
    return token


@pytest.mark.parametrize("reply", ["451 4.3.0 Later", "550 5.1.1 Unknown", "421 4.3.2 Closing"])
def test_a_sender_whose_lease_has_passed_on_changes_nothing(mailbox, smtp, monkeypatch, reply):
    smtp.script["RCPT"] = [reply]
    outbox.queue(mailbox, letter("One"))
    outbox.queue(mailbox, letter("Two"))
    before = list(OutboxEntry.objects.order_by("pk").values())
    token = pass_lease_on_after(monkeypatch, Connection, "send", SendingHold)
    send_due()
    hold = SendingHold.objects.get()
    assert (hold.lease_token, hold.failures, smtp.sent) == (token, 0, [])
    assert list(OutboxEntry.objects.order_by("pk").values()) == before


@pytest.mark.parametrize("status", [200, 410])
def test_an_events_outcome_after_the_lease_changes_nothing(receiver, monkeypatch, status):
    receiver.script = [Answer(status)]
    receive("One")
    token = pass_lease_on_after(monkeypatch, post.Deadline, "__exit__", Endpoint)
    post_due()
    endpoint, event = fresh(receiver.endpoint), Event.objects.get()
    assert (len(receiver.requests), endpoint.lease_token, endpoint.failures) == (1, token, 0)
    assert (event.state, event.status) == ("waiting", None)


@pytest.mark.one_pass
def test_a_receiver_has_as_long_as_standard_webhooks_advises(receiver, monkeypatch):
    real, given = post.Deadline, []
    monkeypatch.setattr(post, "Deadline", lambda seconds: given.append(seconds) or real(seconds))
    receive("One")
    post_due()
    assert states(receiver) == ["done"] and 15 <= given[0] <= 30


def test_a_probe_is_an_event_that_has_not_just_failed_or_the_one_asked_for(receiver):
    receiver.intercept = lambda request: Answer(410)
    receive("One", "Two", "Three")
    for _ in range(3):
        post_due()
        advance(211)
    assert subjects(receiver) == ["One", "Two", "Three"]
    endpoints.send_test(receiver.endpoint)
    post_due()
    assert kinds(receiver)[3:] == ["endpoint.test"]


def test_try_now_probes_with_the_event_that_has_just_failed(receiver):
    receiver.script = [Answer(410)]
    receive("One")
    post_due()
    endpoints.try_now(fresh(receiver.endpoint))
    post_due()
    assert states(receiver) == ["done"]


def test_mail_that_a_person_retries_is_the_probe(mailbox, smtp):
    smtp.script["END"] = ["550 5.4.5 Daily user sending limit exceeded"] * 2
    first, second = (outbox.queue(mailbox, letter(subject)) for subject in ("One", "Two"))
    send_due()
    OutboxEntry.objects.filter(pk=second.pk).retry()
    send_due()
    assert fresh(first).reason == fresh(second).reason == "sending_limit"


def test_deferred_recipients_hold_back_no_other_mail(mailbox, smtp):
    smtp.refused["full@example.org"] = "450 4.1.2 Domain not found"
    for _ in range(30):
        outbox.queue(mailbox, letter(to=["full@example.org"]))
    send_due()
    outbox.queue(mailbox, letter())
    send_due()
    assert sending.states() == ["queued"] * 30 + ["sent"] and smtp.dials == 2
    assert fresh(mailbox).health.send_problem == ""
    smtp.refused.clear()
    advance(30)
    send_due()
    assert len(smtp.sent) == 31


@pytest.mark.parametrize(
    ("step", "reply"), [("EHLO", "421 4.3.2 Closing"), ("RCPT", "450 4.2.0 Greylisted")]
)
def test_days_spent_waiting_for_a_password_do_not_expire_mail(mailbox, smtp, step, reply):
    smtp.script[step] = [reply]
    outbox.queue(mailbox, letter())
    send_due()
    right, smtp.password = smtp.password, "changed"
    run_for(4 * 25 * 60, step=25 * 60)
    smtp.password, smtp.script[step] = right, [reply]
    run_for(60, step=60)
    assert (sending.states(), smtp.script[step]) == (["queued"], [])
    send_due()
    assert sending.states() == ["sent"]


def test_mail_in_flight_outlasts_a_restart_of_the_database(mailbox, smtp, monkeypatch):
    """It goes away as the server accepts, and is back after six seconds of the turn's waiting."""
    real, waited, looked = outcomes.copy_of, [], threading.Event()

    def restart(*arguments):
        monkeypatch.setattr(outcomes, "copy_of", real)
        waited.append(0)
        looked.wait(5)
        return real(*arguments)

    def database(execute, *query):
        if waited and sum(waited) < 6:
            looked.set()
            raise OperationalError("the database system is starting up")
        return execute(*query)

    outbox.queue(mailbox, letter("One"))
    outbox.queue(mailbox, letter("Two"))
    monkeypatch.setattr(outcomes, "copy_of", restart)
    monkeypatch.setattr("polling.workers.lanes.sleep", waited.append)
    with connection.execute_wrapper(database):
        send_due()
    assert (sending.states(), len(smtp.sent), looked.is_set()) == (["sent", "sent"], 2, True)
    assert SendingHold.objects.get().lease_token is None


def test_a_hand_over_that_cannot_be_written_blames_nobody(mailbox, smtp, monkeypatch):
    def fail(*arguments):
        monkeypatch.undo()
        raise OperationalError("the database system is shutting down")

    outbox.queue(mailbox, letter())
    monkeypatch.setattr(outcomes, "record_handing_over", fail)
    send_due()
    assert (sending.states(), len(smtp.sent), smtp.dials) == (["sent"], 1, 2)


def cost_of(look):
    """Steps of SQLite's machine, or rows that PostgreSQL reads."""
    if connection.vendor == "sqlite":
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        look()
        connection.connection.set_progress_handler(None, 1)
        return len(steps)
    read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
              WHERE relnamespace = 'public'::regnamespace"""
    with connection.cursor() as cursor:
        cursor.execute(
            "ANALYZE polling_delivery, polling_event, polling_outboxentry, polling_notice"
        )
        [before] = cursor.execute(read).fetchone()
        look()
        return cursor.execute(read).fetchone()[0] - before


@pytest.mark.parametrize("why", ["held", "not due"])
def test_looking_for_work_costs_no_more_when_more_waits(mailbox, receiver, slack, why):
    endpoints.send_test(receiver.endpoint)
    outbox.queue(mailbox, letter())
    notices.add(Notice.Topic.FAILING, "Something is held.")
    tomorrow = timedelta(days=1)
    for jobs in (Event, OutboxEntry, Notice):
        jobs.objects.update(due_at=database_now() + (-tomorrow if why == "held" else tomorrow))
    for lanes in (Endpoint, SendingHold, NoticeChannel) if why == "held" else ():
        lanes.objects.update(failures=5, failing_since=Now(), next_probe_at=from_now(tomorrow))

    def cost_with(more):
        for jobs in (Event, OutboxEntry, Notice):
            row = jobs.objects.values().first() | {"id": None}
            jobs.objects.bulk_create(jobs(**row) for _ in range(more))
        return cost_of(lambda: (send_due(), send_notices()))

    few, many = cost_with(300), cost_with(2700)
    assert 0 < many <= 2 * few
    assert not receiver.requests and not slack.requests


def test_finding_the_oldest_due_delivery_costs_no_more_when_more_wait(mailbox, handle):
    handle()

    def cost_with(more):
        add_deliveries(mailbox, more, handler="first")
        assert metrics._oldest_due_at() == Delivery.objects.earliest("due_at").due_at
        return cost_of(metrics._oldest_due_at)

    few, many = cost_with(50), cost_with(450)
    assert 0 < many <= 2 * few
