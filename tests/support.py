"""What most tests do: make mail and mailboxes, sweep, and move time."""

import io
import json
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection
from django.db.models import DateTimeField, DurationField, F

from mailboxes.models import Mailbox
from mailboxes.models.clock import database_now
from polling.archive import bodies
from polling.archive.searching.indexing import index_all_mail
from polling.deliveries.run import deliver_due
from polling.management.commands import run_sweep
from polling.models import Body
from polling.monitoring.holds import report_holds
from polling.notifying import send_notices
from polling.sweep import timetable
from polling.sweep.run import SweepRun
from polling.sweep.timetable import spread_polls
from polling.tasks import run_housekeeping
from polling.workers import capacity

ADDRESS = "help@example.test"
LADDER = [180, 360, 720, 1440, 2880, 3600, 3600]


def mail(subject="Hello", body="Some text.", **headers):
    headers = {"From": "customer@example.org", "Subject": subject} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    lines = [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", body, ""]).encode()


def add_mailbox(server, address=ADDRESS, **options):
    """A mailbox on a ScriptedImap or on Dovecot, taking all mail."""
    defaults = {
        "host": server.host,
        "port": getattr(server, "tls_port", None) or server.port,
        "security": getattr(server, "security", "tls"),
        "password": server.PASSWORD,
        "since": "all",
    }
    return Mailbox.objects.add(address, **defaults | options)


def command(*arguments):
    out = io.StringIO()
    call_command(*arguments, stdout=out)
    return out.getvalue()


class _SweepThatOnlyCounts(run_sweep.Command):
    def describe_mailboxes(self, results, chosen):
        return None  # Judging their health would be a fifth of the work.


def sweep(*arguments):
    return json.loads(command(_SweepThatOnlyCounts(), "--json", *arguments))


def sweep_in_full(*arguments):
    return json.loads(command("run_sweep", "--json", *arguments))


def index():
    """Make all stored mail searchable."""
    while index_all_mail():
        pass


def tick():
    """What the cluster does each minute. Returns the ids of the mailboxes that it polled."""
    spread_polls()
    run = SweepRun(timetable.scheduled)
    run.run()
    deliver_due()
    run_housekeeping()
    return [result.mailbox_id for result in run.results]


def announce_holds():
    """The part of housekeeping that tells of held work, at a third of the cost of all of it."""
    report_holds()
    send_notices()


def ticks(count, every=60):
    """A tick costs about 0.1 s, so cross a long stretch in a few with a larger `every`."""
    polled = []
    for _ in range(count):
        polled.append(tick())
        advance(every)
    return polled


def advance(seconds):
    """Let time pass, by moving every time that the database's clock wrote."""
    moved = connection.ops.combine_duration_expression("-", ["{0}", "%(by)s"])
    by = DurationField().get_db_prep_value(timedelta(seconds=seconds), connection)
    with connection.cursor() as cursor:
        for table, columns in _time_columns().items():
            changes = ", ".join(f'"{name}" = ' + moved.format(f'"{name}"') for name in columns)
            cursor.execute(f"UPDATE {table} SET {changes}", {"by": by})


@cache
def _time_columns():
    columns = defaultdict(list)
    for app in ("mailboxes", "polling"):
        for model in apps.get_app_config(app).get_models():
            for field in model._meta.fields:
                is_ours = field.name not in ("since", "received_at", "hour", "awaited_since")
                if isinstance(field, DateTimeField) and is_ours:
                    columns[model._meta.db_table].append(field.column)
    return columns


def backoff(mailbox):
    """The stored wait in seconds, as the database subtracts it."""
    row = Mailbox.objects.filter(pk=mailbox.pk)
    wait = row.values_list(F("poll_retry_after") - F("claimed_at"), flat=True).get()
    return wait and wait.total_seconds()


def seconds_until(moment):
    return (moment - database_now()).total_seconds()


def fresh(row):
    return type(row).objects.get(pk=row.pk)


def stored_mail():
    return sorted(bodies.read(list(Body.objects.values_list("pk", flat=True))).values())


def database_text(only=""):
    """Every cell of every table, or of those whose names start with `only`."""
    with connection.cursor() as cursor:
        rows = []
        for table in connection.introspection.table_names():
            if table.startswith(only):
                cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
                rows += sorted(cursor.fetchall(), key=repr)
    return repr(rows + (stored_mail() if "polling_body".startswith(only) else []))


def add_fleet(server, count, prefix="user", **options):
    """Many mailboxes at once, as copies of one row. Returns their addresses."""
    template = add_mailbox(server, f"{prefix}0@example.test", **options)
    addresses = [f"{prefix}{number}@example.test" for number in range(count)]
    row = Mailbox.objects.filter(pk=template.pk).values().get() | {"id": None}
    Mailbox.objects.bulk_create(Mailbox(**row | {"address": name}) for name in addresses[1:])
    return addresses


@contextmanager
def crowded(workspace):
    """It has as many slow calls under way as it may."""
    with ExitStack() as under_way:
        for _ in range(capacity.MOST_SLOW_CALLS):
            under_way.enter_context(capacity.slow_call(workspace.pk))
        yield


def sizes(name, quick, full):
    """Run a long scenario scaled down, or as promised with `bin/test -m full_size`."""
    return pytest.mark.parametrize(name, [quick, pytest.param(full, marks=pytest.mark.full_size)])
