from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.admin.models import CHANGE, LogEntry
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import connection, transaction

from mailboxes import SendError
from mailboxes.testing import capture_sent, make_mailbox
from polling import GiveUp, archive, outbox
from polling.archive.retention import forget_old_rows
from polling.models import Body, Location, Notice, OutboxEntry, Participant, StoredMessage
from polling.outbox.left_out import hand_over_without
from polling.testing import receive
from tests.factories import WorkspaceFactory
from tests.polling.outbox.conftest import bounce_of, send_due
from tests.sending_support import letter, parsed, smtp_mailbox
from tests.servers.web import Answer
from tests.support import (
    ADDRESS,
    add_mailbox,
    advance,
    command,
    database_text,
    fresh,
    mail,
    stored_mail,
    sweep,
)

pytestmark = [pytest.mark.django_db, pytest.mark.both_passes]

FAR_OFF = datetime(2999, 1, 1, tzinfo=UTC)
ADA = "ada@example.org"
HERS = [
    mail("Secret 1", "Secret", From="Ada <ADA@example.org>", Message_ID="<1.ada@example.org>"),
    mail("Secret 2", "Secret", To=f"{ADDRESS}, Ada <{ADA}>"),
    mail("Secret 3", "Secret", From="form@example.net", Reply_To=ADA),
    mail("Secret 4", "Secret", Cc=", ".join([*(f"p{n}@example.org" for n in range(150)), ADA])),
]
OTHERS = [
    mail("Kept", "Kept", From=sender) for sender in ("nada@example.com", "ada@example.org.uk")
]


def everything():
    bodies = [raw.decode() for raw in stored_mail()]
    return (database_text() + "".join(bodies)).lower().replace("ada@example.org.uk", "")


def test_no_table_keeps_the_address_or_the_text(imap, smtp, slack, handle, admin_user, configure):
    def give_up(message):
        raise GiveUp(message.text)

    handle(give_up)
    configure(MAX_MESSAGE_SIZE=5000)
    slack.intercept = lambda request: Answer(503)  # So that the notices stay in their table.
    imap.password = smtp.password
    mailbox = add_mailbox(imap, password=smtp.password, **smtp.options)
    outbox.queue(mailbox, letter("Secret 5", "Secret", to=[ADA]))
    outbox.queue(mailbox, letter("Secret 6", "Secret", to=[], bcc=[ADA]), send_at=FAR_OFF)
    for raw in [*HERS, *OTHERS, mail("Secret 7", "x" * 6000, From=ADA)]:
        imap.deliver(ADDRESS, raw)
    sweep()
    imap.deliver(ADDRESS, bounce_of(smtp.sent[0].raw, ADA))
    sweep()
    LogEntry.objects.log_actions(admin_user.pk, StoredMessage.objects.all(), CHANGE, "Looked")
    assert "secret 7" in everything()

    said = command("erase_mail", ADA, "--workspace=default", "--dry-run")
    assert said.startswith("Would erase 7 messages.\n")
    assert archive.erase("Ada@Example.org", workspace="default") == 7
    for _ in range(3):
        assert ADA not in everything() and "secret " not in everything()
        assert stored_mail() == sorted(OTHERS)
        imap.inbox(ADDRESS).messages.pop(7, None)
        imap.inbox(ADDRESS).renumber()
        sweep()
    assert fresh(mailbox).health.state == "healthy" and not OutboxEntry.objects.exists()


def test_erased_mail_is_not_fetched_again_nor_stored_when_the_server_rebuilds_it(imap):
    imap.deliver(ADDRESS, HERS[0])
    mailbox = add_mailbox(imap)
    sweep()
    archive.erase(ADA, workspace="default")
    mailbox.configure(since="2001-01-01")
    sweep()
    assert imap.bodies_sent == 1
    imap.inbox(ADDRESS).messages[1].raw += b"Rebuilt"
    imap.inbox(ADDRESS).renumber()
    imap.deliver(ADDRESS, mail("She writes again", From=ADA))
    sweep()
    assert [str(row) for row in StoredMessage.objects.all()] == ["She writes again"]
    assert not Location.objects.missed().exists()


def test_mail_is_found_after_its_body_has_gone_and_before_old_mail_is_read_again():
    mailbox = make_mailbox()
    dropped, _ = (receive(raw, mailbox=mailbox) for raw in HERS[1:3])
    Body.objects.filter(message__digest=dropped.id).delete()
    StoredMessage.objects.update(version=0)
    Participant.objects.exclude(message__digest=dropped.id).delete()
    assert archive.erase(ADA, workspace="default") == 2


def test_another_workspace_keeps_its_own():
    receive(HERS[0], mailbox=make_mailbox(workspace=WorkspaceFactory()))
    make_mailbox()
    assert archive.erase(ADA, workspace="default") == 0 and Body.objects.exists()


@pytest.mark.parametrize("address", ["", "@", "example.org", f"{ADA}, b@example.org", ADDRESS])
def test_what_is_not_one_other_persons_address_is_refused(address):
    make_mailbox(ADDRESS)
    with pytest.raises(ValidationError):
        archive.erase(address, workspace="default")


def test_a_mistyped_workspace_is_not_taken_for_an_empty_one():
    with pytest.raises(CommandError, match="no such workspace"):
        command("erase_mail", ADA, "--workspace=typo")


CROWD = [f"p{number}@example.org" for number in range(150)]


@pytest.mark.parametrize("has_body", [True, False])
@pytest.mark.parametrize(
    ("written", "asked"),
    [
        (", ".join([ADDRESS, ADDRESS.upper(), *CROWD]), CROWD[140]),
        ('"john doe"@example.org', '"John Doe"@example.org'),
        ('Ada <"ada"@example.org>', ADA),
        ("ada (at home) @ example.org", ADA),
        ("=?utf-8?q?Ada_=3Cada=40example=2Eorg=3E?=", ADA),
        ("jose\u0301@bücher.example", "josé@xn--bcher-kva.example"),
    ],
    ids=["one of 150", "quoted", "needlessly quoted", "comment", "encoded", "not ASCII"],
)
def test_any_recipient_is_found_in_any_spelling(configure, written, asked, has_body):
    configure(BODY_RETENTION=None if has_body else 60)
    mailbox = make_mailbox(ADDRESS)
    receive(mail("Hers", To=written), mailbox=mailbox)
    receive(mail("Kept", To='"jane doe"@example.org'), mailbox=mailbox)
    advance(3600)
    forget_old_rows()
    assert archive.erase(asked, workspace="default") == 1
    assert [str(row) for row in StoredMessage.objects.all()] == ["Kept"]


def test_erased_mail_stays_erased_when_its_mailbox_is_added_again(imap):
    imap.deliver(ADDRESS, HERS[0])
    mailbox = add_mailbox(imap)
    sweep()
    archive.erase(ADA, workspace="default")
    mailbox.delete()
    add_mailbox(imap)
    sweep()
    assert imap.bodies_sent == 2 and not StoredMessage.objects.exists()


@pytest.mark.parametrize("field", ["to", "cc", "bcc"])
def test_the_other_recipients_of_queued_mail_still_get_it(smtp, field):
    recipients = {"to": ["Bo <bo@example.org>"], "cc": [], "bcc": []}
    recipients[field].insert(0, '"Lovelace, Ada" <ADA@example.org>')
    outbox.queue(smtp_mailbox(smtp), letter(**recipients))
    assert archive.erase(ADA, workspace="default") == 0
    send_due()
    [sent] = smtp.sent
    assert (sent.recipients, parsed(sent)["To"]) == (["bo@example.org"], "Bo <bo@example.org>")
    assert b"Lovelace" not in sent.raw and ADA not in everything()


def test_people_are_told_if_others_may_have_missed_erased_mail(slack):
    outbox.queue(make_mailbox(), letter("Secret", to=[ADA, "bo@example.org"]))
    OutboxEntry.objects.update(state="unknown")
    assert archive.erase(ADA, workspace="default") == 1
    assert "bo@example.org may not have gone out" in Notice.objects.get().line
    assert ADA not in everything() and "secret" not in everything()


def test_it_says_whose_mail_goes_too():
    mailbox = make_mailbox()
    for raw in (HERS[0], mail(From="Bo <bo@example.org>", Cc=ADA), *OTHERS):
        receive(raw, mailbox=mailbox)
    said = command("erase_mail", ADA, "--workspace=default", "--dry-run")
    assert said == "Would erase 2 messages.\nThat includes 1 from bo@example.org.\n"
    assert StoredMessage.objects.count() == 4


@pytest.mark.parametrize("goes", ["mailbox", "workspace"])
def test_history_goes_with_a_mailbox_or_a_workspace(admin_user, goes):
    mailbox = make_mailbox(workspace=WorkspaceFactory())
    receive(HERS[0], mailbox=mailbox)
    outbox.queue(mailbox, letter("Secret 5")).cancel()
    receive(OTHERS[0], mailbox=make_mailbox())
    for model in (StoredMessage, OutboxEntry):
        LogEntry.objects.log_actions(admin_user.pk, model.objects.all(), CHANGE, "Looked")
    (mailbox if goes == "mailbox" else mailbox.workspace).delete()
    assert [line.object_repr for line in LogEntry.objects.all()] == ["Kept"]


@pytest.mark.parametrize("answer", ["auto_reply", "queue", "send", "new mail"])
def test_a_running_handler_does_not_write_to_an_erased_person(handle, answer):
    mailbox, results = make_mailbox(), []
    calls = {
        "auto_reply": lambda message: outbox.auto_reply(message, "Thanks"),
        "queue": lambda message: outbox.queue(mailbox, message.make_reply("Thanks")),
        "send": lambda message: mailbox.send(message.make_reply("Thanks")),
        "new mail": lambda message: outbox.queue(mailbox, letter(to=[message.author])),
    }

    def erased_meanwhile(message):
        archive.erase(ADA, workspace="default")
        try:
            results.append(calls[answer](message))
        except SendError as error:
            results.append(error.reason)

    handle(erased_meanwhile)
    with capture_sent() as sent:
        receive(HERS[0], mailbox=mailbox)
    assert results == [None if answer == "auto_reply" else "erased"]
    assert not sent and ADA not in everything()


def test_a_retried_job_does_not_write_again_but_new_mail_is_answered():
    mailbox = make_mailbox()
    earlier = receive(HERS[0], mailbox=mailbox)
    with capture_sent() as sent:
        outbox.queue(mailbox, letter(to=[ADA]), key="welcome")
        archive.erase(ADA, workspace="default")
        for email, key in [(letter(to=[ADA]), "welcome"), (earlier.make_reply("Yes"), None)]:
            with pytest.raises(SendError, match="erased"):
                outbox.queue(mailbox, email, key=key)
        assert len(sent) == 1
        assert outbox.auto_reply(receive(mail("Again", From=ADA), mailbox=mailbox), "Thanks")


@pytest.mark.django_db(transaction=True)
def test_a_reply_that_is_not_yet_committed_is_erased_too():
    def erase():
        try:
            return archive.erase(ADA, workspace="default")
        finally:
            connection.close()

    mailbox = make_mailbox()
    message = receive(HERS[0], mailbox=mailbox)
    with ThreadPoolExecutor() as thread, transaction.atomic():
        outbox.queue(mailbox, message.make_reply("Thanks"))
        erasure = thread.submit(erase)
        wait([erasure], timeout=0.5)
    assert erasure.result() == 2 and not OutboxEntry.objects.exists()


def test_forwards_of_her_mail_go_with_it_and_replies_to_others_stay():
    mailbox, bo = make_mailbox(), "bo@example.org"
    hers = receive(HERS[0], mailbox=mailbox)
    his = receive(mail("Plans", From=bo, Cc=ADA), mailbox=mailbox)
    with capture_sent():
        outbox.queue(mailbox, hers.make_forward(bo))
    outbox.queue(mailbox, hers.make_forward([bo, ADA]), send_at=FAR_OFF)
    reply = outbox.queue(mailbox, his.make_reply("Kept"), send_at=FAR_OFF)
    assert archive.preview_erasure(ADA, workspace="default").messages == 4
    assert archive.erase(ADA, workspace="default") == 4
    assert list(OutboxEntry.objects.all()) == [reply]
    assert ADA not in everything() and "secret " not in everything()


def test_a_bounce_from_behind_a_list_leaves_no_address(smtp):
    mailbox = smtp_mailbox(smtp)
    entry = outbox.queue(mailbox, letter(to=["list@example.org"]))
    send_due()
    receive(bounce_of(smtp.sent[0].raw, ADA), mailbox=mailbox)
    assert ADA in fresh(entry).explanation
    archive.erase(ADA, workspace="default")
    assert fresh(entry).state == "bounced" and ADA not in everything()


def test_a_part_that_waits_forgets_each_person_that_its_headers_name(smtp):
    mailbox, bo = smtp_mailbox(smtp), "bo@example.org"
    entry = outbox.queue(mailbox, letter(to=[ADA, bo, "cy@example.org"]))
    hand_over_without(entry, {"cy@example.org": 450}, timedelta(minutes=1))
    for address in (bo, ADA):
        archive.erase(address, workspace="default")
    waiting = OutboxEntry.objects.get()
    assert waiting.recipients == ["cy@example.org"] and ADA.encode() not in waiting.read_raw()
