from argparse import ArgumentParser
from typing import Any

from mailboxes.management.base import ReportingCommand
from mailboxes.management.lookup import add_workspace_argument, select_mailboxes
from mailboxes.models import Heartbeat
from mailboxes.models.health import STATE_LABELS
from polling.management.tables import DELIVERIES, describe, print_table
from polling.models import Delivery

WORST_FIRST = ["needs_a_person", "backing_off", "paused", "healthy"]


class Command(ReportingCommand):
    help = "Show each mailbox's health, the worst first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_workspace_argument(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        chosen = select_mailboxes(None, flags["workspace"])
        workers = Heartbeat.read()
        rows = [describe(mailbox) for mailbox in chosen.with_health().select_related("workspace")]
        rows.sort(key=lambda row: (WORST_FIRST.index(row["state"]), row["address"]))
        report: dict[str, Any] = {
            "sweeps_are_running": workers.are_running,
            "last_sweep_at": workers.last_sweep_at,
            "deliveries": Delivery.objects.filter(mailbox__in=chosen).tally(),
            "mailboxes": rows,
        }
        if self.wants_json:
            self.report(report)
            return
        if not rows:
            self.stdout.write("There are no mailboxes. Add one with add_mailbox.")
            return
        cells = [
            (
                r["address"],
                r["workspace"],
                STATE_LABELS[r["state"]],
                " ".join(filter(None, [r["summary"], r["remedy"], _history(r)])),
            )
            for r in rows
        ]
        print_table(self.stdout, ["Mailbox", "Workspace", "Health", "State"], cells)
        self.stdout.write(DELIVERIES.format(**report["deliveries"]))
        if not report["sweeps_are_running"]:
            self.stdout.write("No sweep has run lately. Start the workers with run_cluster.")


def _history(row: dict[str, Any]) -> str:
    return "" if row["history_state"] == "off" else str(row["history_summary"])
