"""Keeping the index up to date. No poll or handler waits for this."""

import logging
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import F, OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce

from mailboxes.failures.errors import describe_safely
from mailboxes.models import Mailbox
from mailboxes.models.clock import Now, database_now
from polling.archive.bodies import keys_that_fit
from polling.archive.body_store import BodyUnavailable
from polling.archive.reading import read_by_key
from polling.archive.searching.entries import LONGEST_TEXT, entry_of
from polling.mail.documents import FileText, can_read_documents, is_quick_to_read
from polling.message import Attachment, Message
from polling.models import IndexEntry, IndexJob, IndexPurge, StoredMessage
from polling.models.bulk import insert_rows
from polling.models.search import Step
from polling.models.sqlite import let_writers_in, overwriting, pragma

logger = logging.getLogger(__name__)

SECONDS_PER_STEP = 2
MESSAGES_AT_ONCE = 200
BYTES_AT_ONCE = 1024 * 1024  # SQLite's other writers wait while a batch is written.
MOST_QUICK_FILES = 4
SECONDS_FOR_FILES = 10  # After that, no more of one message's files are begun.
FIRST_WAIT, LONGEST_WAIT = timedelta(minutes=1), timedelta(hours=1)
PAGES_AT_ONCE = 500

_FILES_AFTER: dict[int, Step] = {Step.NEW_TEXT: Step.NEW_FILES, Step.OLD_TEXT: Step.OLD_FILES}
_GAPS = {
    Step.OLD_TEXT: "Older mail is still being indexed, so some of it may be missing.",
    Step.DOCUMENTS: "Some PDF, docx or xlsx files are not indexed yet. "
    "The workers need the extra “documents” for that.",
}
_ANEW = """ON CONFLICT (message_id) DO UPDATE
    SET words = excluded.words, pairs = excluded.pairs, packed = excluded.packed"""


class Batch(NamedTuple):
    step: int
    keys: list[int]
    next_try: datetime  # A job that is due at any other time is no longer ours.


class Reading(NamedTuple):
    entry: dict[str, Any]
    next_step: Step | None  # If some of its files are still to be read.


def index_new_mail() -> bool:
    return _index([Step.NEW_TEXT, Step.NEW_FILES])


def index_all_mail() -> bool:
    return _index([step for step in Step if step != Step.DOCUMENTS or can_read_documents()])


def _index(steps: Sequence[Step]) -> bool:
    """Says whether there may be more to do."""
    stop_at = time.monotonic() + SECONDS_PER_STEP
    while (step := _first_due(steps)) is not None:
        if batch := _claim(step):
            _write(batch, _make_entries(batch))
        if not batch or time.monotonic() > stop_at:
            return bool(batch)
    return False


def _first_due(steps: Sequence[Step]) -> int | None:
    due = IndexJob.objects.filter(step__in=steps, due_at__lte=Now())
    return due.order_by("step").values_list("step", flat=True).first()


@transaction.atomic
def _claim(step: int) -> Batch | None:
    """The next try is set first, so that mail which kills this process is not tried at once."""
    due = IndexJob.objects.filter(step=step, due_at__lte=Now()).order_by("due_at", "-message_id")
    most = MESSAGES_AT_ONCE if step in _FILES_AFTER else 1
    size = StoredMessage.objects.filter(pk=OuterRef("pk")).values("size")
    free = due.select_for_update(skip_locked=True)
    if not (jobs := list(free.values_list("pk", "attempts", Subquery(size))[:most])):
        return None
    # One that has been tried before goes alone, so that it takes no other down with it.
    attempts = jobs[0][1]
    jobs = jobs[:1] if attempts else [job for job in jobs if not job[1]]
    keys = keys_that_fit({key: size or 0 for key, _, size in jobs}, BYTES_AT_ONCE)
    now = database_now()
    next_try = now + min(FIRST_WAIT * 2 ** min(attempts, 10), LONGEST_WAIT)
    IndexJob.objects.filter(pk__in=keys).update(
        due_at=next_try, attempts=attempts + 1, awaited_since=Coalesce("awaited_since", Value(now))
    )
    return Batch(step, keys, next_try)


def _make_entries(batch: Batch) -> dict[int, Reading]:
    """By key. A failed one is left out."""
    try:
        messages = read_by_key(batch.keys)
    except BodyUnavailable:
        return {}
    readings = {}
    for key, message in messages.items():
        try:
            readings[key] = _read(message, batch.step)
        except Exception as error:
            logger.error("Message %s could not be indexed:\n%s", message.id, describe_safely(error))
    return readings


def _read(message: Message, step: int) -> Reading:
    files = [each for each in message.attachments if not each.is_inline]
    if step in _FILES_AFTER and not _are_quick_to_read(files):
        return Reading(entry_of(message, []), _FILES_AFTER[step])
    found = list(_texts_of(files))
    lacks_extra = any(each.reason == "not_installed" for each in found)
    entry = entry_of(message, [each.text for each in found])
    return Reading(entry, Step.DOCUMENTS if lacks_extra else None)


def _are_quick_to_read(files: list[Attachment]) -> bool:
    """Then they are read with the text, which spares writing the entry twice."""
    return len(files) <= MOST_QUICK_FILES and all(is_quick_to_read(each.content) for each in files)


def _texts_of(files: list[Attachment]) -> Iterator[FileText]:
    stop_at, room = time.monotonic() + SECONDS_FOR_FILES, LONGEST_TEXT
    for file in files:
        if room > 0 and time.monotonic() < stop_at:
            found = file.read_text()
            if found.reason == "unavailable":
                raise OSError(found.explanation)
            room -= len(found.text)
            yield found


def _write(batch: Batch, readings: dict[int, Reading]) -> None:
    with overwriting(), transaction.atomic():
        # Mail that was erased meanwhile, or has lost its body, no longer has this job.
        held = IndexJob.objects.filter(pk__in=readings, due_at=batch.next_try)
        keys = sorted(held.select_for_update(skip_locked=True).values_list("pk", flat=True))
        # In one statement on SQLite, since FTS5 writes a segment after each.
        insert_rows(IndexEntry, [{"message_id": key, **readings[key].entry} for key in keys], _ANEW)
        for step in {readings[key].next_step for key in keys}:
            alike = [key for key in keys if readings[key].next_step == step]
            jobs = IndexJob.objects.filter(pk__in=alike)
            if step is None:
                jobs.delete()
            else:
                awaited = F("awaited_since") if step == Step.NEW_FILES else None
                jobs.update(step=step, due_at=database_now(), attempts=0, awaited_since=awaited)


def gaps_in_index(mailboxes: QuerySet[Mailbox]) -> list[str]:
    """Why a search for words may miss some of their mail, in sentences."""
    waiting = {why: IndexJob.objects.filter(step=step) for step, why in _GAPS.items()}
    return [
        why
        for why, jobs in waiting.items()
        if jobs.exists() and jobs.filter(mailbox__in=mailboxes).exists()
    ]


def purge_index() -> bool:
    """FTS5 only marks words as deleted. Merging its pages, some at a time, takes them out."""
    stop_at = time.monotonic() + SECONDS_PER_STEP
    while IndexPurge.objects.filter(due_at__lte=Now()).exists():
        if time.monotonic() > stop_at:
            return True
        if _merge_some():
            let_writers_in()
        elif _empty_the_log():
            IndexPurge.objects.filter(is_begun=True).delete()
        else:
            break
    return False


def _merge_some() -> bool:
    """Says whether there was any to merge. What is deleted meanwhile waits for the next purge."""
    with overwriting(), transaction.atomic(), connection.cursor() as cursor:
        pages = PAGES_AT_ONCE
        if not IndexPurge.objects.filter(is_begun=True).exists():
            IndexPurge.objects.update(is_begun=True)
            pages = -pages  # This begins a merge of the whole index.
        before = connection.connection.total_changes
        cursor.execute(
            "INSERT INTO polling_index (polling_index, rank) VALUES ('merge', %s)", [pages]
        )
        return bool(connection.connection.total_changes - before > 1)


def _empty_the_log() -> bool:
    """The write-ahead log has the old pages. Writers wait for this, so it waits only briefly."""
    if connection.in_atomic_block:
        return True
    with pragma("busy_timeout", 100), connection.cursor() as cursor:
        is_busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy
