"""Running polls on threads, doing their database work, and recording how each went."""

import logging
import time
from collections import Counter
from dataclasses import dataclass

from django.template.defaultfilters import pluralize

from mailboxes.failures.classifier import Failure, classify
from mailboxes.failures.errors import OwnFault
from mailboxes.failures.reasons import FailureClass
from mailboxes.models import Mailbox, Server, Wake
from mailboxes.models.clock import HEAD_START
from mailboxes.models.crowding import let_go, met_another_poll
from mailboxes.network.deadline import Deadline, start_thread
from mailboxes.network.guard import CONNECT_TIMEOUT
from mailboxes.network.tls import NO_CERTIFICATE
from mailboxes.providers import open_session
from mailboxes.providers.base import Account
from polling.models import Activity, Carryover
from polling.sweep.blame import Blame
from polling.sweep.history import go_on_soon
from polling.sweep.poll import Poll
from polling.sweep.renewal import renew_soon
from polling.sweep.resources import Shared

logger = logging.getLogger(__name__)

BUSY_PAUSE = 0.05  # Between rounds while polls keep ending, so that claims come in batches.
IDLE_PAUSE = 0.25
TIME_TO_STOP = 2


class Probe:
    """One dial, with no sign-in, to see whether a server that is down has come back."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.deadline = Deadline(2 * CONNECT_TIMEOUT)
        self.reached = False
        pins = NO_CERTIFICATE if server.is_pinned else ()
        self._account = Account(
            server.provider, server.host, server.port, server.security, pins=pins
        )

    def run(self) -> None:
        try:
            with self.deadline, open_session(self._account, self.deadline) as session:
                session.connect()
        except Exception as error:
            # Anything but an outage, such as the guard's refusal, is for the mailboxes to report.
            # A fault of ours has no class, and says nothing of the server.
            failure = classify(error)
            self.reached = bool(failure.failure_class) and not failure.is_unreachable
        else:
            self.reached = True


def claim_probes() -> list[Probe]:
    down = Server.objects.filter(next_probe_at__isnull=False)
    return [Probe(server) for server in down if server.claim_probe(early=HEAD_START)]


Job = Poll | Probe


@dataclass(frozen=True)
class Result:
    mailbox_id: int
    workspace_id: int
    stored: int
    failure: Failure | None
    more_to_fetch: bool

    @classmethod
    def of(cls, poll: Poll) -> "Result":
        mailbox, verdict = poll.mailbox, poll.verdict
        return cls(
            mailbox.pk, mailbox.workspace_id, poll.stored, verdict.failure, verdict.more_to_fetch
        )


class Pool:
    """The thread that makes one is the database thread of all its polls."""

    def __init__(self, sweep_id: int | None) -> None:
        self.shared = Shared(sweep_id)
        self.running: set[Job] = set()
        self._ended: list[Job] = []
        self._is_hurried = False

    @property
    def mailboxes(self) -> list[Mailbox]:
        return [job.mailbox for job in self.running if isinstance(job, Poll)]

    def start(self, job: Job) -> None:
        def work() -> None:
            try:
                job.run()
            finally:
                self.shared.database.submit(self._ended.append, job)

        self.running.add(job)
        try:
            start_thread(work)
        except OwnFault as no_thread:
            if isinstance(job, Poll):
                job.take_verdict(no_thread)
            self._ended.append(job)

    def hurry(self) -> None:
        """Any thread may call this, to end the current round."""
        self.shared.database.submit(setattr, self, "_is_hurried", True)

    def serve(self) -> list[Job]:
        """Do the polls' database work for one round. Gives those that have ended, to `record`."""
        started, stored = time.monotonic(), self.shared.stored
        while not self._is_hurried:
            has_news = self._ended or self.shared.stored > stored
            left = started + (BUSY_PAUSE if has_news else IDLE_PAUSE) - time.monotonic()
            if left <= 0 or (self._ended and len(self._ended) == len(self.running)):
                break
            self.shared.database.serve(timeout=left)
        ended, self._is_hurried = self._ended.copy(), False
        self._ended.clear()
        self.running.difference_update(ended)
        return ended

    def cancel(self) -> list[Job]:
        """Stop what still runs, and give it a moment, so that its leases can be handed back."""
        ended = []
        try:
            for job in self.running:
                job.deadline.cancel()
            give_up_at = time.monotonic() + TIME_TO_STOP
            while self.running and time.monotonic() < give_up_at:
                ended += self.serve()
        finally:
            self.shared.database.close()
        return ended


def record(ended: list[Job]) -> list[Result]:
    polls = [job for job in ended if isinstance(job, Poll)]
    record_polls(polls)
    for job in ended:
        if isinstance(job, Probe) and job.reached:
            job.server.record_reached()
    return [Result.of(poll) for poll in polls if not poll.verdict.was_aborted]


def log_stored(results: list[Result]) -> None:
    for result in results:
        if count := result.stored:
            logger.info(
                "Mailbox %s stored %s message%s", result.mailbox_id, count, pluralize(count)
            )


def record_activity(results: list[Result]) -> None:
    polls = Counter(result.workspace_id for result in results)
    failures = Counter(result.workspace_id for result in results if result.failure)
    messages: Counter[int] = Counter()
    for result in results:
        messages[result.workspace_id] += result.stored
    if results:
        Activity.add({key: (polls[key], failures[key], messages[key]) for key in polls})


# Writing down how polls went, for their mailboxes and for their servers.


def record_polls(polls: list[Poll]) -> None:
    """Most polls are plain successes. One write for all of those keeps a sweep quick."""
    plain = [p.mailbox for p in polls if _is_plain_success(p) and not p.is_only_for_news]
    recorded = set(plain) - set(Mailbox.record_routine_successes(plain)) if plain else set()
    for poll in polls:
        if poll.mailbox not in recorded:
            _record_on_mailbox(poll)
    _record_on_servers(polls)
    if found_news := [p.mailbox for p in polls if p.is_woken and p.was_of_use]:
        Wake.objects.filter(mailbox__in=found_news).record_mail()
    for poll in polls:
        if (older := poll.unfinished_history) and not poll.verdict.failure:
            go_on_soon(poll.mailbox, is_out_of_quota=older.is_out_of_quota)
    renew_soon([p.mailbox for p in polls if p.stored and not (p.is_woken or p.saved.renewal)])
    _settle_carryovers(polls)


def _settle_carryovers(polls: list[Poll]) -> None:
    """A poll that has ended did not kill its worker. One that went all round leaves nothing."""
    made_good, cleared = [], []
    for poll in polls:
        if carryover := poll.saved.carryover:
            if _went_all_round(poll):
                made_good.append(carryover.pk)
            elif carryover.lost_polls:
                cleared.append(carryover.pk)
    if made_good:
        Carryover.objects.filter(pk__in=made_good).delete()
    if cleared:
        Carryover.objects.filter(pk__in=cleared).update(lost_polls=0)


def _is_plain_success(poll: Poll) -> bool:
    return not (poll.verdict.failure or poll.verdict.more_to_fetch or poll.fault)


def _went_all_round(poll: Poll) -> bool:
    return not (poll.verdict.failure or poll.verdict.more_to_fetch or poll.is_only_for_news)


def _record_on_mailbox(poll: Poll) -> None:
    mailbox, refusal = poll.mailbox, poll.refusal
    if refusal and (let_go(mailbox, refusal) or met_another_poll(mailbox, refusal)):
        poll.excuse()
    verdict = poll.verdict
    if poll.is_only_for_news and _is_plain_success(poll):
        mailbox.release()
    elif verdict.failure is None:
        mailbox.record_success(more_to_fetch=verdict.more_to_fetch, fault=poll.fault)
    elif verdict.was_aborted:
        mailbox.release()
    elif verdict.blame is Blame.US:
        mailbox.record_fault(verdict.failure.reason)
    else:
        mailbox.record_failure(verdict.failure, stored_mail=poll.stored > 0)


def _record_on_servers(polls: list[Poll]) -> None:
    known_up = set()
    for poll in polls:
        server, failure = poll.mailbox.server, poll.verdict.failure
        if failure and poll.verdict.blame is Blame.SERVER:
            server.record_unreachable(failure.reason)
            known_up.discard(server)
        elif _shows_it_is_up(poll) and server not in known_up:
            server.record_reached(dialled_at=poll.mailbox.claimed_at)
            known_up.add(server)


def _shows_it_is_up(poll: Poll) -> bool:
    """A poll that broke off may have connected just before an outage began, and proves nothing.

    If the server was already failing when the poll was claimed, though, connecting is news.
    """
    failure = poll.verdict.failure
    broke_off = failure and failure.failure_class in (FailureClass.TRANSPORT, "")
    return poll.connected and (not broke_off or poll.mailbox.server.failures > 0)
