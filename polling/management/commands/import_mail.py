from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import OperationalError

from mailboxes.failures.errors import printable
from mailboxes.management.base import ReportingCommand, counted
from mailboxes.management.lookup import add_workspace_argument, find_mailbox
from polling.archive.files.finding import Finder
from polling.archive.files.importing import Import, Report
from polling.monitoring.notices import DISK_FULL, is_disk_full


class Command(ReportingCommand):
    help = "Store saved mail: an mbox, a Maildir, .eml files, or a Takeout or Thunderbird folder."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("address")
        add("path", type=Path, help="a file, or a folder with all that is in it")
        add("--live", action="store_true", help="hand it to handlers and endpoints, as new mail")
        add("--spam-and-trash", action="store_true", help="store those too, always as history")
        add_workspace_argument(parser)

    def handle(self, *args: Any, address: str, path: Path, **flags: Any) -> None:
        mailbox = find_mailbox(address, flags["workspace"])
        if not path.exists():
            raise CommandError(f"There is no file or folder {path}.")
        finder = Finder(path)
        job = Import(mailbox, is_live=flags["live"], with_spam_and_trash=flags["spam_and_trash"])
        try:
            with self.progress("Importing", finder.total_bytes) as show:
                job.run(finder, on_batch=lambda: show(finder.bytes_read))
        except OperationalError as error:
            cause = DISK_FULL if is_disk_full(error) else "The database failed."
            raise CommandError(f"{cause} Run this again to import the rest.") from None
        finally:
            self.print_report(job.report)
        if job.report.imported and not flags["live"]:
            self.say("Without --live, imported mail is history. Handlers get it only if they ask.")
        if job.stayed_history:
            self.stderr.write(
                f"--live cannot hand on what is already history ({job.stayed_history:,}). To do "
                'that, give the handler "history": True, and run replay_deliveries.'
            )
        if failed := len(job.report.problems):
            has_rest = job.report.imported or job.report.already_stored
            rest = "The rest is stored." if has_rest else "Nothing was stored."
            raise CommandError(f"{failed:,} could not be taken. {rest}")
        if job.report == Report():
            raise CommandError(f"There is no mail in {path}.")

    def print_report(self, report: Report) -> None:
        for problem in [] if self.wants_json else report.problems:
            self.stderr.write(printable(f"{problem.place}: {problem.reason}"))
        self.report(
            asdict(report),
            f"Imported {counted(report.imported, 'message')}. "
            f"Already stored: {report.already_stored:,}.",
        )
        if left_out := [f"{kind} {count:,}" for kind, count in report.left_out.items()]:
            self.say(f"Left out: {', '.join(left_out)}.")
