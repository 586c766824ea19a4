"""Work grows with the job, and not with what waits beside it. `pytest -s` shows the figures."""

import math
from datetime import timedelta

import pytest
from django.db import transaction

from mailboxes.models import Mailbox, SendingHold
from mailboxes.models.clock import Now, from_now
from mailboxes.providers.base import Item, Mail
from mailboxes.testing import make_mailbox
from polling import outbox
from polling.archive import deleting, rereading, retention
from polling.archive.arrivals import VERSION, describe
from polling.archive.storing import take_in
from polling.models import (
    Body,
    Delivery,
    Endpoint,
    Event,
    HandlerHold,
    Location,
    OutboxBody,
    OutboxEntry,
    StoredMessage,
    ThreadKey,
)
from polling.waking import request_deliveries
from tests.factories import DeliveryFactory, MessageFactory, WorkspaceFactory
from tests.sending_support import letter
from tests.support import database_now, mail, tick
from tests.work import analyse, forget_dead_rows, multiply, work_of

pytestmark = pytest.mark.django_db

DAY = 24 * 3600
LATER = from_now(timedelta(days=5))
HELD = {"failures": 5, "failing_since": Now(), "next_probe_at": LATER, "announce_at": LATER}


def growth(measure, size):
    """How much more work it is at ten times the size."""
    figures = []
    for count in (size, 10 * size):
        with transaction.atomic():
            forget_dead_rows()
            figures.append(measure(count))
            transaction.set_rollback(True)
    print(figures)
    return figures[1] / figures[0]


def add_mail(mailbox, count, state="done", **delivery):
    """Gives the first message's key. The others' follow it."""
    first = MessageFactory(mailbox=mailbox, version=VERSION)
    multiply(StoredMessage, first, count, digest="t.id || '-' || n")
    each = {"message_id": f"{first.pk} + n"}
    Body.objects.filter(pk=first.pk).update(stored_at=from_now(timedelta(days=-2)))
    multiply(Body, first.body, count, **each)
    multiply(Delivery, DeliveryFactory(message=first, state=state, **delivery), count, **each)
    return first.pk


def held_deliveries(mailbox, count):
    add_mail(mailbox, count, "queued")
    HandlerHold.objects.create(handler="first", workspace=mailbox.workspace, **HELD)


def held_deliveries_with_a_probe(mailbox, count):
    held_deliveries(mailbox, count)
    HandlerHold.objects.update(next_probe_at=Now())


def unhandled_deliveries(mailbox, count):
    add_mail(mailbox, count, "waiting", due_at=LATER)


def dead_letters(mailbox, count):
    add_mail(mailbox, count, "dead")


def add_events(mailbox, count, endpoint=None, **fields):
    first = add_mail(mailbox, count)
    endpoint = Endpoint.objects.create(workspace=mailbox.workspace, **endpoint or {})
    about = {"kind": "message.received", "mailbox": mailbox, "message_id": first}
    event = Event.objects.create(endpoint=endpoint, **about, **fields)
    multiply(Event, event, count, message_id=f"{first} + n")


def held_events(mailbox, count):
    add_events(mailbox, count, HELD)


def failed_events(mailbox, count):
    add_events(mailbox, count, state="failed", due_at=None, ended_at=Now())
    Endpoint.objects.create(workspace=mailbox.workspace)  # It has none.


def queued_mail(mailbox, count, due_at=LATER):
    entry = outbox.queue(mailbox, letter(), send_at=database_now() + timedelta(days=5))
    OutboxEntry.objects.update(due_at=due_at)
    multiply(OutboxEntry, entry, count, key="NULL")
    multiply(OutboxBody, entry.body, count, entry_id=f"{entry.pk} + n")


def held_mail(mailbox, count):
    queued_mail(mailbox, count, due_at=Now())
    SendingHold.objects.update_or_create(HELD, mailbox=mailbox)


@pytest.mark.parametrize(
    "fill",
    [
        held_deliveries,
        held_deliveries_with_a_probe,
        unhandled_deliveries,
        dead_letters,
        held_events,
        failed_events,
        queued_mail,
        held_mail,
    ],
)
def test_a_tick_reads_no_more_when_ten_times_as_much_waits(fill, handle, configure, monkeypatch):
    def measure(count):
        mailbox = make_mailbox(workspace=WorkspaceFactory(), smtp_host="127.0.0.1")
        Mailbox.objects.update(next_poll_at=LATER)
        tick()
        fill(mailbox, count)
        rereading.read_old_mail_again()  # It passes each new row once, whether or not that waits.
        analyse()
        return work_of(lambda: (request_deliveries(), tick()))

    handle(lambda message: 1 / 0)
    configure(BODY_RETENTION=DAY)
    monkeypatch.setattr(retention, "KEYS_AT_ONCE", 10)
    assert growth(measure, 1000) <= 2


def test_retention_gets_past_bodies_that_are_kept(configure, monkeypatch):
    configure(BODY_RETENTION=DAY)
    monkeypatch.setattr(retention, "KEYS_AT_ONCE", 4)
    add_mail(mailbox := make_mailbox(), 8, "dead")
    add_mail(mailbox, 20)
    for _ in range(3):
        retention.forget_old_rows()
    assert Body.objects.count() == 9
    Delivery.objects.dismiss()
    retention.forget_old_rows()
    assert not Body.objects.exists()


def test_joining_a_conversation_costs_the_same_however_long_it_is():
    def store(mailbox, name, **headers):
        raw = mail(Message_ID=f"<{name}@example.org>", **headers)
        arrival = describe(Mail(Item(name, len(raw)), raw, None), mailbox)
        take_in(mailbox, [arrival], database_now())
        return StoredMessage.objects.latest("pk")

    def measure(count):
        first = store(mailbox := make_mailbox(), "first")
        multiply(StoredMessage, first, count, digest="'copy ' || n")
        multiply(StoredMessage, first, 3000, digest="'other ' || n", thread="n")
        multiply(ThreadKey, ThreadKey.objects.get(), count, key="n")
        store(mailbox, "third", In_Reply_To="<second@example.org>")
        analyse()
        work = work_of(lambda: store(mailbox, "second", In_Reply_To="<first@example.org>"))
        assert StoredMessage.objects.filter(thread=first.thread).count() == count + 3
        return work

    assert growth(measure, 500) <= 2


def test_deleting_ten_times_the_mail_is_ten_times_the_work(monkeypatch):
    def measure(count):
        first = add_mail(mailbox := make_mailbox(), count)
        location = Location.objects.create(mailbox=mailbox, ref="first", message_id=first)
        multiply(Location, location, count, ref="n", message_id=f"{first} + n")
        analyse()
        work = work_of(lambda: deleting.erase_in_steps(mailbox, math.inf))
        assert not StoredMessage.objects.exists()
        return work

    monkeypatch.setattr(deleting, "ROWS_AT_ONCE", 50)
    monkeypatch.setattr("polling.models.sqlite.WRITERS_PAUSE", 0)
    assert growth(measure, 300) <= 12
