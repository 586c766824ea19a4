"""One poll's following of the server: what people have done with the mail that we have stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from mailboxes.conf import get_settings
from mailboxes.failures.classifier import classify
from mailboxes.failures.errors import KnownFailure, ServerError
from mailboxes.failures.reasons import FailureClass
from mailboxes.models import Mailbox
from mailboxes.models.clock import Now, database_now
from mailboxes.providers.base import Session
from mailboxes.providers.following import AT_ONCE, Known, News
from polling.archive import states
from polling.archive.folder_list import save_folders
from polling.models import Location
from polling.models.location import IS_THERE, UNTRACED, FolderProgress
from polling.models.marks import clean_name
from polling.sweep.resources import OwnWaits

RECORDED_AT_ONCE = 1000  # Other polls' new mail waits for the database meanwhile.
TRACED_PER_POLL = 1000
RELIST_WHEN_BUSY, RELIST_WHEN_QUIET = timedelta(minutes=5), timedelta(hours=6)

_KNOWN = ("folder", "ref", "message__received_at", "size", "message__message_id")


class Following:
    """A folder's `following` holds:

    epoch   the one in which the rest holds
    cursor  the provider's own
    rescan  during one: the time and key of the last location that was looked at, or nothing yet
    """

    def __init__(
        self, mailbox: Mailbox, session: Session, waits: OwnWaits, *, is_woken: bool
    ) -> None:
        self.updated = 0  # How many messages have changed.
        self.fault = ""
        self._mailbox, self._session, self._in_database = mailbox, session, waits.in_database
        self._is_woken, self._has_news = is_woken, False
        self._now = mailbox.claimed_at or self._in_database(database_now)

    def follow(self, progress: FolderProgress, just_stored: int) -> FolderProgress:
        """Call it once the open folder's new mail is stored. A quiet folder takes no query."""
        with self._noting_a_refusal():
            is_same = progress.following.get("epoch") == progress.epoch
            saved = progress.following if is_same else {}
            news = self._session.follower.news(
                saved.get("cursor", {}), lambda: self._in_database(_refs, progress)
            )
            self._record(progress, news)
            following = saved | {"epoch": progress.epoch, "cursor": news.cursor}
            if not (progress.following or just_stored or self._in_database(_has_mail, progress)):
                # As with most new mailboxes, there is nothing to look at again.
                return self._save(progress, following, rescanned_at=self._now)
            if not is_same:
                self._write(_void_earlier_epochs, progress)
            may_know_all = just_stored and news.covers_this_visit and not progress.following
            if may_know_all and self._in_database(_has_marks_of_just, just_stored, progress):
                news.rescan_after = None
            if self._is_time_to_rescan(progress, news.rescan_after, "rescan" in saved):
                following["rescan"] = []
            self._has_news |= news.cursor != saved.get("cursor")
            progress = self._save(progress, following)
            is_urgent = news.rescan_after == AT_ONCE
            if "rescan" in following and self._has_room and (is_urgent or not self._is_woken):
                progress = self._rescan(progress)
        return progress

    def finish(self, read: list[FolderProgress]) -> None:
        """Call it once all folders are read, since mail that left one may have come to another."""
        if not read:
            return
        listed_at = max(filter(None, (each.listed_at for each in read)), default=None)
        relist_after = RELIST_WHEN_BUSY if self._has_news else RELIST_WHEN_QUIET
        if self._has_room and (not listed_at or self._now - listed_at >= relist_after):
            with self._noting_a_refusal():
                self._list_folders()
        if self._has_news or any(each.is_unsettled for each in read):
            with self._noting_a_refusal():
                self._trace()
            more = True
            while more:
                updated, more = self._write(states.settle, self._mailbox)
                self.updated += updated
                more = more and bool(self._session.deadline.remaining)

    def _record(self, progress: FolderProgress, news: News) -> None:
        refs = list({*news.marks, *news.labelled, *news.gone, *news.astray})
        for start in range(0, len(refs), RECORDED_AT_ONCE):
            some = refs[start : start + RECORDED_AT_ONCE]
            self._has_news |= self._write(states.record, progress, news, some)

    def _is_time_to_rescan(
        self, progress: FolderProgress, after: timedelta | None, is_under_way: bool
    ) -> bool:
        if after is None or after == AT_ONCE:
            return after == AT_ONCE
        last = progress.rescanned_at
        return not is_under_way and (not last or self._now - last >= after)

    def _rescan(self, progress: FolderProgress) -> FolderProgress:
        """One step of a walk over the stored mail, the newest first."""
        follower, following = self._session.follower, dict(progress.following)
        most, news = follower.rescans_at_once, News()
        window = self._in_database(
            _next_to_rescan, progress, following.pop("rescan"), most, follower.keeps_refs
        )
        found = follower.look_at(list(window.values())) if window else {}
        for ref, marks in found.items():
            news.saw(ref, marks)
        self._record(progress, news)
        if len(found) == len(window) < most:
            return self._save(progress, following, rescanned_at=self._now)
        key, last = list(window.items())[len(found) - 1]
        return self._save(progress, following | {"rescan": [last.received_at.isoformat(), key]})

    def _trace(self) -> None:
        follower = self._session.follower
        if self._has_room and (lost := self._write(_to_trace, self._mailbox, follower.keeps_refs)):
            places = follower.trace(list(lost.values()))
            found = {key: places[known] for key, known in lost.items() if known in places}
            self._write(states.record_places, found)

    def _list_folders(self) -> None:
        listed, name_of = self._session.list_folders(), self._session.follower.name_of
        read = {clean_name(name_of(name)): name for name in self._mailbox.folders_to_read[::-1]}
        self._write(save_folders, self._mailbox, listed, read)

    def _save(
        self, progress: FolderProgress, following: dict[str, Any], **others: Any
    ) -> FolderProgress:
        saved = replace(progress, following=following, **others)
        if saved != progress:
            self._write(progress.cursor.update, following=following, **others)
        return saved

    @property
    def _has_room(self) -> bool:
        """For work that can wait for the next poll."""
        has_time = self._session.deadline.remaining > get_settings().POLL_TIMEOUT / 2
        return has_time and self._session.has_quota_to_spare

    def _write(self, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        def under_the_lease() -> Any:
            with self._mailbox.locked_for_poll():
                return work(*arguments, **options)

        return self._in_database(under_the_lease)

    @contextmanager
    def _noting_a_refusal(self) -> Iterator[None]:
        """New mail can be read, so this is no reason to back off."""
        try:
            yield
        except ServerError as error:
            if classify(error).failure_class in (FailureClass.TRANSPORT, FailureClass.THROTTLED):
                raise
            self.fault = "not_followed"
        except KnownFailure as error:
            if classify(error).reason != "enough_for_now":
                raise


def _refs(progress: FolderProgress) -> list[str]:
    stored = progress.locations.filter(IS_THERE).exclude(message=None)
    return list((stored | progress.locations.missed()).values_list("ref", flat=True))


def _stored_in_any_epoch(progress: FolderProgress) -> QuerySet[Location]:
    in_folder = Location.objects.filter(mailbox=progress.mailbox_id, folder=progress.folder)
    return in_folder.exclude(message=None)


def _has_mail(progress: FolderProgress) -> bool:
    return _stored_in_any_epoch(progress).exists()


def _has_marks_of_just(count: int, progress: FolderProgress) -> bool:
    """Whether the folder has only so many messages, and each came with its marks."""
    stored = progress.locations.exclude(message=None)
    return stored.count() == count and not stored.filter(is_read=None).exists()


def _void_earlier_epochs(progress: FolderProgress) -> None:
    """What was not found again under a new number has to be traced."""
    void = _stored_in_any_epoch(progress).filter(IS_THERE).exclude(epoch=progress.epoch)
    first = void.filter(is_read=None).update(left_at=Now(), unsettled=Location.Unsettled.FIRST_LOOK)
    if void.update(left_at=Now(), unsettled=Location.Unsettled.CHANGED) or first:
        progress.cursor.update(is_unsettled=True)


def _next_to_rescan(
    progress: FolderProgress, after: list[Any], most: int, may_come_back: bool
) -> dict[int, Known]:
    rows = progress.locations.filter(message__mailbox=progress.mailbox_id)
    rows = rows if may_come_back else rows.filter(IS_THERE)
    if after:
        moment, key = datetime.fromisoformat(after[0]), after[1]
        rows = rows.filter(message__received_at__lte=moment)
        rows = rows.filter(Q(message__received_at__lt=moment) | Q(pk__lt=key))
    return _known(rows.order_by("-message__received_at", "-pk")[:most])


def _to_trace(mailbox: Mailbox, keeps_refs: bool) -> dict[int, Known]:
    """A person's changes come before what an earlier release left."""
    lost = Location.objects.filter(UNTRACED, mailbox=mailbox, unsettled__isnull=False)
    if not keeps_refs:  # Then a search is dear, and a copy in a folder that we read is enough.
        read = Location.objects.filter(IS_THERE, folder__in=mailbox.folders_to_read)
        lost.filter(Exists(read.filter(message=OuterRef("message")))).update(went_to="")
    return _known(lost.order_by("unsettled", "-pk")[:TRACED_PER_POLL])


def _known(rows: QuerySet[Location]) -> dict[int, Known]:
    return {key: Known(*facts) for key, *facts in rows.values_list("pk", *_KNOWN)}
