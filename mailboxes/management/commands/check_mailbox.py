from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from mailboxes.management.lookup import add_workspace_argument, find_mailbox


class Command(BaseCommand):
    help = "Test a mailbox's connection step by step. Nothing is stored."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("address")
        add_workspace_argument(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        test = find_mailbox(flags["address"], flags["workspace"]).test_connection()
        for step in test.steps:
            verdict = self.style.SUCCESS("ok    ") if step.ok else self.style.ERROR("FAILED")
            self.stdout.write(f"{verdict} {step.name}: {step.detail}")
        if not test.ok:
            raise CommandError("The connection test failed.")
