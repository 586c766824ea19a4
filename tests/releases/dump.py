"""python -m tests.releases.dump VERSION saves this release's small databases beside this file."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import django

from tests.servers.imap import ScriptedImap
from tests.servers.postgres import Postgres

POPULATE = """
from mailboxes.models import Mailbox, Workspace
server = dict(host="127.0.0.1", port={port}, security="none", since="all")
Mailbox.objects.add({user!r}, password={password!r}, **server)
team = Workspace.objects.create(slug="team", name="A team")
Mailbox.objects.add("wrong@example.test", password="wrong", workspace=team, **server)
app = dict(provider="graph", tenant="example.test", client_id="app", client_secret="app-secret")
Mailbox.objects.add("paused@example.test", **app).pause()
"""


def populate(url, folder):
    from tests.releases.site import MAIL, PASSWORD, USER, manage

    with closing(ScriptedImap()) as imap:
        imap.password = PASSWORD
        for raw in MAIL:
            imap.deliver(USER, raw)
        manage(url, folder, "migrate")
        manage(
            url,
            folder,
            "shell",
            "-c",
            POPULATE.format(port=imap.port, user=USER, password=PASSWORD),
        )
        manage(url, folder, "run_sweep")


def main(version):
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres:
        folder = Path(name)
        populate(f"sqlite:///{folder}/db", folder)
        with closing(sqlite3.connect(folder / "db")) as database:
            (here / f"{version}.sqlite.sql").write_text("\n".join(database.iterdump()) + "\n")

        populate(postgres.url, folder)
        sql = subprocess.check_output(
            ["pg_dump", "--inserts", "--no-owner", postgres.url], text=True
        )
        statements = [
            line for line in sql.splitlines() if line and not line.startswith(("--", "\\"))
        ]
        (here / f"{version}.postgresql.sql").write_text("\n".join(statements) + "\n")


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    main(sys.argv[1])
