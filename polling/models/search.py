"""The search index's rows. A migration puts each database's own engine on top of `IndexEntry`."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import zstandard
from django.db import connection, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import QuerySet

from mailboxes.models import Mailbox
from mailboxes.models.clock import from_now
from polling.models.bulk import insert_rows
from polling.models.message import StoredMessage
from polling.models.sqlite import overwriting


class IndexEntry(models.Model):
    """What one message can be found by. `polling.archive.searching.entries` gives the format."""

    message = models.OneToOneField(
        StoredMessage, models.DO_NOTHING, primary_key=True, related_name="+"
    )
    # Only PostgreSQL has these two, since its index must read them. On SQLite the words are packed.
    words = models.TextField()
    pairs = models.TextField()
    packed = models.BinaryField()

    def __str__(self) -> str:
        return f"Words of message {self.pk}"


def pack(words: bytes, text: bytes) -> bytes:
    """The text is for snippets. Compressed together, the two share much of their room."""
    return zstandard.ZstdCompressor(write_checksum=True).compress(b"\n".join([words, text]))


def unpack(packed: bytes | memoryview) -> tuple[bytes, bytes]:
    words, _, text = zstandard.decompress(packed).partition(b"\n")
    return words, text


def let_sqlite_unpack(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    """For the index's triggers. To delete an entry, FTS5 must get the very words that it took."""
    if connection.vendor == "sqlite" and connection.connection:
        connection.connection.create_function(
            "mailtide_words", 1, lambda packed: unpack(packed)[0], deterministic=True
        )


class Step(models.IntegerChoices):
    """The lowest goes first. Old mail is history, or was stored before the index was made."""

    NEW_TEXT = 0
    NEW_FILES = 1
    OLD_TEXT = 2
    OLD_FILES = 3
    DOCUMENTS = 4  # All else is indexed. They wait until the extra `documents` is installed.


class IndexJob(models.Model):
    """A message that is still to be indexed."""

    # With a constraint, the migration that queues all mail would lock it for longer.
    message = models.OneToOneField(
        StoredMessage, models.DO_NOTHING, primary_key=True, related_name="+", db_constraint=False
    )
    mailbox = models.ForeignKey(
        Mailbox, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False
    )
    step = models.SmallIntegerField()
    due_at = models.DateTimeField()
    attempts = models.PositiveIntegerField(default=0)
    # Old mail may wait as long as it must, so it has this only once a try has failed.
    awaited_since = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["step", "due_at", "-message"], name="index_jobs_due"),
            models.Index(
                fields=["mailbox", "awaited_since"],
                condition=models.Q(awaited_since__isnull=False),
                name="index_jobs_awaited",
            ),
        ]

    def __str__(self) -> str:
        return f"Indexing of message {self.pk}"

    @classmethod
    def queue(cls, messages: Iterable[tuple[int, int, bool]], now: datetime) -> None:
        """Each is a message's key, its mailbox's, and whether it is old. A running try is void."""
        rows = [
            {
                "message_id": key,
                "mailbox_id": mailbox_id,
                "step": (Step.OLD_TEXT if is_old else Step.NEW_TEXT).value,
                "due_at": now,
                "attempts": 0,
                "awaited_since": None if is_old else now,
            }
            for key, mailbox_id, is_old in messages
        ]
        anew = "step = excluded.step, due_at = excluded.due_at, attempts = 0"
        insert_rows(cls, rows, f"ON CONFLICT (message_id) DO UPDATE SET {anew}")


class IndexPurge(models.Model):
    """Says that SQLite's index still has deleted words in its pages, and when to write it anew."""

    due_at = models.DateTimeField()
    is_begun = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Purge {self.pk}"


def delete_entries(messages: QuerySet[Any] | list[int], purge_in: timedelta = timedelta()) -> None:
    """Their words are found no more, and leave SQLite's file after that time."""
    with overwriting():
        deleted, _ = IndexEntry.objects.filter(message__in=messages).delete()
    if deleted and connection.vendor == "sqlite":
        due_at = from_now(purge_in)
        if not IndexPurge.objects.filter(is_begun=False, due_at__lte=due_at).exists():
            IndexPurge.objects.create(due_at=due_at)
