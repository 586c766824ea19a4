"""The background jobs that bring each body to where `BODY_STORAGE` says, and delete unused files.

A file's row is written first, and says to delete the file in an hour. Then the file is written, and
then one transaction makes it the body. So a crash at any point loses nothing and leaves nothing.
"""

import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet

from mailboxes.conf import get_settings
from mailboxes.models.clock import Now, database_now, from_now
from mailboxes.models.hold import HELD
from polling.archive import bodies
from polling.archive.arrivals import VERSION
from polling.archive.body_store import BodyUnavailable, Visit, delete_file, write_file
from polling.models import (
    Body,
    BodyFile,
    Bookmark,
    Delivery,
    Event,
    IndexJob,
    OutboxEntry,
    StoreHold,
)
from polling.models.body import IN_USE, Form
from polling.models.search import Step
from polling.models.sqlite import overwriting

KEYS_AT_ONCE = 1000
BODIES_AT_ONCE = 200
BYTES_AT_ONCE = 8 * 1024 * 1024
LONGEST_WRITE = timedelta(hours=1)  # One that we gave up on may still arrive.
LONGEST_READ = timedelta(minutes=5)
LOOK_AGAIN_AFTER = timedelta(minutes=5)


def compress_old_bodies() -> bool:
    sizes = Body.objects.filter(form=None).values_list("pk", "message__size")
    keys = _batch(dict(sizes.order_by("pk")[:BODIES_AT_ONCE]))
    _rewrite(bodies.load(keys)[0], Q(form=None))
    return bool(keys)


def _batch(sizes: dict[int, int]) -> list[int]:
    return bodies.keys_that_fit(sizes, BYTES_AT_ONCE)[:BODIES_AT_ONCE]


def _rewrite(raws: dict[int, bytes], is_unchanged: Q) -> None:
    compressed = {key: bodies.compress(raw) for key, raw in raws.items()}
    if not compressed:
        return
    with overwriting(), transaction.atomic():  # Or a later erasure would miss the old bytes.
        for key, raw in sorted(compressed.items()):
            if Body.objects.filter(is_unchanged, pk=key).update(raw=raw, form=Form.COMPRESSED):
                files = BodyFile.objects.filter(IN_USE, message=key)
                files.update(message=None, missed_at=None, delete_at=from_now(LONGEST_READ))


def move_bodies_out() -> bool:
    """The next step goes on from here, so bodies that must stay are not all looked at each time."""
    if not (storage := get_settings().BODY_STORAGE):
        return False
    name = "moving bodies out"
    here = Body.objects.filter(form=Form.COMPRESSED).order_by("pk").values_list("pk", flat=True)
    start = Bookmark.read(name)
    seen = list(here.filter(pk__gt=start)[:KEYS_AT_ONCE]) or list(here[:KEYS_AT_ONCE])
    if not seen:
        return False
    keys = _batch(_sizes_of_idle(seen))
    Bookmark.move(name, (keys or seen)[-1])
    with suppress(BodyUnavailable):
        if keys:
            _move_out(keys, storage)
            return True
    return False


def _sizes_of_idle(keys: list[int]) -> dict[int, int]:
    """Mail stays until its first readers are done, so that none of them waits for the store."""
    key, is_due = OuterRef("pk"), Q(due_at__isnull=False)
    is_idle = Q(
        ~Exists(Delivery.objects.filter(is_due, message=key)),
        ~Exists(Event.objects.filter(is_due, message=key)),
        ~Exists(OutboxEntry.objects.filter(is_due, copy=key)),
        ~Exists(IndexJob.objects.filter(message=key).exclude(step=Step.DOCUMENTS)),
        message__version__gte=VERSION,
    )
    rows = Body.objects.filter(pk__in=keys).order_by("pk")
    answers = rows.values_list("pk", "message__size", ExpressionWrapper(is_idle, BooleanField()))
    return {key: size for key, size, yes in answers if yes}


def _move_out(keys: list[int], storage: str) -> None:
    visit = Visit(storage, StoreHold.Action.WRITE)
    keys = keys[:1] if visit.is_probe else keys
    rows = Body.objects.filter(pk__in=keys, form=Form.COMPRESSED).order_by("pk")
    contents: dict[Any, bytes] = {key: bytes(raw) for key, raw in rows.values_list("pk", "raw")}
    starts = bodies.read_headers(keys)
    headers = {key: bodies.compress(bodies.header_block(raw)) for key, raw in starts.items()}
    later = database_now() + LONGEST_WRITE
    files = BodyFile.objects.bulk_create(
        BodyFile(storage=storage, name=_new_name(), size=len(raw), message_id=key, delete_at=later)
        for key, raw in contents.items()
        if key in headers
    )
    names = visit.run(lambda file: write_file(file, contents[file.message_id]), files)
    with overwriting(), transaction.atomic():
        for file, name in zip(files, names, strict=True):
            _make_it_the_body(file, name, headers[file.message_id or 0])


def _new_name() -> str:
    """It says nothing of the mail, and is never used twice."""
    name = uuid.uuid4().hex
    return f"mailtide/{name[:2]}/{name}"


def _make_it_the_body(file: BodyFile, name: str, headers: bytes) -> None:
    """Meanwhile it may have been erased, moved by another cluster, or given up as left over."""
    body = Body.objects.filter(pk=file.message_id or 0, form=Form.COMPRESSED)
    row = BodyFile.objects.filter(pk=file.pk, message__isnull=False)
    is_wanted = list(body.select_for_update().values_list("pk"))
    if is_wanted and row.update(name=name, delete_at=None):
        body.update(raw=headers, form=Form.MOVED)
    else:
        file.name, file.message, file.delete_at = name, None, database_now()
        file.save()


def move_bodies_back() -> bool:
    """From any store that is not the setting's. They go on from the database to the one that is."""
    storage = get_settings().BODY_STORAGE or ""
    elsewhere = Q(storage__lt=storage) | Q(storage__gt=storage)  # An index can answer this.
    files = BodyFile.objects.filter(IN_USE, elsewhere, missed_at=None)
    with suppress(BodyUnavailable):
        if some := _some_of(files):
            _rewrite(bodies.fetch(some), Q(form=Form.MOVED))
            return True
    return False


def _some_of(files: QuerySet[BodyFile]) -> list[BodyFile]:
    keys = _batch(dict(files.values_list("pk", "message__size")[:BODIES_AT_ONCE]))
    return list(files.filter(pk__in=keys))


def delete_unused_files() -> bool:
    due = BodyFile.objects.filter(delete_at__lte=Now())
    has_deleted = False
    for storage in set(due.values_list("storage", flat=True).distinct()):
        with suppress(BodyUnavailable):
            visit = Visit(storage, StoreHold.Action.DELETE)
            keys = list(due.filter(storage=storage).values_list("pk", flat=True)[:BODIES_AT_ONCE])
            due.filter(pk__in=keys).update(message=None)  # From now on, no move can claim them.
            files = list(due.filter(pk__in=keys, message=None))
            visit.run(delete_file, files)
            due.filter(pk__in=[file.pk for file in files]).delete()
            has_deleted = True
    return has_deleted


def probe_stores() -> None:
    """So that health recovers though nobody reads. Writes and deletions are their own probes."""
    files = BodyFile.objects.filter(IN_USE)
    for hold in StoreHold.objects.filter(HELD, action=StoreHold.Action.READ):
        with suppress(BodyUnavailable):
            bodies.fetch(files.filter(storage=hold.storage)[:1])
    with suppress(BodyUnavailable):
        missing = files.filter(missed_at__lt=from_now(-LOOK_AGAIN_AFTER)).order_by("missed_at")
        bodies.fetch(_some_of(missing))
    # Nothing has wanted to be its probe, so nothing waits for it.
    if (idle := StoreHold.objects.filter(next_probe_at__lt=from_now(-LOOK_AGAIN_AFTER))).exists():
        idle.delete()
