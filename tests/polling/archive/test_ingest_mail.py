"""Mail from a pipe and over HTTP."""

import io
import os
import runpy
from base64 import b64encode
from unittest import mock

import pytest
from django.core.management import CommandError
from django.db import OperationalError

from mailboxes.models import Mailbox
from polling import Ignore, archive
from polling.models import Delivery
from tests.examples import write_examples
from tests.polling.api.conftest import Caller
from tests.polling.mail.documents.build import pdf, words
from tests.support import ADDRESS, command, mail, stored_mail, sweep

pytestmark = pytest.mark.django_db


@pytest.fixture
def inbound(db):
    return Mailbox.objects.add(ADDRESS, provider="inbound")


def pipe(raw, address=ADDRESS):
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(raw))):
        try:
            assert command("ingest_mail", address) == ""
        except CommandError as error:
            return error.returncode
    return os.EX_OK


def post(mailbox, raw, query="", content_type="message/rfc822"):
    caller = Caller()
    url = f"/api/v1/mailboxes/{mailbox.pk}/messages{query}"
    headers = {"Authorization": f"Bearer {caller.secret}"}
    return caller.client.post(url, raw, content_type, headers=headers)


def test_the_manuals_invoice_pipeline(settings, tmp_path, configure, monkeypatch, no_housekeeping):
    write_examples("docs/inbound.md", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    configure(**runpy.run_path(tmp_path / "settings.py", {"MAILTIDE": {}})["MAILTIDE"])
    settings.MEDIA_ROOT = tmp_path / "media"
    command("add_mailbox", "invoices@example.com", "--provider", "inbound")
    file = pdf(words("Invoice INV-42"))
    invoice = mail(
        body=b64encode(file).decode(),
        Content_Type="application/octet-stream; name=a.pdf",
        Content_Transfer_Encoding="base64",
    )
    assert [pipe(raw, "invoices@example.com") for raw in (invoice, invoice, mail())] == [0, 0, 0]
    sweep()
    assert [each.read_bytes() for each in tmp_path.glob("media/invoices/INV-42/*")] == [file]


def test_a_pipe_gives_the_message_as_a_server_would(inbound):
    assert pipe(b"From a@b Mon Jan  5 09:00:00 2026\n" + mail().replace(b"\r\n", b"\n")) == 0
    assert stored_mail() == [mail()]


TWO = b"".join(b"From a@b Mon Jan  5 09:00:00 2026\n%b\n" % mail(subject) for subject in "ab")


def test_an_mbox_file_is_refused_and_sent_to_the_right_command(inbound):
    stdin = mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(TWO)))
    with stdin, pytest.raises(CommandError, match="import_mail") as refusal:
        command("ingest_mail", ADDRESS)
    assert (refusal.value.returncode, stored_mail()) == (os.EX_TEMPFAIL, [])


@pytest.mark.parametrize(
    "body", ["Thanks\n\nFrom Anna", "From Anna\nPS: call me", "From Mon Jan 5 09:00 until noon."]
)
def test_a_line_that_begins_with_from_makes_no_mbox(inbound, body):
    assert pipe(b"From a@b Mon Jan  5 09:00:00 2026\n" + mail(body=body)) == os.EX_OK


def test_piped_mail_that_quotes_an_mbox_is_not_bounced(inbound, capsys):
    reading, writing = os.pipe()
    with open(writing, "wb") as end:
        end.write(TWO)
    with open(reading) as stdin, mock.patch("sys.stdin", stdin):
        command("ingest_mail", ADDRESS)
    assert "import_mail" in capsys.readouterr().err and len(stored_mail()) == 1


def test_the_manuals_view_for_a_providers_webhook(settings, tmp_path, rf):
    write_examples("docs/inbound.md", tmp_path)
    view = runpy.run_path(tmp_path / "invoices" / "views.py")["take_mail"]
    settings.INBOUND_AUTHORIZATION = "Basic c2VjcmV0"
    Mailbox.objects.add("invoices@example.com", provider="inbound")

    def status(raw, authorization=settings.INBOUND_AUTHORIZATION):
        form = b'--x\r\nContent-Disposition: form-data; name="email"\r\n\r\n%b\r\n--x--\r\n' % raw
        kind, headers = "multipart/form-data; boundary=x", {"Authorization": authorization}
        return view(rf.generic("POST", "/", form, kind, headers=headers)).status_code

    in_latin_1 = mail() + "Grüße\r\n".encode("latin-1")
    assert [status(mail(), "Basic wrong"), status(b"%PDF"), status(in_latin_1)] == [401, 422, 204]
    assert stored_mail() == [in_latin_1]


def test_only_what_can_never_be_stored_is_bounced(inbound, configure):
    configure(MAX_MESSAGE_SIZE=1000)
    for raw in (b"", b"%PDF-1.7", mail(body="x" * 1000)):
        assert pipe(raw) == os.EX_DATAERR
    assert pipe(mail(), "nobody@example.test") == os.EX_NOUSER
    for fault in (OperationalError("down"), MemoryError()):
        with mock.patch("polling.archive.ingesting.take_in", side_effect=fault):
            assert pipe(mail()) == os.EX_TEMPFAIL
    inbound.pause()
    assert pipe(mail()) == os.EX_TEMPFAIL
    assert stored_mail() == []


def test_a_post_that_has_lost_its_line_ends_is_refused(inbound):
    answer = post(inbound, mail().replace(b"\r\n", b""))
    assert answer.status_code == 422 and "--data-binary" in answer.json()["message"]
    assert stored_mail() == []


def test_a_sweep_counts_what_handlers_dismissed(inbound, handle):
    def ignore(message):
        raise Ignore("No PDF")

    handle(ignore)
    pipe(mail())
    assert "Dismissed: 1." in command("run_sweep", "--only", "deliver")


def test_posting(inbound, handle):
    handle()
    large = mail(body="x" * 100_000)
    first, again = post(inbound, large), post(inbound, large)
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json() == again.json() and stored_mail() == [large]
    old = post(inbound, mail("Old"), "?is_history=true&received_at=2020-01-02T03:04:05Z")
    assert old.json()["received_at"].startswith("2020-01-02T03:04:05")
    assert Delivery.objects.count() == 1


def test_posts_that_are_refused(inbound, configure):
    configure(MAX_MESSAGE_SIZE=1000)
    assert post(inbound, mail(body="x" * 1000)).status_code == 413
    assert "not mail" in post(inbound, b"%PDF-1.7").json()["message"]
    assert "message/rfc822" in post(inbound, mail(), content_type="text/plain").json()["message"]
    inbound.pause()
    assert post(inbound, mail()).status_code == 503
    assert stored_mail() == []


def test_erased_mail_is_accepted_and_not_stored(inbound):
    pipe(mail())
    archive.erase("customer@example.org", workspace="default")
    assert (pipe(mail()), post(inbound, mail()).status_code, stored_mail()) == (0, 204, [])
