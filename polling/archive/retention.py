"""Forgetting on a timer: old events, counters and notices, and bodies if the site asks for it."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet

from mailboxes.conf import get_settings
from mailboxes.models.clock import database_now, from_now
from polling.archive import bodies
from polling.models import (
    Activity,
    Allowance,
    Answer,
    Body,
    Bookmark,
    ConnectLink,
    Delivery,
    Draft,
    Endpoint,
    Event,
    IndexJob,
    Location,
    Notice,
    OutboxBody,
    OutboxEntry,
    StoredMessage,
    Sweep,
)
from polling.models.delivery import FINISHED
from polling.models.draft import State as DraftState
from polling.models.event import CARRIES_MAIL, WAITING
from polling.models.event import State as EventState
from polling.models.outbox import State
from polling.models.search import delete_entries
from polling.models.sqlite import overwriting
from polling.workers.lanes import lanes_with_jobs

SWEEPS_KEPT = timedelta(days=7)
ACTIVITY_KEPT = timedelta(days=1)
NOTICES_RETRIED = timedelta(days=7)
EXPIRED_LINKS_KEPT = timedelta(days=30)
PURGE_AFTER = timedelta(days=1)  # Bodies go every minute, and a purge writes the whole index.
KEYS_AT_ONCE = 1000
BODIES_AT_ONCE = 100
SECONDS_PER_TICK = 5

LONGEST_EVENT_WAIT = timedelta(days=30)
DONE_EVENTS_KEPT = timedelta(days=7)
EVENTS_AT_ONCE = 2000


def forget_old_rows() -> None:
    Sweep.objects.filter(started_at__lt=from_now(-SWEEPS_KEPT)).delete()
    Activity.objects.filter(hour__lt=from_now(-ACTIVITY_KEPT)).delete()
    Notice.objects.filter(created_at__lt=from_now(-NOTICES_RETRIED)).delete()
    ConnectLink.objects.filter(expires_at__lt=from_now(-EXPIRED_LINKS_KEPT)).delete()
    Allowance.forget_old()
    Answer.forget_old()
    forget_old_events()
    if (seconds := get_settings().BODY_RETENTION) is not None:
        age = timedelta(seconds=seconds)
        _walk(OutboxBody, "entry__created_at", age, _drop_unsent)
        _walk(Draft, "created_at", age, _drop_drafts)
        _walk(Body, "stored_at", age, _drop_bodies)


def _walk(model: Any, made_at: str, age: timedelta, forget: Callable[[list[int]], int]) -> None:
    """Offer `forget` the keys of rows of that age, in batches, while it finds some to forget.

    The next tick goes on from there, so rows that must be kept are not all read every minute.
    Keys rise with time, so after a batch of young rows it starts again from the first.
    """
    name, now = f"forgetting {model._meta.model_name}", database_now()
    position = start = Bookmark.read(name)
    stop_at = time.monotonic() + SECONDS_PER_TICK
    while True:
        keys = model.objects.filter(pk__gt=position).order_by("pk").values_list("pk", flat=True)
        times = dict(model.objects.filter(pk__in=[*keys[:KEYS_AT_ONCE]]).values_list("pk", made_at))
        old = [key for key, moment in times.items() if moment < now - age]
        forgotten = forget(old) if old else 0
        are_young = all(now - age <= moment <= now for moment in times.values())
        position = 0 if are_young or len(times) < KEYS_AT_ONCE else max(times)
        if not (position and forgotten and time.monotonic() < stop_at):
            break
    if position != start:
        Bookmark.move(name, position)


def _drop_bodies(keys: list[int]) -> int:
    """Mail that anything still waits for keeps its body."""
    unfinished = Delivery.objects.filter(message=OuterRef("pk")).exclude(state__in=FINISHED)
    unposted = Event.objects.filter(CARRIES_MAIL, message=OuterRef("pk")).exclude(
        state=EventState.DONE
    )
    not_in_sent_folder = OutboxEntry.objects.filter(copy=OuterRef("pk"), due_at__isnull=False)
    is_unused = Q(~Exists(unfinished), ~Exists(unposted), ~Exists(not_in_sent_folder))
    keys = _those(Body, keys, is_unused)
    for start in range(0, len(keys), BODIES_AT_ONCE):
        _keep_only_headers(
            Body.objects.filter(is_unused, pk__in=keys[start : start + BODIES_AT_ONCE])
        )
    return len(keys)


@overwriting()
def _keep_only_headers(expired: QuerySet[Body]) -> None:
    with transaction.atomic():
        _index_only_headers(bodies.keep_only_headers(expired))


def _index_only_headers(keys: list[int]) -> None:
    rows = StoredMessage.objects.filter(pk__in=keys).values_list("pk", "mailbox")
    IndexJob.queue([(key, mailbox_id, False) for key, mailbox_id in rows], database_now())
    delete_entries(keys, PURGE_AFTER)


def _drop_unsent(keys: list[int]) -> int:
    """Mail that may still be sent keeps its body. That includes failed mail, for a retry."""
    has_ended = Q(state__in=[State.CANCELLED, State.BOUNCED]) | Q(reason="given_up")
    expired = _those(OutboxEntry, keys, has_ended)
    return OutboxBody.objects.filter(pk__in=expired).only("pk").delete()[0] if expired else 0


def _drop_drafts(keys: list[int]) -> int:
    """A draft keeps its text for as long as ours is the only copy."""
    is_spare = Q(state__in=[DraftState.SAVED, DraftState.FAILED], taken_at=None)
    return Draft.objects.filter(is_spare, pk__in=keys).exclude(raw=b"").update(raw=b"")


def forget_old_events() -> None:
    """It keeps the table of events from growing without end."""
    if not Event.objects.exists():
        return
    _end_hopeless_events()
    _walk(Event, "created_at", DONE_EVENTS_KEPT, _drop_events)


def _end_hopeless_events() -> None:
    waiting = Event.objects.filter(WAITING)
    if (expired := waiting.filter(queued_at__lt=from_now(-LONGEST_EVENT_WAIT))).exists():
        Event.objects.filter(pk__in=expired.values("pk")[:EVENTS_AT_ONCE]).give_up("expired")
    # Written at the moment when their endpoint was deleted.
    with connection.cursor() as cursor:
        cursor.execute(lanes_with_jobs(Event, "endpoint_id").sql)
        named = {key for (key,) in cursor.fetchall()}
    if gone := named - set(Endpoint.objects.values_list("pk", flat=True)):
        waiting.filter(endpoint__in=gone).delete()


def _drop_events(keys: list[int]) -> int:
    """One that failed stays for a person. Mail that is still to be filed needs its events."""
    to_file = Location.objects.filter(message=OuterRef("message"), to_file=True)
    is_over = Q(~Exists(to_file), state=EventState.DONE, ended_at__lt=from_now(-DONE_EVENTS_KEPT))
    over = _those(Event, keys, is_over)
    return Event.objects.filter(is_over, pk__in=over).delete()[0] if over else 0


def _those(model: Any, keys: list[int], condition: Q) -> list[int]:
    """It is asked of each row. As a filter, the database might begin from the condition's side."""
    answer = ExpressionWrapper(condition, BooleanField())
    return [key for key, yes in model.objects.filter(pk__in=keys).values_list("pk", answer) if yes]
