"""The other contenders. Each returns the seconds that it took and how many messages it stored."""

import queue
import sqlite3
import ssl
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from imapclient import IMAPClient

from tests.servers.dovecot import Dovecot

MBSYNC_CHANNEL = """
IMAPStore far{number}
Host localhost
Port {port}
User {user}
Pass {password}
SSLType IMAPS
CertificateFile {ca_file}

MaildirStore near{number}
Inbox {folder}/{number}

Channel channel{number}
Far :far{number}:
Near :near{number}:
Create Near
Sync Pull
SyncState *
"""


def floor(users, port, ca_file, quiet, threads):
    """Bare imapclient on threads with one SSLContext, and raw bytes into SQLite."""
    context, batches = ssl.create_default_context(cafile=ca_file), queue.Queue(4)

    def poll(user):
        try:
            client = IMAPClient("127.0.0.1", port, ssl_context=context)
            client._imap.debug = 0
            client.login(user, Dovecot.PASSWORD)
            uids = range(1, client.select_folder("INBOX", readonly=True)[b"UIDNEXT"])
            for start in range(0, 0 if quiet else len(uids), 500):
                batches.put(client.fetch(list(uids[start : start + 500]), ["BODY.PEEK[]"]))
            client.shutdown()
        finally:
            batches.put(None)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        database = sqlite3.connect(f"{folder}/floor.sqlite3")
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; CREATE TABLE mail (raw BLOB)"
        )
        started = time.perf_counter()
        polls = [pool.submit(poll, user) for user in users]
        for _ in users:
            for batch in iter(batches.get, None):
                rows = [(message[b"BODY[]"],) for message in batch.values()]
                with database:
                    database.executemany("INSERT INTO mail VALUES (?)", rows)
        seconds = time.perf_counter() - started
        for done in polls:
            done.result()
        return {
            "seconds": seconds,
            "stored": database.execute("SELECT count(*) FROM mail").fetchone()[0],
        }


def mbsync(users, port, ca_file, quiet):
    with tempfile.TemporaryDirectory() as folder:
        shared = {"port": port, "password": Dovecot.PASSWORD, "ca_file": ca_file, "folder": folder}
        config = Path(folder, "mbsyncrc")
        config.write_text(
            "".join(MBSYNC_CHANNEL.format(number=n, user=u, **shared) for n, u in enumerate(users))
        )
        for _ in range(2 if quiet else 1):
            started = time.perf_counter()
            subprocess.run(["mbsync", "-qq", "-a", "-c", config], check=True)
        seconds = time.perf_counter() - started
        return {"seconds": seconds, "stored": len(list(Path(folder).glob("*/[nc][eu][wr]/*")))}


def django_mailbox(users, port, ca_file, quiet):
    """It deletes what it has fetched, so it needs mail of its own."""
    import django
    from django.conf import settings
    from django.core.management import call_command

    with tempfile.TemporaryDirectory() as folder:
        database = {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": f"{folder}/peer.sqlite3",
            "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"},
        }
        settings.configure(
            INSTALLED_APPS=["django_mailbox"], DATABASES={"default": database}, MEDIA_ROOT=folder
        )
        django.setup()
        call_command("migrate", verbosity=0)
        from django_mailbox.models import Mailbox

        mailboxes = [
            Mailbox.objects.create(
                uri=f"imap+ssl://{quote(user)}:{Dovecot.PASSWORD}@127.0.0.1:{port}"
            )
            for user in users
        ]
        started = time.perf_counter()
        stored = sum(len(list(mailbox.get_new_mail())) for mailbox in mailboxes)
        return {"seconds": time.perf_counter() - started, "stored": stored}
