"""Says once that a mailbox is failing, and once that it has recovered.

This reads the rows that polls leave behind, after the fact, so nothing here can harm a poll.
"""

from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.dispatch import Signal

from mailboxes.clock import Now, from_now
from mailboxes.health import moment, remedy_for
from mailboxes.models import Mailbox, Server
from mailboxes.models.mailbox import ACTIVE, SERVER_DOWN
from mailboxes.reasons import NEEDS_A_PERSON, FailureClass
from mailboxes.signals import mailbox_failing, mailbox_recovered
from polling.models import Notice
from polling.notices import outbox

PATIENCE = timedelta(minutes=15)
NAMES_SHOWN = 3

# What `Mailbox.poll_incident` says that people have been told.
STUCK, FAILING, OUTAGE = "stuck", "failing", "outage"

_IS_STUCK = Q(poll_failure_class__in=NEEDS_A_PERSON)
_IN_OUTAGE = Q(server__unreachable_since__isnull=False, poll_fault="") & ~_IS_STUCK


def announce_incidents() -> None:
    active = Mailbox.objects.filter(ACTIVE)
    # Also if it was already failing in another way: now it will not mend by itself.
    _announce_failing(active.filter(_IS_STUCK).exclude(poll_incident=STUCK), STUCK)

    lasting = active.filter(
        poll_failing_since__lte=from_now(-PATIENCE), poll_failed_at__gt=F("poll_failing_since")
    )
    outlasted_outage = ~Q(poll_failure_class=FailureClass.TRANSPORT) | Q(
        poll_failing_since__gt=F("poll_incident_at")
    )
    untold = Q(poll_incident="") | (Q(poll_incident=OUTAGE) & outlasted_outage)
    _announce_failing(lasting.filter(untold).exclude(_IN_OUTAGE), FAILING)

    unreachable = Server.objects.filter(
        unreachable_since__lte=from_now(-PATIENCE), connect_failures__gt=1
    )
    for server in unreachable:
        affected = active.filter(_IN_OUTAGE, SERVER_DOWN | Q(poll_failures__gt=0), server=server)
        _announce_outage(server, affected.filter(poll_incident=""))

    _announce_recoveries()


def _announce_failing(mailboxes: QuerySet[Mailbox], incident: str) -> None:
    with transaction.atomic():
        for mailbox in (marked := _mark(mailboxes, incident)):
            health = mailbox.health
            line = f"{_name(mailbox)}: {health.summary} {health.remedy}"
            outbox.add(Notice.Topic.FAILING, line, mailbox)
    _signal(mailbox_failing, marked)


def _announce_outage(server: Server, mailboxes: QuerySet[Mailbox]) -> None:
    with transaction.atomic():
        marked = _mark(mailboxes, OUTAGE)
        untold = Server.objects.filter(pk=server.pk, outage_announced=False)
        if marked and untold.update(outage_announced=True):
            names = ", ".join(_name(mailbox) for mailbox in marked[:NAMES_SHOWN])
            if len(marked) > NAMES_SHOWN:
                names = f"{len(marked):,} mailboxes"
            since = moment(server.unreachable_since)
            line = f"{server} has not answered since {since}, which holds up {names}."
            outbox.add(Notice.Topic.FAILING, f"{line} {remedy_for(server)}")
    _signal(mailbox_failing, marked)


def _announce_recoveries() -> None:
    recovered = Mailbox.objects.exclude(poll_incident="").filter(
        poll_failing_since=None, last_success_at__gt=F("poll_incident_at")
    )
    with transaction.atomic():
        back = Server.objects.filter(outage_announced=True, unreachable_since=None)
        for server in back.select_for_update(skip_locked=True, no_key=True):
            back.filter(pk=server.pk).update(outage_announced=False)
            outbox.add(Notice.Topic.RECOVERED, f"{server} is answering again.")
        for mailbox in (marked := _mark(recovered, "")):
            if mailbox.poll_incident != OUTAGE:
                outbox.add(Notice.Topic.RECOVERED, f"{_name(mailbox)} is polled again.", mailbox)
    _signal(mailbox_recovered, marked)


def _mark(mailboxes: QuerySet[Mailbox], incident: str) -> list[Mailbox]:
    """Returns those that this worker marked, as they were before."""
    locked = mailboxes.select_for_update(skip_locked=True, no_key=True, of=["self"])
    if marked := list(locked.select_related("server", "workspace")):
        Mailbox.objects.filter(pk__in=[mailbox.pk for mailbox in marked]).update(
            poll_incident=incident, poll_incident_at=Now()
        )
    return marked


def _signal(signal: Signal, mailboxes: list[Mailbox]) -> None:
    for mailbox in mailboxes:
        signal.send_robust(Mailbox, mailbox=mailbox)


def _name(mailbox: Mailbox) -> str:
    slug = mailbox.workspace.slug
    return mailbox.address if slug == "default" else f"{mailbox.address} in {slug}"
