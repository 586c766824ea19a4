import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from django.core.management.base import CommandError
from django.db import OperationalError

from mailboxes.conf import get_settings
from mailboxes.management.base import ReportingCommand
from mailboxes.management.lookup import add_workspace_argument, select_mailboxes
from mailboxes.models import Mailbox
from mailboxes.models.clock import database_now
from mailboxes.models.mailbox import MailboxQuerySet
from polling.archive.searching.indexing import index_all_mail, index_new_mail
from polling.deliveries.run import deliver_due
from polling.management.stopping import stop_on_signal
from polling.management.tables import DELIVERIES, describe, print_table
from polling.models import Delivery, StoredMessage
from polling.models.delivery import OPEN, State
from polling.monitoring.notices import DISK_FULL, announce_if_disk_is_full, is_disk_full
from polling.sweep.pool import Result
from polling.sweep.run import SweepRun
from polling.sweep.waits import cut_waits
from polling.tasks import LANE_KINDS, run_housekeeping
from polling.workers.couriers import Couriers

ROWS_SHOWN = 30
STEPS = ["poll", "deliver", "send", "index", "tidy"]


class Command(ReportingCommand):
    help = "Poll every due mailbox now, then deliver, send and index. Needs no cluster."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--mailbox", metavar="ADDRESS", help="poll only this one")
        parser.add_argument("--only", action="append", choices=STEPS, help="run only this step")
        add_workspace_argument(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        try:
            self.sweep(flags)
        except OperationalError as error:
            if not is_disk_full(error):
                raise
            announce_if_disk_is_full(error)
            raise CommandError(DISK_FULL) from None

    def sweep(self, flags: dict[str, Any]) -> None:
        chosen = select_mailboxes(flags["mailbox"], flags["workspace"])
        steps = flags["only"] or STEPS
        if "poll" not in steps:
            cut_waits()  # Or else the sweep does it.
        printed = sys.stderr if self.wants_json else sys.stdout  # Handlers and receivers may print.
        with stop_on_signal() as stopping, redirect_stdout(printed):
            results = self.poll(chosen, stopping) if "poll" in steps else []
            outcomes = self.hand_on(steps, stopping)
            # Old mail gets one step of tidying, so that a large import delays no later run.
            index = index_all_mail if flags["only"] else index_new_mail
            if "index" in steps:
                with self.progress("Indexing"):
                    while not stopping() and index():
                        pass
            if "tidy" in steps and not stopping():
                with self.progress("Tidying"):
                    run_housekeeping()
        report = count_up(results, outcomes, chosen)
        report["mailboxes"] = self.describe_mailboxes(results, chosen)
        if self.wants_json:
            self.report(report)
        else:
            self.print_report(report)
            if dismissed := outcomes[State.DISMISSED]:
                self.say(f"Dismissed: {dismissed:,}. See list_deliveries --state dismissed.")

    def poll(self, chosen: MailboxQuerySet, stopping: Callable[[], bool]) -> list[Result]:
        run = SweepRun(lambda started_at: chosen.due())
        with self.progress("Polling", run.claimer.unclaimed.count) as show:
            run.run(
                stopping=stopping, on_round=lambda: show(len(run.results), f"{run.stored:,} stored")
            )
        return run.results

    def hand_on(self, steps: list[str], stopping: Callable[[], bool]) -> Counter[str]:
        outcomes = self.deliver(stopping) if "deliver" in steps else Counter()
        if "send" in steps:
            couriers = Couriers(LANE_KINDS, stopping=stopping)
            with self.progress("Sending"):
                couriers.run()
            takes_sent_mail = any(each.outgoing for each in get_settings().HANDLERS.values())
            if couriers.done and takes_sent_mail and "deliver" in steps:
                outcomes += self.deliver(stopping)
        return outcomes

    def deliver(self, stopping: Callable[[], bool]) -> Counter[str]:
        with self.progress("Delivering", lambda: Delivery.objects.due().count()) as show:
            # Not those that fall due meanwhile, or short waits would keep it going for ever.
            return deliver_due(stopping=stopping, due_by=database_now(), on_progress=show)

    def describe_mailboxes(
        self, results: list[Result], chosen: MailboxQuerySet
    ) -> list[dict[str, Any]]:
        """Those that were polled or are not healthy, the worst first."""
        by_mailbox = {result.mailbox_id: result for result in results}
        rows = []
        by_address = chosen.with_health().select_related("workspace").order_by("address")
        for mailbox in by_address.iterator():
            result, row = by_mailbox.get(mailbox.pk), describe(mailbox)
            if result is None and mailbox.lease_token and row["state"] != "paused":
                row["summary"] = "Another worker is polling it, or was until a few minutes ago."
            elif result and result.more_to_fetch:
                row["summary"] += " There is more to fetch."
            elif result is None and row["state"] == "healthy":
                continue
            elif result and _needs_a_word_on_history(mailbox, result):
                row["summary"] += f" {mailbox.health.history_summary}"
            rows.append(
                row | {"polled": bool(result), "new_messages": result.stored if result else 0}
            )
        return sorted(rows, key=lambda row: (not row["reason"], not row["new_messages"]))

    def print_report(self, report: dict[str, Any]) -> None:
        rows = [
            (
                row["address"],
                row["new_messages"] if row["polled"] else "-",
                f"{row['summary']} {row['remedy']}",
            )
            for row in report["mailboxes"]
        ]
        if rows:
            print_table(self.stdout, ["Mailbox", "Stored", "State"], rows[:ROWS_SHOWN])
        if len(rows) > ROWS_SHOWN:
            self.stdout.write(f"…and {len(rows) - ROWS_SHOWN} more. --json lists them all.")
        self.stdout.write(
            "Polled {polled}, stored {new_messages}, failed {failed}, "
            "backing off {backing_off}.".format(**report)
        )
        self.stdout.write(DELIVERIES.format(**report["deliveries"]))
        dead = Delivery.objects.filter(state=State.DEAD).count()
        if dead > report["deliveries"]["dead"]:
            self.say(f"Dead letters in all: {dead:,}. See list_deliveries --state dead.")


def _needs_a_word_on_history(mailbox: Mailbox, result: Result) -> bool:
    may_count_history = result.stored > 0 and mailbox.history_stored > 0
    return may_count_history or mailbox.history_state == "reading" or _found_nothing_yet(mailbox)


def _found_nothing_yet(mailbox: Mailbox) -> bool:
    """Someone who has just added a full mailbox will wonder why."""
    is_left = mailbox.since and not (mailbox.history_since or mailbox.health.reason)
    return bool(is_left) and not StoredMessage.objects.filter(mailbox=mailbox).exists()


def count_up(
    results: list[Result], outcomes: Counter[str], chosen: MailboxQuerySet
) -> dict[str, Any]:
    return {
        "polled": len(results),
        "new_messages": sum(result.stored for result in results),
        "failed": len([result for result in results if result.failure]),
        "backing_off": chosen.backing_off().count(),
        "deliveries": {
            "done": outcomes[State.DONE],
            "waiting": Delivery.objects.filter(state__in=OPEN).count(),
            "dead": outcomes[State.DEAD],
        },
    }
