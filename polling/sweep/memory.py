"""Keeps a sweep's memory bounded, however many mailboxes hold large mail."""

import threading
from collections.abc import Iterator

from mailboxes.deadline import Deadline
from mailboxes.providers.base import Item

BATCH_MESSAGES = 500
BATCH_BYTES = 8 * 1024 * 1024
SMALL_BATCH_BYTES = 512 * 1024
LARGE_BATCHES_AT_ONCE = 4


def batches(items: list[Item]) -> Iterator[list[Item]]:
    """Group items for fetching. One of unknown size goes alone."""
    batch: list[Item] = []
    total = 0
    for item in items:
        size = BATCH_BYTES if item.size is None else max(item.size, 1)
        if batch and (len(batch) == BATCH_MESSAGES or total + size > BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch


class Room:
    """One batch's claim on memory. A large one waits for one of a few shared places."""

    def __init__(self, places: threading.Semaphore, deadline: Deadline) -> None:
        self._places = places
        self._deadline = deadline
        self._held = False
        self.waited = False

    def make(self, size: int) -> None:
        while size > SMALL_BATCH_BYTES and not self._held:
            self._deadline.check()
            self._held = self._places.acquire(timeout=0.5)
            self.waited |= not self._held

    def free(self) -> None:
        if self._held:
            self._held = False
            self._places.release()
