"""What bin/test does: a pass on SQLite, and one on PostgreSQL."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile

from pytest import ExitCode

from config import CHECKOUT
from tests.servers.cyrus import Cyrus
from tests.servers.dovecot import Dovecot
from tests.servers.postgres import Postgres

# What a new Django or Python is most likely to break.
ON_NEWEST = [
    "tests/mailboxes/sending",
    "tests/mailboxes/admin",
    "tests/polling/admin",
    "tests/test_migrations.py",
    "--ignore-glob=*_in_a_browser.py",
]


def main(arguments):
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that PostgreSQL is stopped.
    try:
        results = run_passes(arguments)
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED

    print()
    for database, code in results.items():
        print(f"{database}: {describe(code)}")
    if not Dovecot.available():
        print("Skipped the Dovecot tests: Dovecot 2.3 is not installed.")
    if not Cyrus.available():
        print("Skipped the Cyrus tests: Cyrus IMAP is not installed. See docs/testing.md.")
    if not Postgres.available():
        print("Skipped the PostgreSQL pass: initdb was not found.")
        if os.environ.get("CI"):
            return ExitCode.TESTS_FAILED
    # The arguments may select tests that belong to only one of the passes.
    ran = [code for code in results.values() if code != ExitCode.NO_TESTS_COLLECTED]
    return max(ran, key=abs, default=ExitCode.NO_TESTS_COLLECTED)


def run_on_newest(arguments):
    print("Testing on the newest Python and Django", flush=True)
    with start_pytest("", ["--numprocesses=2", *(arguments or ON_NEWEST)]) as pytest:
        return pytest.wait()


def run_passes(arguments):
    """Side by side, so that one computes while the other waits. The second reports afterwards."""
    # The whole suite on both would take too long.
    if Postgres.available() and all(each.startswith("--randomly-seed=") for each in arguments):
        arguments = ["--shared", *(arguments or [f"--randomly-seed={random.randrange(10**6)}"])]
    print("Testing on SQLite", *arguments, flush=True)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(start_pytest("", ["--numprocesses=3", *arguments]))
        if not Postgres.available():
            return {"SQLite": first.wait()}
        postgres = stack.enter_context(Postgres())
        report = stack.enter_context(tempfile.TemporaryFile("w+"))
        arguments = ["--numprocesses=2", "--database-only", *arguments]
        second = stack.enter_context(start_pytest(postgres.url, arguments, output=report))
        first.wait()
        print("\nTesting on PostgreSQL", flush=True)
        second.wait()
        report.seek(0)
        print(report.read(), end="")
    return {"SQLite": first.returncode, "PostgreSQL": second.returncode}


@contextlib.contextmanager
def start_pytest(url, arguments, output=None):
    options = ["-q", "-rfEs", "--ds=tests.settings", "--dist=worksteal"]
    command = [sys.executable, "-m", "pytest", *options, *arguments]
    # The tests start many processes, and each would compile the whole project without its cache.
    environment = {**os.environ, "DATABASE_URL": url, "PYTHONDONTWRITEBYTECODE": ""}
    with subprocess.Popen(
        command, cwd=CHECKOUT, env=environment, stdout=output, stderr=output
    ) as pytest:
        try:
            yield pytest
        finally:
            pytest.send_signal(signal.SIGINT)  # Not a kill: it has servers of its own to stop.
            pytest.wait()


def describe(code):
    return {ExitCode.OK: "passed", ExitCode.NO_TESTS_COLLECTED: "no tests"}.get(code, "FAILED")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
