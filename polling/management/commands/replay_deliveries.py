from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandError
from django.db.models import QuerySet

from mailboxes.conf import get_settings
from mailboxes.management.base import ReportingCommand, counted
from mailboxes.management.lookup import add_workspace_argument, select_mailboxes
from mailboxes.models.clock import database_now
from polling.deliveries.pausing import no_such_handler
from polling.management.dates import add_received_arguments, received_between
from polling.models import Delivery, StoredMessage
from polling.models.delivery import State
from polling.models.handler import within_limits

AT_ONCE = 500


class Command(ReportingCommand):
    help = (
        "Hand stored mail to a handler again: its dead letters and mail that it never got, "
        "or with --include-done everything."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--handler", metavar="NAME", help="needed unless you give --id")
        parser.add_argument("--id", help="only the message with this id, even if it is done")
        parser.add_argument("--mailbox", metavar="ADDRESS")
        add_received_arguments(parser)
        parser.add_argument(
            "--include-done", action="store_true", help="also those done, dismissed or waiting"
        )
        parser.add_argument("--dry-run", action="store_true", help="only count them")
        add_workspace_argument(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        handlers = self.chosen_handlers(flags)
        mailboxes = select_mailboxes(flags["mailbox"], flags["workspace"])
        messages = StoredMessage.objects.filter(received_between(flags), mailbox__in=mailboxes)
        if flags["id"] and not (messages := messages.filter(digest=flags["id"].lower())):
            raise CommandError(f"There is no message with the id {flags['id']}.")

        include_done = flags["include_done"] or bool(flags["id"])
        dry_run = flags["dry_run"]
        with self.progress("Queueing"):
            queued = {
                handler: replay(handler, messages, include_done=include_done, dry_run=dry_run)
                for handler in handlers
            }
        verb, dropped = "Would queue" if dry_run else "Queued", messages.filter(body=None).count()
        self.report(
            {"deliveries": queued, "without_body": dropped},
            *(f"{verb} {counted(n, 'deliver', 'y,ies')} to {name}." for name, n in queued.items()),
        )
        for handler, count in queued.items():
            if not (count or self.wants_json):
                self.say(*_why_none(handler, messages))
        if dropped:
            self.say(f"{dropped} messages are past BODY_RETENTION and cannot be replayed.")

    def chosen_handlers(self, flags: dict[str, Any]) -> list[str]:
        name, handlers = flags["handler"], list(get_settings().HANDLERS)
        if name in handlers or (flags["id"] and not name):
            return [name] if name else handlers
        if name:
            raise CommandError(no_such_handler(name))
        raise CommandError(f"Pass --handler. There are: {', '.join(handlers) or 'none'}.")


def _why_none(handler: str, messages: QuerySet[StoredMessage]) -> Iterator[str]:
    wanted = messages.filter(within_limits(handler))
    if left_out := messages.count() - wanted.count():
        yield (
            f"Its entry in HANDLERS leaves out {counted(left_out, 'message')}. "
            'History needs "history": True there, and sent mail needs "outgoing": True.'
        )
    if wanted.filter(body__isnull=False).exists():
        yield "To queue what is done, dismissed or still waiting, pass --include-done."


def replay(
    handler: str, messages: QuerySet[StoredMessage], *, include_done: bool, dry_run: bool
) -> int:
    """Queue these messages for a handler, also those from before it was added."""
    messages = messages.filter(within_limits(handler), body__isnull=False)
    existing = Delivery.objects.filter(handler=handler, message__in=messages)
    again = existing if include_done else existing.filter(state=State.DEAD)
    never_sent = messages.exclude(deliveries__handler=handler)
    if dry_run:
        return again.count() + never_sent.count()

    count, last = len(again.replay().changed), 0
    rows = never_sent.order_by("pk").values_list("pk", "mailbox", "mailbox__workspace")
    while batch := list(rows.filter(pk__gt=last)[:AT_ONCE]):
        now = database_now()
        deliveries = [
            Delivery(
                message_id=pk,
                mailbox_id=mailbox,
                workspace_id=workspace,
                handler=handler,
                due_at=now,
            )
            for pk, mailbox, workspace in batch
        ]
        Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)
        count, last = count + len(batch), batch[-1][0]
    return count
