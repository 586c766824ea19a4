"""Choosing and leasing the mailboxes to poll next.

The longest-waiting go first, within three limits: each server's cap across all workers, a share
of the threads for those likely to stall, and a turn for workspaces that a large one would bury.
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import zip_longest
from typing import NamedTuple

from django.db import transaction
from django.db.models import (
    Count,
    F,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    prefetch_related_objects,
)

from mailboxes.conf import get_settings
from mailboxes.failures.classifier import Failure
from mailboxes.models import Mailbox, Server, Workspace
from mailboxes.models.backoff import LEASED
from mailboxes.models.clock import Now, database_now
from mailboxes.models.push import is_kept
from polling.models import Carryover
from polling.workers import timing
from polling.workers.capacity import spare_descriptors
from polling.workers.timing import Every

THREADS = 200  # They mostly wait, and the servers' caps usually bind first.
DESCRIPTORS_PER_POLL = 4  # Two for the server's connection, and two for fetching a token.
THREADS_FOR_STALLERS = 25  # Half of a server's usual cap, so that they cannot fill that either.
SURVEYED = 100
SURVEY_PAUSE = 1.0  # A survey reads every workspace or every server, so not too often.

LIKELY_TO_STALL = Q(poll_failure_reason="timeout") | Q(server__failures__gt=0)

LOSSES_TO_POLL_ALONE = 2


class Candidate(NamedTuple):
    pk: int
    workspace: int
    server: int
    poll_failure_reason: str


class Claimer:
    def __init__(
        self, wanted: QuerySet[Mailbox], started_at: datetime, lease: timedelta | None = None
    ) -> None:
        """A caller that names a `lease` renews it for as long as a poll runs."""
        record_lost_polls()
        self._lease_length = lease or timing.poll_lease()
        # The sweep lowers this when it runs short of something.
        self.threads = min(THREADS, spare_descriptors() // DESCRIPTORS_PER_POLL or 1)
        self.took_all = False  # The last `take_first` left none behind.
        self._suspects = suspects()
        not_yet_polled = ~Q(claimed_at__gte=started_at) | Q(poll_requested=True)
        self.unclaimed = wanted.filter(not_yet_polled, lease_expires_at=None)
        self._ordinary = self.unclaimed.exclude(pk__in=self._suspects)
        self._surveys: dict[type, Every] = defaultdict(lambda: Every(SURVEY_PAUSE, at_once=True))
        self._with_work: dict[type, set[int]] = {}

    def take(self, running: Collection[Mailbox]) -> list[Mailbox]:
        self._busy = list(running)
        if not self._has_room():
            return []
        head = self._head(self._ordinary)
        if self._suspects and not (head or running):
            self._lease(self._head(self.unclaimed)[:1])
            return self._busy
        is_crowded = 0 < len(head) == self.threads - len(running)
        # A workspace with no poll running gets every other turn, however far back it stands.
        served = {mailbox.workspace_id for mailbox in running}
        firsts = _first_of_each_workspace(head)
        if is_crowded:
            firsts = self._firsts_behind_the_head(but=served | firsts.keys()) | firsts
        turns = zip_longest((row for row in firsts.values() if row.workspace not in served), head)
        candidates = list(dict.fromkeys(row for pair in turns for row in pair if row))
        if self._lease(candidates[: len(head)]) < len(head) and is_crowded:
            while self._lease(self._head_on_other_servers()):
                pass
        return self._busy[len(running) :]

    def take_first(self, among: QuerySet[Mailbox], running: Collection[Mailbox]) -> list[Mailbox]:
        """Take these, within the same limits, whether or not this sweep wants them."""
        self._busy, self.took_all = list(running), False
        if self._has_room():
            among = among.filter(lease_expires_at=None)
            among = among.exclude(pk__in=self._suspects) if self._suspects else among
            head = self._head(among)
            is_crowded = len(head) == self.threads - len(running)
            if self._lease(head, among) == len(head):
                self.took_all = not is_crowded
            elif is_crowded:
                self._lease(self._head(among.exclude(server__in=_full_servers())), among)
        return self._busy[len(running) :]

    def _has_room(self) -> bool:
        is_alone = any(mailbox.pk in self._suspects for mailbox in self._busy)
        return len(self._busy) < self.threads and not is_alone

    def _firsts_behind_the_head(self, but: set[int]) -> dict[int, Candidate]:
        if not (buried := self._survey(Workspace, but=set()) - but):
            return {}
        keys = Workspace.objects.filter(pk__in=buried).values(first=self._first(Workspace, "pk"))
        return _first_of_each_workspace(self._head(Mailbox.objects.filter(pk__in=keys)))

    def _head_on_other_servers(self) -> list[Candidate]:
        full = _full_servers()
        others = self._survey(Server, but=full) - full
        return self._head(self._unblocked().filter(server__in=others)) if others else []

    def _survey(self, group: type[Workspace | Server], but: set[int]) -> set[int]:
        """The workspaces or servers whose mail has waited longest, by one index probe each."""
        if self._surveys[group].has_passed():
            rows = group._default_manager.exclude(pk__in=but)
            waiting = rows.annotate(due_at=self._first(group, "next_poll_at")).exclude(due_at=None)
            keys = waiting.order_by("due_at").values_list("pk", flat=True)
            self._with_work[group] = set(keys[:SURVEYED])
        return self._with_work[group]

    def _first(self, group: type[Workspace | Server], column: str) -> Subquery:
        theirs = self._unblocked().filter(**{str(group._meta.model_name): OuterRef("pk")})
        return Subquery(theirs.order_by("next_poll_at").values(column)[:1])

    def _unblocked(self) -> QuerySet[Mailbox]:
        if self._room_for_stallers():
            return self._ordinary
        return self._ordinary.exclude(LIKELY_TO_STALL)

    def _head(self, among: QuerySet[Mailbox]) -> list[Candidate]:
        rows = among.order_by("next_poll_at").values_list(*Candidate._fields)
        return [Candidate(*row) for row in rows[: max(self.threads - len(self._busy), 0)]]

    def _room_for_stallers(self) -> int:
        stallers = [m for m in self._busy if _may_stall(m.poll_failure_reason, m.server)]
        return max(THREADS_FOR_STALLERS - len(stallers), 0)

    def _lease(self, candidates: list[Candidate], among: QuerySet[Mailbox] | None = None) -> int:
        if not candidates:
            return 0
        with transaction.atomic():
            # Holding a server's row makes its count of leases exact. No claim waits for a lock.
            lockable = Server.objects.select_for_update(skip_locked=True, no_key=True)
            servers = lockable.in_bulk({candidate.server for candidate in candidates})
            if not (chosen := self._within_limits(candidates, servers)):
                return 0
            among = self.unclaimed if among is None else among
            still_free = among.filter(pk__in=chosen, server__in=servers)
            mailboxes = list(still_free.select_for_update(skip_locked=True, no_key=True))
            token, now = uuid.uuid4(), database_now()
            Mailbox.objects.filter(pk__in=[mailbox.pk for mailbox in mailboxes]).update(
                lease_token=token,
                lease_expires_at=now + self._lease_length,
                claimed_at=now,
                poll_requested=False,
            )
        if any(handler.workspaces for handler in get_settings().HANDLERS.values()):
            prefetch_related_objects(mailboxes, "workspace")
        for mailbox in mailboxes:
            mailbox.lease_token, mailbox.claimed_at = token, now
            mailbox.server = servers[mailbox.server_id]
        self._busy += mailboxes
        return len(mailboxes)

    def _within_limits(self, candidates: list[Candidate], servers: dict[int, Server]) -> list[int]:
        leased = Mailbox.objects.filter(LEASED).values_list("server", flat=True)
        polls = Counter(leased)
        room_for_stallers = self._room_for_stallers()
        idle = _idle_connections([server for server in servers.values() if server.is_capped])
        chosen = []
        for key, _, server_id, last_reason in candidates:
            server = servers.get(server_id)
            if server is None or polls[server_id] >= server.max_polls:
                continue
            must_dial = key not in idle[server_id]
            if must_dial and polls[server_id] + len(idle[server_id]) >= server.max_polls:
                continue
            if _may_stall(last_reason, server):
                if not room_for_stallers:
                    continue
                room_for_stallers -= 1
            polls[server_id] += 1
            idle[server_id].discard(key)
            chosen.append(key)
        return chosen


def _first_of_each_workspace(candidates: list[Candidate]) -> dict[int, Candidate]:
    firsts: dict[int, Candidate] = {}
    for candidate in candidates:
        firsts.setdefault(candidate.workspace, candidate)
    return firsts


def _may_stall(last_reason: str, server: Server) -> bool:
    return last_reason == "timeout" or server.failures > 0


def _full_servers() -> set[int]:
    polls = Mailbox.objects.filter(LEASED).values("server").annotate(count=Count("pk"))
    return set(polls.filter(count__gte=F("server__max_polls")).values_list("server", flat=True))


def _idle_connections(servers: list[Server]) -> dict[int, set[int]]:
    """By server, the mailboxes whose kept connection no poll is using."""
    idle = defaultdict(set)
    if servers:
        kept = Mailbox.objects.filter(is_kept(), server__in=servers).exclude(LEASED)
        for server_id, key in kept.values_list("server", "pk"):
            idle[server_id].add(key)
    return idle


# Finding the mailbox whose poll kills its worker, without blaming those that were polled with it. A
# lease that ran out is a poll whose worker died. That happens to many mailboxes at once, and at any
# restart. So a mailbox that loses two in a row is polled alone, and only a loss then is its
# failure.


def record_lost_polls() -> None:
    for mailbox in Mailbox.objects.filter(lease_expires_at__lte=Now()):
        with transaction.atomic():
            if not mailbox.take_over_lost_lease():
                continue
            carryover, _ = Carryover.objects.get_or_create(mailbox=mailbox)
            if carryover.lost_polls >= LOSSES_TO_POLL_ALONE:
                mailbox.record_failure(Failure("killed_worker"))
            else:
                mailbox.release()
            carryover.lost_polls += 1
            carryover.save(update_fields=["lost_polls"])


def suspects() -> set[int]:
    """The mailboxes that must be polled alone."""
    return set(suspect_keys())


def suspect_keys() -> QuerySet[Carryover, int]:
    lost = Carryover.objects.filter(lost_polls__gte=LOSSES_TO_POLL_ALONE)
    return lost.values_list("mailbox", flat=True)
