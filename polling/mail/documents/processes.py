"""The reader processes, which are started on first use and then kept.

django-q2's workers are daemonic, so `multiprocessing` may not start them.
"""

import atexit
import logging
import os
import subprocess
import sys
import threading
from importlib.util import find_spec
from multiprocessing import Pipe

from polling.mail.documents.result import MOST_SECONDS, FileText, Reason
from polling.mail.mime import clean

logger = logging.getLogger(__name__)

MOST_READERS = 4
LIBRARIES = ("pypdfium2", "python_calamine")
_SECONDS_TO_START = 15
# The rest of the environment may hold secrets.
_INHERITED = ("HOME", "LD_LIBRARY_PATH", "PATH", "PYTHONHOME")


class _Reader:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "polling.mail.documents.reader"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=environment | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # A signal to stop the cluster lets its work finish.
            )

    def read(self, kind: str, content: bytes) -> FileText:
        self.connection.send_bytes(kind.encode())
        self._answer(_SECONDS_TO_START)  # Sending much to one that is stuck would block for good.
        self.connection.send_bytes(content)
        reason, _, text = self._answer(MOST_SECONDS + _SECONDS_TO_START).partition("\n")
        return FileText.of(clean(text), Reason(reason) if reason else None)

    def stop(self) -> None:
        self.connection.close()
        self.process.kill()
        self.process.wait()

    def _answer(self, seconds: int) -> str:
        if not self.connection.poll(seconds):
            raise TimeoutError(f"It gave no answer in {seconds} seconds.")
        return self.connection.recv_bytes().decode(errors="ignore")


class _Pool:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._idle: list[_Reader] = []
        self._room = threading.Semaphore(MOST_READERS)

    def read(self, kind: str, content: bytes) -> FileText:
        with self._room:
            reader = self._take()
            try:
                result = reader.read(kind, content)
            except BaseException:  # Even a task's time-out, or the next file would get this text.
                reader.stop()
                raise
            self._idle.append(reader)
            return result

    def stop(self) -> None:
        while self._idle:
            self._idle.pop().stop()

    def _take(self) -> _Reader:
        while True:
            try:
                reader = self._idle.pop()
            except IndexError:
                return _Reader()
            if reader.process.poll() is None:
                return reader
            reader.stop()


pool = _Pool()
atexit.register(pool.stop)
os.register_at_fork(after_in_child=pool.forget)  # Two that shared a reader would swap texts.


def can_read_documents() -> bool:
    return all(map(find_spec, LIBRARIES))


def read(kind: str, content: bytes) -> FileText:
    if not can_read_documents():
        return FileText.of(reason=Reason.NOT_INSTALLED)
    try:
        return pool.read(kind, content)
    except (OSError, EOFError) as error:
        logger.error("The process that reads attached files failed: %r", error)
        return FileText.of(reason=Reason.UNAVAILABLE)
