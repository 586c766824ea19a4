"""From a mailbox's row to the plain values that providers take."""

from mailboxes.encryption import decrypt
from mailboxes.models import Mailbox
from mailboxes.providers.base import Account


def account_of(mailbox: Mailbox) -> Account:
    server = mailbox.server
    return Account(
        provider=mailbox.provider,
        host=server.host,
        port=server.port,
        security=server.security,
        username=mailbox.username or mailbox.address,
        password=decrypt(mailbox.secret),
    )
