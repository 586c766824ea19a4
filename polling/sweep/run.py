"""One sweep: claim mailboxes, poll them on threads, and record how each went."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from django.db.models import QuerySet

from mailboxes.classifier import Failure
from mailboxes.clock import Now, database_now
from mailboxes.models import Mailbox
from polling.models import Sweep
from polling.sweep.chores import load_chores
from polling.sweep.claims import Claims
from polling.sweep.desk import Desk
from polling.sweep.memory import LARGE_BATCHES_AT_ONCE
from polling.sweep.poll import Poll
from polling.sweep.probe import Probe, claim_probes
from polling.sweep.store import Batch, store_batch

BUSY_PAUSE = 0.05  # Between claims while polls keep ending, so that claims come in batches.
IDLE_PAUSE = 0.5
TIME_TO_STOP = 2


@dataclass(frozen=True)
class Result:
    mailbox_id: int
    stored: int
    failure: Failure | None
    more_to_fetch: bool


class SweepRun:
    def __init__(self, wanted: Callable[[datetime], QuerySet[Mailbox]]) -> None:
        """`wanted` takes the sweep's starting time and says which mailboxes to poll."""
        self.sweep = Sweep.objects.create(started_at=database_now())
        self.claims = Claims(wanted(self.sweep.started_at), self.sweep.started_at)
        self.results: list[Result] = []
        self.is_claiming = True
        self._desk = Desk()
        self._large_batches = threading.Semaphore(LARGE_BATCHES_AT_ONCE)
        self._running: set[Poll | Probe] = set()
        self._claimed_at = -math.inf
        self._pause = 0.0

    def run(
        self,
        *,
        window: float = math.inf,
        stopping: Callable[[], bool] = lambda: False,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        """Claim for at most `window` seconds, and return when every poll has ended."""
        closes_at = time.monotonic() + window
        try:
            for probe in claim_probes():
                self._start(probe, partial(self._record_probe, probe))
            while not stopping():
                self.is_claiming = time.monotonic() < closes_at
                if self.is_claiming:
                    self._claim()
                if not self._running and not (self.is_claiming and self.claims.unclaimed.exists()):
                    break
                self._desk.serve(timeout=BUSY_PAUSE)
                on_step()
        finally:
            self._wind_down()
        self.save_counters(finished_at=Now())

    def save_counters(self, **also: object) -> None:
        failed = sum(result.failure is not None for result in self.results)
        counters = {"polled": len(self.results), "failed": failed, "stored": self.sweep.stored}
        Sweep.objects.filter(pk=self.sweep.pk).update(**counters, **also)

    def _claim(self) -> None:
        if time.monotonic() < self._claimed_at + self._pause:
            return
        mailboxes = self.claims.take(
            [job.mailbox for job in self._running if isinstance(job, Poll)]
        )
        self._claimed_at, self._pause = time.monotonic(), IDLE_PAUSE
        chores = load_chores(mailboxes) if mailboxes else {}
        for mailbox in mailboxes:
            poll = Poll(mailbox, chores[mailbox.pk], self._desk, self._store, self._large_batches)
            self._start(poll, partial(self._record_poll, poll))

    def _start(self, job: Poll | Probe, record: Callable[[], None]) -> None:
        def finish() -> None:
            self._running.remove(job)
            self._pause = BUSY_PAUSE
            record()

        def work() -> None:
            try:
                job.run()
            finally:
                self._desk.submit(finish)

        self._running.add(job)
        threading.Thread(target=work, daemon=True).start()

    def _store(self, mailbox: Mailbox, batch: Batch) -> int:
        stored = store_batch(mailbox, batch, self.sweep.pk)
        self.sweep.stored += stored
        return stored

    def _record_poll(self, poll: Poll) -> None:
        mailbox, failure = poll.mailbox, poll.failure
        if failure and failure.reason == "aborted":
            mailbox.release()
            return
        self.results.append(Result(mailbox.pk, poll.stored, failure, poll.more_to_fetch))
        if failure is None:
            mailbox.record_success(more_to_fetch=poll.more_to_fetch, fault=poll.fault)
        elif failure.failure_class:
            mailbox.record_failure(failure, stored_mail=poll.stored > 0)
        else:
            mailbox.record_fault(failure.reason)

        if failure is None or failure.server_reached:
            mailbox.server.record_reached(dialled_at=mailbox.claimed_at)
        elif failure.server_reached is False:
            mailbox.server.record_unreachable(failure.reason)

    def _record_probe(self, probe: Probe) -> None:
        if probe.reached:
            probe.server.record_reached()

    def _wind_down(self) -> None:
        """Cancel what still runs, and give it a moment to hand back its leases."""
        try:
            for job in self._running:
                job.deadline.cancel()
            give_up_at = time.monotonic() + TIME_TO_STOP
            while self._running and time.monotonic() < give_up_at:
                self._desk.serve(timeout=BUSY_PAUSE)
        finally:
            self._desk.close()
