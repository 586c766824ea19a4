"""What SQLite needs when much is deleted or rewritten."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

WRITERS_PAUSE = 0.11


def let_writers_in() -> None:
    """SQLite has no queue: a writer that waits tries again every tenth of a second."""
    time.sleep(WRITERS_PAUSE)


@contextmanager
def overwriting() -> Iterator[None]:
    """SQLite zeroes what is deleted here. Some builds would leave it in the file's free pages."""
    with pragma("secure_delete", 1):
        yield


@contextmanager
def pragma(name: str, value: int) -> Iterator[None]:
    """The connection is the project's, so it gets its own setting back."""
    if connection.vendor != "sqlite":
        yield
        return
    connection.ensure_connection()
    database = connection.connection  # Django's cursor refuses to work in a failed transaction.
    [before] = database.execute(f"PRAGMA {name}").fetchone()
    database.execute(f"PRAGMA {name} = {value}")
    try:
        yield
    finally:
        database.execute(f"PRAGMA {name} = {before}")
