"""For the tests of code that uses mailboxes."""

import uuid
from typing import Any

from mailboxes.models import Mailbox

__all__ = ["make_mailbox"]


def make_mailbox(address: str | None = None, **options: Any) -> Mailbox:
    """A saved mailbox, on a host that does not exist. It takes `objects.add`'s options."""
    address = address or f"inbox-{uuid.uuid4().hex[:8]}@example.com"
    defaults = {"host": "mail.invalid", "password": "not-a-real-password"}
    return Mailbox.objects.add(address, **defaults | options)
