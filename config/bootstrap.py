"""Make the checkout's virtual environment.

This runs before anything is installed, and must load on an old Python to say that it is old.
"""

import fcntl
import hashlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from config import CHECKOUT

MINIMUM_PYTHON = (3, 11)
VENV = CHECKOUT / ".venv"
PYTHON = VENV / "bin" / "python"


def enter_environment(extra: str) -> None:
    """Install the project with `extra`, then run the current script again inside .venv."""
    install(extra)
    if Path(sys.prefix).resolve() != VENV.resolve():
        os.execv(PYTHON, [str(PYTHON), *sys.argv])


def install(extra: str) -> None:
    if sys.version_info < MINIMUM_PYTHON:
        sys.exit(
            f"Mailtide needs Python 3.11 or newer, and this is {sys.version.split()[0]}. "
            f"Name a newer one, as in: python3.11 {' '.join(sys.argv)}"
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that pip stops too.
    try:
        with (CHECKOUT / "pyproject.toml").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # bin/start and bin/test may run side by side.
            _install_if_changed(extra)
    except KeyboardInterrupt:
        sys.exit("Stopped. The next run finishes the installation.")


def _install_if_changed(extra: str) -> None:
    stamp = VENV / f"installed-{extra}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == _fingerprint():
        return
    if not os.access(VENV if VENV.exists() else CHECKOUT, os.W_OK):
        sys.exit(f"Cannot write to {VENV}. Run this as the user who owns the checkout.")
    print(f"Installing dependencies into {VENV} ...", flush=True)
    if not PYTHON.exists() or not (VENV / "bin" / "pip").exists():
        _run(
            [sys.executable, "-m", "venv", "--clear", str(VENV)],
            "Cannot create .venv. On Debian and Ubuntu, install python3-venv.",
        )
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    _run(
        [*pip, "--constraint", "constraints.txt", "--editable", f".[{extra}]"],
        "pip could not install the dependencies, for the reason above.",
    )
    stamp.write_text(_fingerprint())


def _fingerprint() -> str:
    files = [(CHECKOUT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    return hashlib.sha256(b"".join([bytes(CHECKOUT), *files])).hexdigest()


def _run(command: "list[str]", failure: str) -> None:
    if subprocess.run(command, cwd=CHECKOUT).returncode != 0:
        sys.exit(failure)


if __name__ == "__main__":
    install(sys.argv[1])
