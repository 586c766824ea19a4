"""Deleting stored rows with all that refers to them, and what a deleted mailbox leaves behind."""

import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from django.apps import apps
from django.db import connection, transaction
from django.db.models import CharField, QuerySet
from django.db.models.functions import Cast

from mailboxes.models import Mailbox, Workspace
from polling.archive import bodies
from polling.mail.fingerprints import fingerprint
from polling.models import (
    Change,
    Cursor,
    Delivery,
    Draft,
    ErasedMail,
    Event,
    FormerMailbox,
    IndexJob,
    Location,
    Notice,
    OutboxBody,
    OutboxEntry,
    Participant,
    StoredMessage,
    ThreadKey,
    Verdict,
)
from polling.models.message import POSITION, lock_mailbox
from polling.models.search import delete_entries
from polling.models.sqlite import let_writers_in, overwriting

ROWS_AT_ONCE = 500
BYTES_AT_ONCE = 2 * 1024 * 1024  # Small, since SQLite needs that much free disk to delete them.
WORK_BETWEEN_PAUSES = 0.25


def erase_in_steps(mailbox: Mailbox, until: float) -> bool:
    """Runs before a mailbox is deleted. Says whether nothing is left."""
    paused_at = time.monotonic()
    for _ in _steps(mailbox):
        if time.monotonic() > until:
            return False
        if connection.vendor == "sqlite" and time.monotonic() - paused_at > WORK_BETWEEN_PAUSES:
            let_writers_in()
            paused_at = time.monotonic()
    return True


def erase_the_rest(instance: Mailbox, **kwargs: Any) -> None:
    """Runs inside the transaction that deletes a mailbox. Each table takes one statement."""
    # A poll that is storing holds this lock, and one that comes later finds the mailbox gone.
    lock_mailbox(instance.pk)
    erase_messages(StoredMessage.objects.filter(mailbox=instance))
    erase_entries(OutboxEntry.objects.filter(mailbox=instance))
    erase_drafts(Draft.objects.filter(mailbox=instance))
    forget_history(Location.objects.filter(mailbox=instance))
    for model in (Event, Notice, Location, Cursor, ThreadKey):
        model.objects.filter(mailbox=instance).delete()


@overwriting()
def erase_messages(messages: QuerySet[StoredMessage] | list[int]) -> None:
    """A list of keys spares the database a join for each table."""
    rows = StoredMessage.objects.filter(pk__in=messages) if isinstance(messages, list) else messages
    forget_history(rows)
    for named in (Delivery, Location, Verdict):
        forget_history(named.objects.filter(message__in=messages))
    # Deliveries go first, which waits for any worker that is recording an outcome.
    for model in (Delivery, Change, Event, Location, Participant, Verdict):
        model.objects.filter(message__in=messages).delete()
    bodies.erase(messages)
    IndexJob.objects.filter(message__in=messages).delete()  # It waits for an entry being written.
    delete_entries(messages)
    OutboxEntry.objects.filter(copy__in=messages).update(copy=None)
    rows.delete()


def erase_entries(entries: QuerySet[OutboxEntry]) -> None:
    forget_history(entries)
    OutboxBody.objects.filter(entry__in=entries).only("pk").delete()
    Event.objects.filter(entry__in=entries).delete()
    entries.delete()


def erase_drafts(drafts: QuerySet[Draft]) -> None:
    forget_history(drafts)
    Event.objects.filter(mailbox__in=drafts.values("mailbox"), draft__in=drafts).delete()
    drafts.delete()


def forget_history(rows: QuerySet[Any]) -> None:
    """The admin's History names what was acted on, which for mail is its subject."""
    if apps.is_installed("django.contrib.admin"):
        apps.get_model("admin.LogEntry").objects.filter(
            content_type__app_label=rows.model._meta.app_label,
            content_type__model=rows.model._meta.model_name,
            object_id__in=rows.values_list(Cast("pk", CharField())),
        ).delete()


@contextmanager
def _step() -> Iterator[None]:
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # It would rather read a table of 100,000 than look up 500 keys, at every step.
            cursor.execute("SET LOCAL enable_seqscan = off")
        yield


def _steps(mailbox: Mailbox) -> Iterator[None]:
    for is_history in (False, True):  # Each has an index of its own.
        yield from _erase_in_order(
            StoredMessage.objects.filter(mailbox=mailbox, is_history=is_history)
        )
    while _erase_some_of_the_rest(mailbox):
        yield


def _erase_in_order(stored: QuerySet[StoredMessage]) -> Iterator[None]:
    """Each goes on after the last message's key, since deleted rows linger in the index."""
    messages = stored.alias(position=POSITION)
    in_order, last = messages.order_by("position").values_list("pk", "size"), 0
    while some := list(in_order.filter(position__gt=last)[:ROWS_AT_ONCE]):
        fitting = bisect_right(list(accumulate(size for _, size in some)), BYTES_AT_ONCE)
        keys = [pk for pk, _ in some[: fitting or 1]]
        with _step():
            erase_messages(keys)
        last = keys[-1]
        yield


@_step()
def _erase_some_of_the_rest(mailbox: Mailbox) -> bool:
    entries = OutboxEntry.objects.filter(mailbox=mailbox).values_list("pk", flat=True)
    if keys := list(entries[:ROWS_AT_ONCE]):
        erase_entries(OutboxEntry.objects.filter(pk__in=keys))
        return True
    for model in (Draft, Location, ThreadKey):
        some = model.objects.filter(mailbox=mailbox).values_list("pk", flat=True)
        if keys := list(some[:ROWS_AT_ONCE]):
            forget_history(model.objects.filter(pk__in=keys))
            model.objects.filter(pk__in=keys).delete()
            return True
    return False


# A mailbox that is deleted and added again to its workspace gets its old id back. The ids of its
# messages and conversations derive from that id, so they are the same as before, and the mail that
# was erased from it stays erased.


def remember_id(instance: Mailbox, **kwargs: Any) -> None:
    former = FormerMailbox(
        id=instance.pk, workspace_id=instance.workspace_id, address=fingerprint(instance.address)
    )
    FormerMailbox.objects.bulk_create(
        [former], update_conflicts=True, unique_fields=["id"], update_fields=["address"]
    )


def restore_id(instance: Mailbox, **kwargs: Any) -> None:
    if instance.pk is None:
        restore_ids([instance])


def restore_ids(mailboxes: list[Mailbox]) -> None:
    """For mailboxes that are about to be inserted."""
    free = FormerMailbox.objects.filter(
        workspace__in={mailbox.workspace.pk for mailbox in mailboxes}
    ).exclude(pk__in=Mailbox.objects.values("pk"))
    ids = {(former.workspace_id, former.address): former.pk for former in free.order_by("pk")}
    for mailbox in mailboxes:
        mailbox.pk = ids.get((mailbox.workspace.pk, fingerprint(mailbox.address)))


def forget_ids(instance: Workspace, **kwargs: Any) -> None:
    """Runs in the transaction that deletes a workspace, after its mailboxes have gone."""
    former = FormerMailbox.objects.filter(workspace=instance.pk)
    ErasedMail.objects.filter(mailbox__in=former.values("pk")).delete()
    former.delete()
