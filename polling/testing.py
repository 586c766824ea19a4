"""For the tests of your own handlers."""

import hashlib

from django.utils import timezone

from mailboxes.models import Mailbox
from polling.message import Message

__all__ = ["make_message"]


def make_message(raw: bytes | str, *, mailbox: Mailbox | None = None, attempt: int = 1) -> Message:
    """A message as a handler receives it. It needs no database; the same bytes get the same id."""
    raw = raw.encode() if isinstance(raw, str) else raw
    mailbox_id, workspace_id = (mailbox.pk, mailbox.workspace_id) if mailbox else (0, 0)
    return Message(
        id=hashlib.sha256(f"{mailbox_id}\0".encode() + raw).hexdigest(),
        mailbox_id=mailbox_id,
        workspace_id=workspace_id,
        raw=raw,
        received_at=timezone.now(),
        attempt=attempt,
    )
