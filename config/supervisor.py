"""Run a few programs as one: they start together, and stop together."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from typing import NoReturn, Self

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 4.3


class ProgramEnded(Exception):
    pass


class Supervisor:
    """Inside the `with` block, any of STOP_SIGNALS raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, signal.default_int_handler)
        return self

    def __exit__(self, *exception: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not strand a program.
        for process in self._processes.values():
            process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        for process in self._processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def start(self, name: str, command: Sequence[str], *, pass_fds: Sequence[int] = ()) -> None:
        # In a session of its own, a program hears of Ctrl-C once, from us.
        self._processes[name] = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=pass_fds, start_new_session=True
        )

    def check(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise ProgramEnded(
                    f"The {name} ended with status {process.returncode}, so Mailtide has stopped."
                )

    def watch(self) -> NoReturn:
        while True:
            self.check()
            time.sleep(0.2)
