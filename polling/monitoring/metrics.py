"""Prometheus metrics. They are read from the database at each scrape, so any process has them."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from django.db.models import Count, F, Min, OuterRef, Q, QuerySet, Subquery, Sum
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from mailboxes.conf import get_settings
from mailboxes.failures.reasons import FailureClass
from mailboxes.models import Heartbeat, Mailbox, SendingHold
from mailboxes.models.backoff import LEASED
from mailboxes.models.clock import Now
from mailboxes.models.health import failure_class
from mailboxes.models.hold import HELD
from mailboxes.models.push import is_live
from polling.models import (
    Delivery,
    Endpoint,
    Event,
    HandlerHold,
    IndexJob,
    Location,
    OutboxEntry,
    TriageCheck,
    TriageModel,
    TriageUsage,
)
from polling.models.delivery import State
from polling.models.handler import HELD_OR_PAUSED, PAUSED
from polling.models.search import Step
from polling.monitoring import status, watchdog

LATEST_DELIVERIES = 500


class MailtideCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        (now, last_sweep), mailboxes = Heartbeat.read(), Mailbox.objects.all()

        def age(name: str, meaning: str, since: datetime | None) -> GaugeMetricFamily:
            seconds = max((now - since).total_seconds(), 0) if since else 0
            return GaugeMetricFamily(f"mailtide_{name}_seconds", meaning, seconds)

        yield _by("mailboxes", "health", status.count_by_health(mailboxes))
        by_class = _count(mailboxes.annotate(kind=failure_class()), "kind", FailureClass.values)
        yield _by("failing_mailboxes", "class", by_class)
        yield _by("unhealthy_mailboxes", "reason", status.count_by_reason(mailboxes))
        yield _by("alarms", "reason", watchdog.count_alarms(mailboxes))
        live = mailboxes.filter(is_live()).count()
        yield GaugeMetricFamily("mailtide_live_mailboxes", "Those that hear of mail at once", live)
        yield _arrival_to_handler()
        skipped = Location.objects.undismissed().count()
        yield GaugeMetricFamily("mailtide_skipped_messages", "Mail that is not fetched", skipped)
        yield _by("deliveries", "state", _count(Delivery.objects.all(), "state", State.values))
        unsent = ["queued", "stopped", "sending", "failed", "bounced", "unknown"]
        entries = OutboxEntry.objects.filter(state__in=unsent, is_dismissed=False)
        yield _by("outbox", "state", _count(entries, "state", unsent))
        senders = SendingHold.objects.filter(HELD).count()
        yield GaugeMetricFamily("mailtide_held_senders", "Mailboxes that cannot send", senders)
        endpoints = Endpoint.objects.filter(HELD).count()
        yield GaugeMetricFamily("mailtide_held_endpoints", "Endpoints that are held", endpoints)
        unposted = ["waiting", "failed"]
        events = Event.objects.filter(state__in=unposted)
        yield _by("events", "state", _count(events, "state", unposted))
        held = HandlerHold.objects.filter(HELD)
        yield _by("held_handlers", "handler", _count(held, "handler", get_settings().HANDLERS))
        is_held = TriageModel.objects.filter(HELD).exists()
        yield GaugeMetricFamily("mailtide_held_model", "1 while the triage model is held", is_held)
        paused = HandlerHold.objects.filter(PAUSED)
        yield _by("paused_handlers", "handler", _count(paused, "handler", get_settings().HANDLERS))
        yield from _triage_totals()

        unclaimed = Mailbox.objects.due().exclude(LEASED).aggregate(first=Min("next_poll_at"))
        yield age("poll_lag", "How overdue the most overdue poll is", unclaimed["first"])
        stalest = status.stalest(mailboxes)
        yield age(
            "stalest_mailbox",
            "The longest time without a good poll",
            stalest[2] if stalest else None,
        )
        unindexed = Count("pk", filter=~Q(step=Step.DOCUMENTS))
        waiting = IndexJob.objects.aggregate(count=unindexed, first=Min("awaited_since"))
        yield age("search_lag", "How long new mail has waited to be indexed", waiting["first"])
        yield GaugeMetricFamily(
            "mailtide_unindexed_messages", "Mail that is still to be indexed", waiting["count"]
        )
        yield age(
            "oldest_due_delivery", "How long the oldest due delivery has waited", _oldest_due_at()
        )

        yield GaugeMetricFamily(
            "mailtide_last_sweep_timestamp_seconds",
            "When the last sweep ended, or 0",
            last_sweep.timestamp() if last_sweep else 0,
        )


def _triage_totals() -> Iterator[Metric]:
    for column in ("calls", "input_tokens", "output_tokens"):
        meaning = f"Triage's {column.replace('_', ' ')}"
        used = CounterMetricFamily(
            f"mailtide_triage_{column}", meaning, labels=["model", "mailbox"]
        )
        totals = TriageUsage.objects.values_list("model", "mailbox_id").annotate(Sum(column))
        for model, mailbox_id, total in totals:
            used.add_metric([model, str(mailbox_id)], total)
        yield used
    labels = ["model", "model_said", "person_said"]
    checks = GaugeMetricFamily(
        "mailtide_triage_checks", "Verdicts that people checked", labels=labels
    )
    for *values, total in TriageCheck.objects.values_list(*labels).annotate(Sum("count")):
        checks.add_metric(values, total)
    yield checks


def _oldest_due_at() -> datetime | None:
    """It reads one delivery for each mailbox and handler, however many wait."""
    times = []
    for handler in get_settings().HANDLERS:
        held = set(
            HandlerHold.objects.filter(HELD_OR_PAUSED, handler=handler).values_list(
                "workspace", flat=True
            )
        )
        if None in held:
            continue
        own = Delivery.objects.filter(
            handler=handler,
            workspace=OuterRef("workspace"),
            mailbox=OuterRef("pk"),
            due_at__lte=Now(),
        )
        first = Subquery(own.order_by("due_at").values("due_at")[:1])
        times.append(Mailbox.objects.exclude(workspace__in=held).aggregate(at=Min(first))["at"])
    return min(filter(None, times), default=None)


def _arrival_to_handler() -> GaugeMetricFamily:
    """Of the latest deliveries that were done at their first attempt, leaving out old mail."""
    latest = Delivery.objects.order_by("-pk").values_list("pk", flat=True)[:LATEST_DELIVERIES]
    done = Delivery.objects.filter(
        pk__in=list(latest),
        attempts=1,
        done_at__isnull=False,
        death="",
        message__received_at__gte=F("mailbox__created_at"),
    )
    times = done.values_list("message__received_at", "done_at")
    waits = sorted(max((ended - arrived).total_seconds(), 0) for arrived, ended in times if ended)
    meaning = "From a message's arrival at its server to its handler's end"
    family = GaugeMetricFamily("mailtide_arrival_to_handler_seconds", meaning, labels=["quantile"])
    for quantile in (0.5, 0.99) if waits else ():
        family.add_metric([str(quantile)], waits[int(quantile * len(waits))])
    return family


def _count(rows: QuerySet[Any], column: str, values: Iterable[str]) -> dict[str, int]:
    found = dict(rows.values_list(column).annotate(Count(column)))
    return {value: found.get(value, 0) for value in values}


def _by(name: str, label: str, counts: dict[str, int]) -> GaugeMetricFamily:
    meaning = f"{name.replace('_', ' ').capitalize()} by {label}"
    family = GaugeMetricFamily(f"mailtide_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
