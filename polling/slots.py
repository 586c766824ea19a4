"""Keeps either kind of task from holding all of a cluster's workers."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.core.files import locks
from django_q.conf import Conf


@contextmanager
def worker_slot(kind: str) -> Iterator[bool]:
    """Gives False when this kind of work already holds all workers but one.

    Slots are file locks, not rows, so that the system frees one the moment its worker dies.
    """
    cluster = os.getppid()  # All of a cluster's workers are children of one process.
    for number in range(max(int(Conf.WORKERS) - 1, 1)):
        path = Path(tempfile.gettempdir(), f"mailtide-{os.getuid()}-{cluster}-{kind}-{number}.lock")
        with path.open("ab") as file:
            if locks.lock(file, locks.LOCK_EX | locks.LOCK_NB):
                yield True
                return
    yield False
