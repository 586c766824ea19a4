import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from django.db import connection

from tests.servers.dovecot import Dovecot

CHECKOUT = Path(__file__).resolve().parent.parent

pytest_plugins = ["tests.selection"]


@pytest.fixture(scope="session")
def dovecot():
    """Shared by many tests, so each takes a `dovecot.new_user()` of its own."""
    if not Dovecot.available():
        pytest.skip("Dovecot 2.3 is not installed")
    with Dovecot() as server:
        yield server


@pytest.fixture
def manage(transactional_db, settings):
    """Start `manage.py` on this test's database and settings, in a process group of its own.

    `env` adds variables and `prefix` wraps the command. Other options go to Popen. Output is
    piped as text, so give a long, talkative process a file instead.
    """
    processes = []

    def start(*arguments, env=None, prefix=(), **options):
        shared = {
            "DATABASES": {"default": connection.settings_dict},
            "MAILTIDE": settings.MAILTIDE,
            "Q_CLUSTER": settings.Q_CLUSTER,
            "SECRET_KEY": settings.SECRET_KEY,
        }
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            [*prefix, sys.executable, CHECKOUT / "manage.py", *arguments],
            env={
                **os.environ,
                "DJANGO_SETTINGS_MODULE": "tests.settings",
                "PYTHONUNBUFFERED": "1",
                "TEST_PARENT_SETTINGS": json.dumps(shared, default=str),
                **(env or {}),
            },
            start_new_session=True,
            **{"text": True, **pipes, **options},
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
