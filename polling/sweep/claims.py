"""Choosing and leasing the mailboxes to poll next.

The longest-waiting go first, within three limits: each server's cap across all workers, a share
of the threads for those likely to stall, and a turn for workspaces that a large one would bury.
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Least

from mailboxes.clock import HEAD_START, TICK, Now, database_now, from_now
from mailboxes.models import Mailbox, Server, Workspace
from mailboxes.models.mailbox import ACTIVE, HELD_BY_SERVER
from polling import timing
from polling.timing import Every

THREADS = 200  # They mostly wait, and the servers' caps usually bind first.
THREADS_FOR_STALLERS = THREADS // 4
SURVEY_PAUSE = 1.0  # A survey reads every workspace or every server, so not too often.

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
        self._surveys: dict[str, Every] = defaultdict(lambda: Every(SURVEY_PAUSE, at_once=True))
        self._with_work: dict[str, set[int]] = {}
        self._rounds = 0

    def take(self, running: Collection[Mailbox]) -> list[Mailbox]:
        self._busy = list(running)
        self._rounds += 1
        if running and self._rounds % 2:
            self._lease_among(Workspace, but={mailbox.workspace_id for mailbox in running})
        head = self._head(self.unclaimed)
        if self._lease(head) < len(head):
            while self._lease_among(Server, but=_full_servers()):
                pass
        return self._busy[len(running) :]

    def _lease_among(self, group: type[Workspace | Server], but: set[int]) -> int:
        """Look past the head of the queue, to the other workspaces or servers that have work."""
        column = str(group._meta.model_name)
        wanted = self.unclaimed
        if not self._room_for_stallers():
            wanted = wanted.exclude(LIKELY_TO_STALL)
        if self._surveys[column].has_passed():
            # One index probe for each, where excluding the crowd would read all of it.
            first = wanted.filter(**{column: OuterRef("pk")}).order_by("next_poll_at")
            others = group._default_manager.exclude(pk__in=but).annotate(
                due_at=Subquery(first.values("next_poll_at")[:1])
            )
            waiting = others.filter(due_at__isnull=False).order_by("due_at")
            self._with_work[column] = set(waiting.values_list("pk", flat=True)[:THREADS])
        if not (keys := self._with_work[column] - but):
            return 0
        return self._lease(self._head(wanted.filter(**{f"{column}__in": keys})))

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


def _full_servers() -> set[int]:
    polls = Mailbox.objects.filter(LEASED).values("server").annotate(count=Count("pk"))
    return set(polls.filter(count__gte=F("server__max_polls")).values_list("server", flat=True))
