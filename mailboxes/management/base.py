"""What makes the commands one family: `--json`, refusals that name their cause, and progress."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import DatabaseError, OperationalError, ProgrammingError, connection
from django.template.defaultfilters import pluralize

from mailboxes.management.lookup import command_error


class ReportingCommand(BaseCommand):
    """It does one thing, and tells a person or a script what came of it."""

    requires_system_checks = ["mailtide"]  # The others load every URL and check every model.
    wants_json = False

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
        return parser

    def execute(self, *args: Any, **flags: Any) -> str | None:
        self.wants_json = flags["json"]
        try:
            return super().execute(*args, **flags)
        except ValidationError as error:
            raise command_error(error) from None
        except (OperationalError, ProgrammingError):
            if _lacks_migrations():
                raise CommandError("The database is not up to date. Run migrate first.") from None
            raise

    def report(self, facts: dict[str, Any], *lines: str) -> None:
        """The facts for a script, or else the lines for a person."""
        if self.wants_json:
            self.stdout.write(json.dumps(facts, cls=DjangoJSONEncoder, indent=2))
        else:
            self.say(*lines)

    def say(self, *lines: str) -> None:
        """Only to a person."""
        if lines and not self.wants_json:
            self.stdout.write("\n".join(lines))

    @contextmanager
    def progress(
        self, label: str, total: Callable[[], int | None] = lambda: None
    ) -> Iterator[Callable[..., None]]:
        """Gives a function to call with how much is done, and perhaps a note. Quiet in a pipe."""
        if self.wants_json or not self.stdout.isatty():
            yield lambda done, note="": None
            return
        from rich.progress import Progress, TimeElapsedColumn  # Slow to load.

        label_and_bar = Progress.get_default_columns()[:3]
        beside = (TimeElapsedColumn(), "{task.fields[note]}")
        with Progress(*label_and_bar, *beside, transient=True) as progress:
            bar = progress.add_task(label, total=total(), note="")
            yield lambda done, note="": progress.update(bar, completed=done, note=note)


def _lacks_migrations() -> bool:
    from django.db.migrations.executor import MigrationExecutor  # Slow to load.

    with suppress(DatabaseError):  # The first error says more.
        executor = MigrationExecutor(connection)
        return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
    return False


def counted(count: int, noun: str, endings: str = "s") -> str:
    return f"{count:,} {noun}{pluralize(count, endings)}"
