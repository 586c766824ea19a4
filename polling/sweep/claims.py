"""Choosing and leasing the mailboxes to poll next.

The longest-waiting go first, within three limits: each server's cap across all workers, a share
of the threads for those likely to stall, and a turn for workspaces that a large one would bury.
"""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, F, Q, QuerySet, Value
from django.db.models.functions import Least

from mailboxes.clock import HEAD_START, TICK, Now, database_now, from_now
from mailboxes.models import Mailbox, Server
from mailboxes.models.mailbox import ACTIVE, HELD_BY_SERVER
from polling import timing

THREADS = 200  # They mostly wait, and the servers' caps usually bind first.
THREADS_FOR_STALLERS = THREADS // 4
SEARCH_REST = 1.0  # Looking past the head of the queue may read all of it, so not too often.

LEASED = Q(lease_expires_at__gt=Now())
LIKELY_TO_STALL = Q(poll_failure_reason="timeout") | Q(server__connect_failures__gt=0)


def scheduled(started_at: datetime) -> QuerySet[Mailbox]:
    """Those whose turn comes with this tick. Intervals and rungs get a head start, hints none."""
    before_next_tick = Value(started_at + TICK - timedelta(seconds=5))
    return Mailbox.objects.filter(
        ACTIVE & ~HELD_BY_SERVER & ~Q(poll_hint_until__gt=Now()),
        next_poll_at__lte=Least(from_now(HEAD_START), before_next_tick),
    )


class Claims:
    def __init__(self, wanted: QuerySet[Mailbox], started_at: datetime) -> None:
        not_yet_polled = ~Q(claimed_at__gte=started_at) | Q(poll_requested=True)
        self.unclaimed = wanted.filter(~LEASED, not_yet_polled)
        self._resting_until: dict[str, float] = {}
        self._rounds = 0

    def take(self, running: Collection[Mailbox]) -> list[Mailbox]:
        self._busy = list(running)
        self._rounds += 1
        if running and self._rounds % 2:
            self._search(self._in_other_workspaces)
        head = self._head(self.unclaimed)
        if self._lease(head) < len(head):
            while self._search(self._on_other_servers):
                pass
        return self._busy[len(running) :]

    def _search(self, among: Callable[[], QuerySet[Mailbox]]) -> int:
        if time.monotonic() < self._resting_until.get(among.__name__, 0):
            return 0
        candidates = among() if self._room_for_stallers() else among().exclude(LIKELY_TO_STALL)
        if not (head := self._head(candidates)):
            self._resting_until[among.__name__] = time.monotonic() + SEARCH_REST
        return self._lease(head)

    def _in_other_workspaces(self) -> QuerySet[Mailbox]:
        return self.unclaimed.exclude(workspace__in={m.workspace_id for m in self._busy})

    def _on_other_servers(self) -> QuerySet[Mailbox]:
        polls = Mailbox.objects.filter(LEASED).values("server").annotate(count=Count("pk"))
        full = polls.filter(count__gte=F("server__max_polls")).values("server")
        return self.unclaimed.exclude(server__in=full)

    def _head(self, among: QuerySet[Mailbox]) -> list[tuple[int, int, str]]:
        rows = among.order_by("next_poll_at").values_list("pk", "server", "poll_failure_reason")
        return list(rows[: THREADS - len(self._busy)])

    def _room_for_stallers(self) -> int:
        stallers = sum(_may_stall(m.poll_failure_reason, m.server) for m in self._busy)
        return max(THREADS_FOR_STALLERS - stallers, 0)

    def _lease(self, candidates: list[tuple[int, int, str]]) -> int:
        if not candidates:
            return 0
        with transaction.atomic():
            # Holding a server's row makes its count of leases exact. No claim waits for a lock.
            lockable = Server.objects.select_for_update(skip_locked=True, no_key=True)
            servers = lockable.in_bulk({server for _, server, _ in candidates})
            if not (chosen := self._within_limits(candidates, servers)):
                return 0
            still_free = self.unclaimed.filter(pk__in=chosen, server__in=servers)
            mailboxes = list(still_free.select_for_update(skip_locked=True, no_key=True))
            token, now = uuid.uuid4(), database_now()
            Mailbox.objects.filter(pk__in=[mailbox.pk for mailbox in mailboxes]).update(
                lease_token=token,
                lease_expires_at=now + timing.poll_lease(),
                claimed_at=now,
                poll_requested=False,
            )
        for mailbox in mailboxes:
            mailbox.lease_token, mailbox.claimed_at = token, now
            mailbox.server = servers[mailbox.server_id]
        self._busy += mailboxes
        return len(mailboxes)

    def _within_limits(
        self, candidates: list[tuple[int, int, str]], servers: dict[int, Server]
    ) -> list[int]:
        leased = Mailbox.objects.filter(LEASED).values_list("server", flat=True)
        polls = Counter(leased)
        room_for_stallers = self._room_for_stallers()
        chosen = []
        for key, server_id, last_reason in candidates:
            server = servers.get(server_id)
            if server is None or polls[server_id] >= server.max_polls:
                continue
            if _may_stall(last_reason, server):
                if not room_for_stallers:
                    continue
                room_for_stallers -= 1
            polls[server_id] += 1
            chosen.append(key)
        return chosen


def _may_stall(last_reason: str, server: Server) -> bool:
    return last_reason == "timeout" or server.connect_failures > 0
