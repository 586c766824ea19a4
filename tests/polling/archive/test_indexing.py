import sys
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection

from mailboxes.models.clock import from_now
from mailboxes.testing import make_mailbox
from polling import archive, tasks
from polling.archive import rereading
from polling.archive.retention import forget_old_rows
from polling.archive.searching import entries, indexing
from polling.archive.searching.terms import Term, keys_with
from polling.models import Delivery, IndexEntry, IndexJob, IndexPurge, StoredMessage
from polling.models.search import pack
from polling.monitoring.metrics import MailtideCollector
from tests.polling.archive.test_search import found, store, with_file
from tests.polling.mail.documents.build import pdf, words
from tests.support import ADDRESS, add_mailbox, advance, command, fresh, index, mail, sweep

pytestmark = [pytest.mark.django_db, pytest.mark.both_passes]


def metric(name):
    [family] = [each for each in MailtideCollector().collect() if each.name == f"mailtide_{name}"]
    return family.samples[0].value


def test_each_step_of_a_sweep_runs_alone_and_no_handler_waits_for_the_index(imap, handle):
    calls = handle()
    add_mailbox(imap)
    imap.deliver(ADDRESS, mail("Vase"))
    sweep("--only", "poll")
    assert (found(), calls) == (["Vase"], [])
    sweep("--only", "deliver")
    assert (len(calls), found("vase")) == (1, [])
    assert sweep("--only", "index")["polled"] == 0
    assert found("vase") == ["Vase"] and Delivery.objects.get().state == "done"


def test_documents_wait_for_their_extra_and_a_search_says_so(monkeypatch):
    mailbox = make_mailbox()
    archive.ingest(mailbox, with_file("Claim", "a.pdf", pdf(words("vase"))))
    archive.ingest(mailbox, with_file("List", "a.csv", b"cup,1\n" * 9000))
    with monkeypatch.context() as without_the_extra:
        without_the_extra.setitem(sys.modules, "pypdfium2", None)
        index()
        advance(3600)
        assert not indexing.index_all_mail()
        assert (found("claim"), found("vase")) == (["Claim"], [])
        assert "“documents”" in command("search_mail", "vase")
        assert metric("unindexed_messages") == 0 and IndexJob.objects.get().awaited_since is None
    index()
    assert found("vase") == ["Claim"] and not IndexJob.objects.exists()
    assert "“documents”" not in command("search_mail", "vase")


def test_new_text_goes_before_files_and_history(monkeypatch):
    monkeypatch.setattr(indexing, "SECONDS_PER_STEP", 0)
    mailbox = make_mailbox()
    archive.ingest(mailbox, mail("old", "vase"), is_history=True)
    archive.ingest(mailbox, with_file("file", "a.txt", b"vase " * 4000))
    indexing.index_all_mail()
    archive.ingest(mailbox, mail("new", "vase"))
    for expected in (["new"], ["file", "new"], ["file", "new", "old"]):
        indexing.index_all_mail()
        assert sorted(found("vase")) == expected
    assert not IndexJob.objects.exists()


def test_only_files_that_are_quick_to_read_go_with_the_text(monkeypatch):
    monkeypatch.setattr(indexing, "SECONDS_PER_STEP", 0)
    mailbox = make_mailbox()
    files = {
        "small": b"vase",
        "picture": b"\x89PNG" * 9000,
        "large": b"vase " * 4000,
        "pdf": b"%PDF-1.4",
        "office": b"PK\x03\x04",
        "mail": mail("inner", "vase", Date="Mon, 05 Jan 2026 09:00:00 +0000"),
    }
    for subject, content in files.items():
        archive.ingest(mailbox, with_file(subject, "a.txt", content))
    indexing.index_all_mail()
    assert found("vase") == ["small"]
    waiting = IndexJob.objects.values_list("message__subject", flat=True)
    assert set(waiting) == {"large", "pdf", "office", "mail"}


@pytest.mark.parametrize("is_history", [False, True])
def test_the_background_process_indexes_mail_between_its_minutes(monkeypatch, is_history):
    mailbox = make_mailbox()
    monkeypatch.setattr(tasks, "BACKGROUND_JOBS", [])
    archive.ingest(mailbox, mail("Vase"), is_history=is_history)
    rounds = iter(range(5))
    tasks.run_background_jobs(stopping=lambda: bool(found("vase")) or next(rounds, None) is None)
    assert found("vase") == ["Vase"]


def test_mail_that_cannot_be_indexed_waits_alone_and_health_says_so(monkeypatch):
    mailbox, tries, entry_of = make_mailbox(), [], indexing.entry_of

    def fail_for_one(message, texts):
        tries.append(message.subject)
        if message.subject == "bad":
            raise MemoryError
        return entry_of(message, texts)

    with monkeypatch.context() as patch:
        patch.setattr(indexing, "entry_of", fail_for_one)
        store(mailbox, mail("bad"), mail("good"), is_history=True)
        index()
    assert (found("text"), tries.count("bad")) == (["good"], 1)
    assert fresh(mailbox).health.reason != "search_overdue"
    IndexJob.objects.filter(awaited_since__isnull=False).update(
        awaited_since=from_now(-timedelta(minutes=6))
    )
    assert fresh(mailbox).health.reason == "search_overdue"
    assert metric("search_lag_seconds") >= 360 and metric("unindexed_messages") == 1
    advance(61)
    index()
    assert found("text") == ["good", "bad"] and metric("search_lag_seconds") == 0
    assert fresh(mailbox).health.reason != "search_overdue"


def drop_bodies(configure):
    configure(BODY_RETENTION=3600)
    advance(7200)
    forget_old_rows()


@pytest.mark.parametrize("how", ["erased", "dropped"])
def test_what_goes_while_it_is_being_indexed_does_not_come_back(monkeypatch, configure, how):
    archive.ingest(make_mailbox(), mail("Hello", "zanzibar"))
    batch = indexing._claim(0)
    made = indexing._make_entries(batch)
    if how == "erased":
        archive.erase("customer@example.org", workspace="default")
    else:
        drop_bodies(configure)
        batch = batch._replace(next_try=batch.next_try - timedelta(seconds=7200))
    indexing._write(batch, made)
    assert not IndexEntry.objects.exists()


@pytest.mark.parametrize("how", ["erased", "dropped"])
def test_words_that_go_leave_the_index_and_the_file(transactional_db, configure, how):
    is_sqlite = connection.vendor == "sqlite"
    if is_sqlite:  # As it is in most builds.
        connection.cursor().execute("PRAGMA secure_delete = 0")
    mailbox = make_mailbox()
    store(mailbox, mail("Hello", f"{'filler ' * 2000} qzanzibarq"))
    store(mailbox, mail("Other", "Some words", From="other@example.org"))
    assert found("qzanzibarq") == ["Hello"]
    if how == "erased":
        archive.erase("customer@example.org", workspace="default")
    else:
        drop_bodies(configure)
        advance(24 * 3600)
    assert found("qzanzibarq") == []
    tasks.run_housekeeping()
    assert (found("hello"), found("other")) == ([] if how == "erased" else ["Hello"], ["Other"])
    assert not IndexPurge.objects.exists()
    if is_sqlite:
        path = Path(connection.settings_dict["NAME"])
        held = b"".join(each.read_bytes() for each in path.parent.glob(f"{path.name}*"))
        assert held.count(b"zanzibar") == 0
        assert connection.cursor().execute("PRAGMA secure_delete").fetchone() == (0,)
        connection.close()


def test_an_entry_leaves_the_index_whole_after_the_rules_for_words_have_changed(monkeypatch):
    """As they do with each Python's Unicode tables."""
    mailbox = make_mailbox()
    with monkeypatch.context() as patch:
        patch.setattr(entries, "words_in", lambda text: ["older"])
        store(mailbox, mail("Vase"))

    def in_the_index():
        with connection.cursor() as cursor:
            matches = keys_with([Term(("older",))], [mailbox.pk])
            cursor.execute(matches.sql, matches.params)
            return len(cursor.fetchall())

    assert in_the_index() == 1
    archive.erase("customer@example.org", workspace="default")
    assert in_the_index() == 0


def test_mail_that_is_read_again_is_indexed_again(monkeypatch):
    store(make_mailbox(), mail("Vase"))
    IndexEntry.objects.update(words=" _ wrong ", packed=pack(b" _ wrong ", b""))
    assert (found("vase"), found("wrong")) == ([], ["Vase"])
    monkeypatch.setattr(rereading, "VERSION", StoredMessage.objects.get().version + 1)
    rereading.read_old_mail_again()
    index()
    assert (found("vase"), found("wrong")) == (["Vase"], [])
