"""What each release stored opens, whole, in this one."""

import json
import re
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.core.management import CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext
from django_q.models import OrmQ, Schedule

from mailboxes.credentials.encryption import decrypt
from mailboxes.models import Mailbox, SendingHold, Server, Workspace
from mailboxes.testing import make_mailbox
from polling import archive, outbox, triage
from polling.models import (
    ApiToken,
    Body,
    Change,
    ConnectLink,
    Delivery,
    Draft,
    Endpoint,
    Event,
    HandlerHold,
    OutboxEntry,
    StoredMessage,
    Sweep,
)
from polling.models.body import Form
from polling.testing import receive
from tests import handlers
from tests.examples import CHECKOUT
from tests.releases import BIG_TABLES, FIRST_RELEASE, LAST_RELEASE, rows
from tests.releases.rows import MAIL, PASSWORD, USER
from tests.support import command, mail, sweep_in_full

RELEASES = sorted(
    dump.name.removesuffix(".sqlite.sql") for dump in Path(__file__).parent.glob("*.sqlite.sql")
)


@pytest.fixture
def calls(handle, configure):
    handle()
    configure(HANDLERS={"tickets": "tests.handlers.first"})
    return handlers.calls


@pytest.mark.both_passes
@pytest.mark.parametrize("release", RELEASES)
def test_a_released_database_opens_whole(release, restore, calls, imap):
    restore(release)
    may_see_skipped_mail = Permission.objects.get(codename__in=["view_place", "view_location"])
    with CaptureQueriesContext(connection) as queries:
        command("migrate")

    if connection.vendor == "sqlite":  # It rewrites a table for most changes to a column.
        sql = " ".join(each["sql"] for each in queries)
        rewritten = re.findall(r'TABLE "new__(\w+)"', sql) + re.findall(r'"(\w+)" DROP COLUMN', sql)
        large = {*BIG_TABLES, *([] if release == "1.0.0" else ["polling_outboxentry"])}
        assert not large.intersection(rewritten)
    assert Permission.objects.get(codename="view_location") == may_see_skipped_mail
    assert Schedule.objects.get().func == "polling.tasks.tick"
    if release != "1.0.0":
        check_rows_of_1_1()
    if release not in ("1.0.0", "1.1.0"):
        check_rows_of_2_0()
    check_rows_of_1_0(imap, calls)


def check_rows_of_1_0(imap, calls):
    status = json.loads(command("mailbox_status", "--json"))["mailboxes"]
    found = {each["address"]: (each["workspace"], each["state"], each["reason"]) for each in status}
    assert found["wrong@example.test"] == ("team", "needs_a_person", "bad_credentials")
    assert found["paused@example.test"] == ("default", "paused", "")
    assert decrypt(Mailbox.objects.get(provider="graph").secret) == "app-secret"
    deliveries = Delivery.objects.filter(mailbox__address=USER).order_by("pk")
    assert [each.state for each in deliveries] == ["done", "waiting", "dead"]

    # The server has a new port and new mail. One wait is over, and one backoff is not.
    imap.password = PASSWORD
    for raw in [*MAIL, mail("New")]:
        imap.deliver(USER, raw)
    Server.objects.filter(host="127.0.0.1").update(port=imap.port)
    deliveries.filter(state="waiting").update(due_at=Now())
    Mailbox.objects.filter(address=USER).update(next_poll_at=Now())
    in_backoff = Mailbox.objects.filter(address="wrong@example.test")
    in_backoff.update(poll_retry_after="2100-01-01T00:00Z", next_poll_at="2100-01-01T00:00Z")

    sweeps = Sweep.objects.count()
    for task in list(OrmQ.objects.all()):
        resolve_name(task.task["func"])(*task.task["args"], **task.task["kwargs"])
    assert Sweep.objects.count() > sweeps
    report = sweep_in_full("--mailbox", USER)
    assert report["mailboxes"][0]["state"] == "healthy"
    assert sorted(message.raw for _, message in calls) == sorted([MAIL[1], mail("New")])
    assert in_backoff.get().poll_failures == 1
    replay = ["replay_deliveries", "--handler", "tickets", "--include-done", "--mailbox", USER]
    assert "Queued 4" in command(*replay)


def check_rows_of_1_1():
    question = archive.get(StoredMessage.objects.get(subject="Question").digest, workspace="desk")
    conversation = archive.thread(question.thread_id, workspace="desk")
    assert [each.is_outgoing for each in conversation] == [False, True]
    states = dict(OutboxEntry.objects.values_list("key", "state"))
    assert states == {"answer": "sent", "later": "queued"}
    assert OutboxEntry.objects.get(key="later").send_at == datetime(2100, 1, 1, tzinfo=UTC)
    assert HandlerHold.objects.get(workspace__slug="desk").is_held
    assert SendingHold.objects.get(mailbox=question.mailbox_id).is_held
    assert ApiToken.objects.use(rows.TOKEN).workspace.slug == "desk"
    assert decrypt(Endpoint.objects.get().secret).startswith("whsec_")
    assert Endpoint.objects.get().events.exists()
    assert ConnectLink.objects.get().return_url == "https://desk.invalid/"


def check_rows_of_2_0():
    [found] = archive.search("amount", workspace="crm").items
    invoice = archive.get(found.id, workspace="crm")
    assert (invoice.raw, invoice.is_flagged) == (rows.INVOICE, True)
    assert Body.objects.get(message__digest=invoice.id).form == Form.COMPRESSED
    assert [each.is_history for each in archive.search("walrus", workspace="crm").items] == [True]
    verdict = triage.get_verdict(invoice.id, workspace="crm")
    assert (verdict.category, verdict.fields) == ("invoice", {"amount": "42"})
    assert Change.objects.values_list("folder", "state").get() == ("Paid", "queued")
    assert Draft.objects.values_list("answers", "state").get() == (invoice.id, "queued")

    token = ApiToken.objects.use(rows.NARROW_TOKEN)
    assert (token.scopes, token.owner.username) == (["read", "draft"], "owner")
    assert token.mailboxes.get().aliases == ["offers@example.test"]
    assert token.workspace.viewers.get().username == "viewer"


@pytest.mark.full_size  # Released migrations never change.
def test_going_back_refuses_what_it_would_lose_and_revives_nothing(restore):
    restore("2.0.0")
    command("migrate")
    ConnectLink.objects.update(is_withdrawn=True)
    Event.objects.filter(pk=Event.objects.earliest("pk").pk).update(kind="message.updated")
    events = Event.objects.count()
    ApiToken.objects.filter(name="help desk").update(owner=None, owner_name="removed")
    ApiToken(name="kept", workspace=Workspace.objects.default()).issue()
    waiting = StoredMessage.objects.filter(mailbox__address=USER).earliest("pk")
    Change.objects.update(is_filing=True, mailbox=waiting.mailbox, message=waiting)
    with pytest.raises(CommandError, match=r"files@example\.test is an inbound mailbox"):
        command("migrate", "polling", "0014")
    Mailbox.objects.get(provider="inbound").delete()
    going_back = import_module("polling.migrations.0026_going_back")
    with pytest.raises(CommandError, match="Some drafts"):  # Each `migrate` takes seconds to plan.
        going_back.refuse_to_drop_drafts(apps, connection.schema_editor())
    Draft.objects.update(state="saved")

    released = MigrationExecutor(connection).migrate(LAST_RELEASE).apps

    body = released.get_model("polling.Body").objects.get(message__subject="Invoice")
    assert bytes(body.raw) == rows.INVOICE
    assert released.get_model("polling.ConnectLink").objects.get().is_used
    tokens = released.get_model("polling.ApiToken").objects
    is_revoked = {token.name: bool(token.revoked_at) for token in tokens.all()}
    assert is_revoked == {"agent": True, "help desk": True, "kept": False}
    assert released.get_model("polling.Location").objects.get(to_file=True).message_id == waiting.pk
    assert released.get_model("polling.Event").objects.count() == events - 1


def test_an_automatic_reply_that_1_1_queued_is_not_queued_again_but_another_is(db):
    mailbox = make_mailbox("desk@example.test")
    question = receive(mail(), mailbox=mailbox)
    entry = outbox.queue(mailbox, question.make_reply("Thanks"))
    OutboxEntry.objects.update(key=None, message_id=f"<re.{question.id[:32]}@example.test>")
    assert outbox.queue(mailbox, question.make_reply("Thanks")) == entry
    assert outbox.queue(mailbox, question.make_reply("It has shipped")) != entry


@pytest.mark.parametrize("name", ["tick", "tidy", "sweep", "wake", "deliver"])
def test_a_task_that_an_earlier_release_queued_still_runs(name, transactional_db, caplog):
    resolve_name(f"polling.tasks.{name}")()
    assert not caplog.records  # A task logs its error, and raises none.


@pytest.mark.full_size  # Released migrations never change, and the next test covers the others.
def test_going_back_to_1_0_and_up_again(restore, calls, imap):
    restore("1.0.0")
    schema, stored = columns(), cells()
    command("migrate")
    rows.add_those_of_1_1()
    Mailbox.objects.filter(address="desk@example.test").update(status="deleting")
    executor = MigrationExecutor(connection)
    last_step = executor.loader.get_migration("polling", "0009_threads_and_outbox").operations[-1]
    with pytest.raises(CommandError, match="queued in the outbox"):
        last_step.reverse_code(apps, connection.schema_editor())
    OutboxEntry.objects.filter(key="later").update(state="cancelled", due_at=None)

    steps = re.findall(r"migrate (\w+) (\d+)", (CHECKOUT / "CHANGELOG.md").read_text())
    assert steps == [(app, name[:4]) for app, name in LAST_RELEASE + FIRST_RELEASE]
    released = executor.migrate(FIRST_RELEASE).apps

    assert columns() == schema
    assert all(stored[table] <= now for table, now in cells().items())
    desk = released.get_model("mailboxes.Mailbox").objects.filter(workspace__slug="desk")
    assert set(desk.values_list("address", "status", "smtp_host")) == {
        ("desk@example.test", "paused", "mail.invalid"),
        ("pinned@example.test", "paused", ""),
    }

    command("migrate")
    calls.clear()
    check_rows_of_1_0(imap, calls)
    assert StoredMessage.objects.filter(mailbox__workspace__slug="desk").count() == 2


@pytest.mark.both_passes
def test_going_back_to_1_1_and_up_again(restore, calls, imap):
    restore("1.1.0")
    schema, stored = columns(), cells(but="search_text")  # 1.1 does without it.
    command("migrate")
    MigrationExecutor(connection).migrate(LAST_RELEASE)
    assert (columns(), cells(but="search_text")) == (schema, stored)

    command("migrate")
    check_rows_of_1_1()
    check_rows_of_1_0(imap, calls)


def our_tables():
    names = connection.introspection.table_names()
    return [name for name in names if name.startswith(("mailboxes_", "polling_"))]


def columns():
    with connection.cursor() as cursor:
        describe = connection.introspection.get_table_description
        return {
            (table, column.name, column.type_code, column.null_ok)
            for table in our_tables()
            for column in describe(cursor, table)
        }


def cells(but=None):
    """The rows of mail and of mailboxes, whatever the order of their columns."""
    found = {}
    with connection.cursor() as cursor:
        wanted = {*BIG_TABLES, "polling_cursor", "mailboxes_mailbox", "mailboxes_server"}
        for table in wanted.intersection(our_tables()):
            cursor.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in cursor.description]
            found[table] = {
                repr(sorted(cell for cell in zip(names, row, strict=True) if cell[0] != but))
                for row in cursor.fetchall()
            }
    return found


@pytest.mark.full_size  # Released migrations never change.
def test_the_first_migrations_go_down_and_up(restore):
    restore("1.0.0")
    command("migrate", "mailboxes", "zero")
    assert not our_tables()
    command("migrate")
    assert Schedule.objects.get().func == "polling.tasks.tick"
