import os
import re
import sys
from argparse import ArgumentParser
from codecs import BOM_UTF8
from io import BytesIO
from itertools import islice
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from mailboxes.conf import get_settings
from mailboxes.failures.errors import describe_safely, printable
from mailboxes.management.lookup import NoSuchMailbox, add_workspace_argument, find_mailbox
from mailboxes.models import Mailbox
from polling.archive.files import mbox
from polling.archive.files.saved import too_large, with_crlf
from polling.archive.ingesting import ingest_batch, prepare
from polling.mail import mime

_BEFORE_THE_MESSAGE = re.compile(rb"(?:%s)?\s*(?:From (?! *:).*\n)?" % BOM_UTF8)


class Command(BaseCommand):
    help = "Store one message from standard input, with the exit codes of sysexits.h."
    requires_system_checks: list[str] = []  # It starts for each message, and needs no cluster.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("address")
        add_workspace_argument(parser)

    def handle(self, *args: Any, address: str, workspace: str | None, **flags: Any) -> None:
        """A mail server bounces the message for any code but 75, so that is the one for doubt."""
        try:
            raw = _read_input()
            self.check_it_is_one_message(raw)
            self.ingest(with_crlf(_BEFORE_THE_MESSAGE.sub(b"", raw, count=1)), address, workspace)
        except NoSuchMailbox:
            problem = f"There is no mailbox {printable(address)}."  # The sender reads this.
            raise CommandError(problem, returncode=os.EX_NOUSER) from None
        except ValidationError as error:
            code = os.EX_DATAERR if error.code in ("not_mail", "too_large") else os.EX_TEMPFAIL
            raise CommandError(" ".join(error.messages), returncode=code) from None
        except CommandError as error:
            raise CommandError(str(error), returncode=os.EX_TEMPFAIL) from None
        except Exception as error:
            problem = f"It was not stored. Try again later.\n{describe_safely(error)}"
            raise CommandError(problem, returncode=os.EX_TEMPFAIL) from None

    def check_it_is_one_message(self, raw: bytes) -> None:
        """A mail server's message may quote an mbox, and must not bounce. So a pipe only warns."""
        if _has_several_messages(raw):
            problem = "This looks like an mbox with several messages. Use import_mail for that."
            if sys.stdin.seekable():
                raise CommandError(problem)
            self.stderr.write(f"{problem} It is taken as one message.")

    def ingest(self, raw: bytes, address: str, workspace: str | None) -> None:
        mailbox = find_mailbox(address, workspace)
        if mailbox.status != Mailbox.Status.ACTIVE:
            raise CommandError("The mailbox takes no mail just now. Try again later.")
        ingest_batch(mailbox, [prepare(mailbox, raw)])


def _has_several_messages(raw: bytes) -> bool:
    """A line of a mail's text may begin with "From " too, but no sender's header follows that."""
    if not raw.startswith(mbox.OPENING):
        return False
    later = islice(mbox.entries(BytesIO(raw), len(raw)), 1, 10)
    return any("From" in mime.read_headers(entry.take()) for entry in later)


def _read_input() -> bytes:
    if sys.stdin.isatty():
        raise CommandError("Give the message as standard input, as in: < message.eml")
    largest = get_settings().MAX_MESSAGE_SIZE
    raw = sys.stdin.buffer.read(largest + 1)
    if len(raw) > largest:
        while sys.stdin.buffer.read(1024 * 1024):  # Or the writer would see only a broken pipe.
            pass
        raise ValidationError(too_large(), "too_large")
    return raw
