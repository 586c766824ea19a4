"""Which of a server's messages are one message, and which way each went."""

import hashlib

import pytest

from mailboxes.models import Mailbox
from polling import archive
from polling.models import StoredMessage
from tests.mailboxes.providers.contract import ago
from tests.support import ADDRESS, add_mailbox, mail, stored_mail, sweep

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("no_housekeeping")]

ORDER = mail("Order", Message_ID="<1@example.org>", To="help@example.test, sales@example.test")


def delivered(raw, alias):
    return (
        f"Return-Path: <{alias}@bounce.example.org>\r\nDelivered-To: {alias}@example.test\r\n"
        f"Received: by mx\r\n\tfor <{alias}@example.test>\r\nX-Spam-Score: {len(alias)}\r\n"
    ).encode() + raw


@pytest.mark.parametrize("is_later", [False, True])
def test_copies_for_two_aliases_are_one_message(service, handle, is_later):
    calls = handle()
    service.add_mailbox(mark_read=True)
    service.deliver(delivered(ORDER, "help"))
    if is_later:
        sweep()
    service.deliver(delivered(ORDER, "sales"))
    sweep()
    sweep()
    assert (len(calls), list(service.contents().values())) == (1, [True, True])


@pytest.mark.parametrize(
    "added",
    [
        b"X-Mailgun-Incoming: Yes\r\n",
        b"X-SES-RECEIPT: AEFB\r\n\tQUFB\r\nX-SES-Spam-Verdict: PASS\r\n",
        b"IronPort-SDR: 65a1\r\nDKIM-Signature: v=1; d=relay.example.org\r\n",
        b"\xef\xbb\xbf",
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_whatever_was_added_on_the_way_it_is_one_message(added, step):
    mailbox = Mailbox.objects.add(ADDRESS, provider="inbound")
    first, second = (archive.ingest(mailbox, raw) for raw in [ORDER, added + ORDER][::step])
    assert first.id == second.id


def test_the_id_is_that_of_the_first_copy_as_it_always_was(imap):
    first = delivered(ORDER, "help")
    for raw in (first, delivered(ORDER, "sales")):
        imap.deliver(ADDRESS, raw)
    mailbox = add_mailbox(imap)
    sweep()
    digest = hashlib.sha256(b"%d\0\0%b" % (mailbox.pk, first)).hexdigest()
    assert (StoredMessage.objects.get().digest, stored_mail()) == (digest, [first])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ORDER, ORDER.replace(b"Some", b"Other")),
        (ORDER, ORDER.replace(b"Order", b"Refund")),
        (ORDER + b"Received: 1\r\n", ORDER + b"Received: 2\r\n"),
        (mail("Door open"), mail("Door open")),
        (b"Date: 5 Jan 2026 09:00 Z\r\n" + ORDER, b"Date: 5 Jan 2026 09:01 Z\r\n" + ORDER),
        (b"Bcc: a@example.org\r\n" + ORDER, b"Bcc: b@example.org\r\n" + ORDER),
        (ORDER, b"Resent-From: colleague@example.test\r\n" + ORDER),
        (ORDER, ORDER.replace(b"\r\n\r\n", b"\r\nA line that is no header\r\n\r\n")),
    ],
    ids=["text", "subject", "header in the text", "no id", "date", "bcc", "resent", "stray line"],
)
def test_mails_that_only_look_alike_stay_two(imap, one, other):
    imap.deliver(ADDRESS, delivered(one, "help"))
    imap.deliver(ADDRESS, delivered(other, "sales"))
    add_mailbox(imap)
    assert sweep()["new_messages"] == 2


def test_a_copy_of_erased_mail_is_not_stored(imap):
    imap.deliver(ADDRESS, delivered(ORDER, "help"), received_at=ago(hours=1))
    mailbox = add_mailbox(imap)
    sweep()
    archive.erase("customer@example.org", workspace=mailbox.workspace)
    imap.deliver(ADDRESS, delivered(ORDER, "sales"))
    assert (sweep()["failed"], stored_mail()) == (0, [])


def test_sent_mail_that_a_person_moves_to_the_inbox_stays_outgoing(service, handle):
    sent = {"Imap": "Sent", "Gmail": "SENT", "Graph": "Sent Items"}[type(service).__name__]
    calls, ref = handle(), service.deliver(mail(From=ADDRESS, To="bo@example.org"), folder=sent)
    service.add_mailbox(read_sent=True)
    sweep()
    service.move(ref, sent)
    sweep()
    assert (calls, StoredMessage.objects.get().is_outgoing) == ([], True)
