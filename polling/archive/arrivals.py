"""Reading a message for the archive, on the thread that brought it and at that mailbox's cost."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime

from mailboxes.models import Mailbox
from mailboxes.providers.base import ORIGINAL_ID, SENT, Item, Mail
from mailboxes.providers.folder_names import INBOX
from polling.archive.bodies import compress
from polling.archive.responses import Response, read_answer, read_bounce
from polling.mail import kinds, mime
from polling.mail.copies import content_key, is_only_for_others
from polling.mail.people import canonical, people_in
from polling.mail.threads import Ties, ties_of
from polling.models.folder import shown_as
from polling.models.message import LONGEST_COLUMN
from polling.models.outbox import digest_of_sent

# Raise it with any change to what `read_facts` gives. Stored mail is then read again.
VERSION = 3


@dataclass(slots=True)
class Facts:
    """What the rules of this version make of a message's bytes."""

    subject: str
    from_address: str
    from_name: str
    message_id: str
    kind: str
    content_key: int | None
    ties: Ties
    people: set[int]
    response: Response | None  # If it may be about mail that we sent.

    def columns(self) -> dict[str, str | int | None]:
        return {
            "subject": self.subject,
            "from_address": self.from_address,
            "from_name": self.from_name,
            "message_id": self.message_id,
            "kind": self.kind,
            "content_key": self.content_key,
            "version": VERSION,
        }


@dataclass(slots=True)
class Arrival:
    """A message that is ready to be stored with no more reading. It keeps its bytes compressed."""

    item: Item
    size: int
    received_at: datetime | None
    permanent_id: str
    provider_thread: str
    was_sent: bool
    digest: str
    folder: str
    is_outgoing: bool
    is_outgoing_by_sender: bool  # A guess, which yields to a copy that is stored as incoming.
    is_history: bool
    sent_digest: str  # What it would be stored as, if it may be our own mail outside Sent.
    facts: Facts
    compressed: bytes = field(repr=False)


def describe(
    mail: Mail,
    mailbox: Mailbox,
    *,
    folder: str = INBOX,
    is_outgoing: bool = False,
    is_history: bool = False,
) -> Arrival:
    headers, own = mime.read_headers(mail.raw), [mailbox.address, *mailbox.aliases]
    is_outgoing = is_outgoing or folder == SENT
    sent_digest, by_sender = "", False
    if is_outgoing or is_only_for_others(headers, own):
        mark = headers.first_message_id(ORIGINAL_ID)
        sent_digest = (
            digest_of_sent(mailbox.pk, mark)
            if mark
            else _digest(mail, mailbox.pk, is_outgoing=True)
        )
        if is_history and not is_outgoing:  # From can be forged, so it never keeps news back.
            by_sender = canonical(headers.from_address) in map(canonical, own)
            is_outgoing = by_sender or mail.was_sent
    digest = sent_digest if is_outgoing else _digest(mail, mailbox.pk, is_outgoing=False)
    return Arrival(
        item=mail.item,
        size=len(mail.raw),
        received_at=mail.received_at,
        permanent_id=mail.permanent_id,
        provider_thread=mail.provider_thread,
        was_sent=mail.was_sent,
        digest=digest,
        folder=shown_as(folder),
        is_outgoing=is_outgoing,
        is_outgoing_by_sender=by_sender,
        is_history=is_history,
        sent_digest="" if is_outgoing else sent_digest,
        facts=read_facts(mail.raw, headers, mailbox, digest, mail.provider_thread, is_outgoing),
        compressed=compress(mail.raw),
    )


def read_facts(
    raw: bytes,
    headers: mime.Headers,
    mailbox: Mailbox,
    digest: str,
    provider_thread: str,
    is_outgoing: bool,
) -> Facts:
    summary, kind = mime.summarize(raw, headers), kinds.kind_of(raw, headers)
    ties, response = ties_of(headers, id=digest, provider_thread=provider_thread), None
    if kind == "bounce" and not is_outgoing and (mailbox.is_set_up_to_send or mailbox.read_sent):
        response = read_bounce(raw)
        ties = response.added_to(ties)
    elif ties.others and not is_outgoing and mailbox.is_set_up_to_send:
        response = read_answer(headers)
    return Facts(
        subject=summary.subject[:LONGEST_COLUMN],
        from_address=summary.from_address[:LONGEST_COLUMN],
        from_name=headers.from_name[:LONGEST_COLUMN],
        message_id=summary.message_id[:LONGEST_COLUMN],
        kind=kind,
        content_key=content_key(raw, headers),
        ties=ties,
        people=people_in(raw, headers, kind, but=mailbox.address),
        response=response,
    )


def _digest(mail: Mail, mailbox_id: int, *, is_outgoing: bool) -> str:
    """Mail to oneself is two messages, though its bytes or its id are the same in both folders."""
    direction = " sent" if is_outgoing else ""
    digest = hashlib.sha256(f"{mailbox_id}{direction}\0{mail.permanent_id}\0".encode())
    if not mail.permanent_id:
        digest.update(mail.raw)
    return digest.hexdigest()
