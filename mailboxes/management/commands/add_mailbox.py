import sys
from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from mailboxes.management.lookup import add_workspace_argument, command_error
from mailboxes.models import Mailbox
from mailboxes.models.server import Security
from mailboxes.options import MailboxForm


class Command(BaseCommand):
    help = "Add a mailbox to poll."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("address")
        add("--host", help="the IMAP server")
        add("--port", help="default: 993 for tls, otherwise 143")
        add("--security", choices=Security.values, help="default: tls")
        add("--username", help="default: the address")
        add("--password-stdin", action="store_true", help="read the password instead of asking")
        add("--since", metavar="DATE|all", help="default: only mail that arrives from now on")
        add("--folder", dest="folders", action="append", help="repeat for several; default: INBOX")
        add("--mark-read", action="store_true", help="mark mail as read once it is handled")
        add("--move-to", metavar="FOLDER", help="move mail there once it is handled")
        add_workspace_argument(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        options = {name: flags.get(name) for name in ["workspace", *MailboxForm.base_fields]}
        options["password"] = self.read_secret(from_stdin=flags["password_stdin"])
        try:
            mailbox = Mailbox.objects.add(**options)  # type: ignore[arg-type]
        except ValidationError as error:
            raise command_error(error) from None
        self.stdout.write(f"Added {mailbox}. {self.describe_start(mailbox, flags['since'])}")

    def read_secret(self, *, from_stdin: bool) -> str:
        if from_stdin:
            return sys.stdin.readline().removesuffix("\n").removesuffix("\r")
        if not sys.stdin.isatty():
            raise CommandError("There is no terminal to ask on. Pass --password-stdin.")
        return getpass()

    def describe_start(self, mailbox: Mailbox, asked: str | None) -> str:
        if mailbox.since is None:
            return "All of its mail will be fetched."
        start = f"{timezone.localtime(mailbox.since):%Y-%m-%d %H:%M %Z}"
        if asked:
            return f"Mail since {start} will be fetched."
        return (
            f"Only mail that arrives from now on ({start}) will be fetched, so the first sweep "
            "may find nothing. For older mail, use --since DATE or --since all."
        )
