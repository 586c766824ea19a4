"""One poll of one mailbox. It runs on a thread of its own and leaves the database to the desk."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from mailboxes.accounts import account_of
from mailboxes.classifier import Failure, classify
from mailboxes.conf import get_settings
from mailboxes.deadline import Deadline
from mailboxes.errors import Cancelled, KnownFailure, OwnFault, ServerError, describe_safely
from mailboxes.models import Mailbox
from mailboxes.providers import open_session
from mailboxes.providers.base import Item, Mail, Missed, Page, Session
from mailboxes.reasons import FailureClass
from polling.models.place import Position
from polling.sweep import chores
from polling.sweep.desk import Desk
from polling.sweep.memory import Room, batches
from polling.sweep.store import Batch

logger = logging.getLogger(__name__)

MOST_REFUSALS = 10  # With this many in a row, it is the server and not the messages.


class Poll:
    def __init__(
        self,
        mailbox: Mailbox,
        to_do: chores.Chores,
        desk: Desk,
        store: Callable[[Mailbox, Batch], int],
        large_batches: threading.Semaphore,
    ) -> None:
        self.mailbox = mailbox
        self.deadline = Deadline(get_settings().POLL_TIMEOUT)
        self.stored = 0
        self.failure: Failure | None = None
        self.more_to_fetch = False
        self.fault = ""

        self._to_do = to_do
        self._desk = desk
        self._store = store
        self._large_batches = large_batches
        self._storing: Future[int] | None = None
        self._made_progress = False
        self._refusals = 0
        self._excused = False  # The error that ended the poll was not the mailbox's doing.

    def run(self) -> None:
        try:
            try:
                with self.deadline:
                    self._visit()
            finally:
                self._wait_for_storing()
        except Exception as error:
            self._judge(error)

    def _visit(self) -> None:
        account = account_of(self.mailbox, self.deadline, self._desk.call)
        with open_session(account, self.deadline) as session:
            session.connect()
            session.sign_in()
            self._read_folders(session)

    def _judge(self, error: Exception) -> None:
        failure = classify(error)
        if failure.reason == "unexpected":
            logger.warning("Mailbox %s raised:\n%s", self.mailbox.pk, describe_safely(error))
        if failure.reason == "enough_for_now" or (
            failure.reason == "timeout" and self._made_progress
        ):
            self.more_to_fetch = True
        elif not (self._excused and failure.failure_class):
            self.failure = failure

    def _read_folders(self, session: Session) -> None:
        missing = None
        positions = []
        for folder in self.mailbox.folders:
            try:
                positions.append(self._read_folder(session, folder))
            except (ServerError, KnownFailure) as error:
                if classify(error).reason != "folder_missing":
                    raise
                missing = error  # The other folders need not suffer for it.
        # Mail that has failed before comes last, so that it can hold up nothing else.
        if self._to_do.has_skipped_mail:
            if self._desk.call(chores.nothing_gets_through, self.mailbox):
                self.fault = "nothing_fetched"
            for position in positions:
                self._refetch(session, position)
        if missing:
            raise missing

    def _read_folder(self, session: Session, folder: str) -> Position:
        position = self._open(session, folder)
        for page in session.changes(position.state, position.since):
            position = self._take_page(session, position, page)
            self._made_progress |= page.more
        self._file_handled_mail(session, position)
        return position

    def _open(self, session: Session, folder: str) -> Position:
        saved = self._to_do.positions.get(folder) or Position(self.mailbox.pk, folder, "", None)
        epoch = session.open(folder, saved.epoch, saved.state)
        start = Position(self.mailbox.pk, folder, epoch, self.mailbox.since)
        if (saved.epoch, saved.since) == (start.epoch, start.since):
            return saved
        return replace(start, renumbered=saved.renumbered or saved.epoch not in ("", epoch))

    def _take_page(self, session: Session, position: Position, page: Page) -> Position:
        listed = {item.ref: item for item in page.items}
        known = self._desk.call(chores.known_refs, position, list(listed)) if listed else set()
        groups = list(batches([item for ref, item in listed.items() if ref not in known]))
        after = replace(position, state=page.cursor)
        for items in groups:
            self._fetch(session, items, Batch(position), after if items is groups[-1] else position)
        if not groups and after != position:
            self._commit(Batch(after))
        return after

    def _refetch(self, session: Session, position: Position) -> None:
        places = self._desk.call(chores.places_to_refetch, position)
        if not places or session.open(position.folder, position.epoch, {}) != position.epoch:
            return
        self._refusals = 0
        for place in places:
            batch = Batch(position, failed_fetches=place.failed_fetches)
            self._fetch(session, [Item(place.ref, place.size)], batch, position)
            if self._refusals == chores.A_FEW:
                return

    def _fetch(self, session: Session, items: list[Item], batch: Batch, after: Position) -> None:
        """Fetch and store these items. The cursor moves to `after` only if all are settled."""
        limit = get_settings().MAX_MESSAGE_SIZE
        batch.outcomes += [Missed(item, "too_large") for item in items if (item.size or 0) > limit]
        wanted = [item for item in items if (item.size or 0) <= limit]
        room = Room(self._large_batches, self.deadline)
        try:
            for outcome in session.fetch(wanted, room.make) if wanted else []:
                batch.outcomes.append(outcome)
                self._count(outcome)
            batch.position = after
        except Exception as error:
            self._made_progress |= room.waited  # We kept it waiting, not the server.
            self._pass_over_culprit(error, wanted, batch)
            raise
        finally:
            self._commit(batch, then=room.free)

    def _count(self, outcome: Mail | Missed) -> None:
        if isinstance(outcome, Mail):
            self._made_progress, self._refusals = True, 0
        elif outcome.reason == "unfetchable":
            self._refusals += 1
            if self._refusals == MOST_REFUSALS:
                raise KnownFailure("server_refused")

    def _pass_over_culprit(self, error: Exception, items: list[Item], batch: Batch) -> None:
        """Set aside the message that the poll broke on, so that it cannot block the rest."""
        failure = classify(error)
        out_of_time = not self.deadline.remaining
        blameless = (
            self.deadline.cancelled
            or failure.failure_class in ("", FailureClass.THROTTLED)
            or (out_of_time and self._made_progress)
        )
        settled = {outcome.item.ref for outcome in batch.outcomes}
        culprit = next((item for item in items if item.ref not in settled), None)
        if blameless or culprit is None:
            return
        if failure.reason == "too_large":
            oversize = replace(culprit, size=get_settings().MAX_MESSAGE_SIZE + 1)
            batch.outcomes.append(Missed(oversize, "too_large"))
        else:
            batch.outcomes.append(Missed(culprit, "too_slow" if out_of_time else "unfetchable"))
        self._excused = batch.failed_fetches > 0

    def _file_handled_mail(self, session: Session, position: Position) -> None:
        mailbox = self.mailbox
        if not (mailbox.mark_read or mailbox.move_to):
            return
        try:
            while refs := self._desk.call(chores.refs_to_file, position, session.files_at_once):
                session.file_away(refs, mark_read=mailbox.mark_read, move_to=mailbox.move_to)
                self._desk.call(chores.record_filed, mailbox, position, refs)
                self._made_progress = True
        except ServerError as error:
            if classify(error).failure_class in (FailureClass.TRANSPORT, FailureClass.THROTTLED):
                raise
            self.fault = "action_refused"  # Reading works, so it is no reason to back off.

    def _commit(self, batch: Batch, then: Callable[[], None] = lambda: None) -> None:
        """Store a batch while the next is fetched. Each waits for the one before to be safe."""
        try:
            self._wait_for_storing()
        except (Cancelled, OwnFault):
            then()
            raise
        self._storing = self._desk.submit(self._store, self.mailbox, batch)
        self._storing.add_done_callback(lambda _: then())

    def _wait_for_storing(self) -> None:
        if storing := self._storing:
            self._storing = None
            self.stored += storing.result()
