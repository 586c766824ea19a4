import json
import random
import re
from datetime import UTC, date, datetime, timedelta
from email.message import EmailMessage

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.db import connection
from django.http import Http404

from config import CHECKOUT
from mailboxes.admin.scope import VIEWERS
from mailboxes.testing import make_mailbox
from polling import archive
from polling.archive import reading
from polling.archive.searching import finding
from polling.archive.searching.filters import FILTERS
from polling.models import StoredMessage
from tests.console import list_url, member_of
from tests.factories import WorkspaceFactory
from tests.polling.api.conftest import Caller
from tests.support import command, index, mail, sizes

pytestmark = [pytest.mark.django_db, pytest.mark.both_passes]

START = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def mailbox():
    return make_mailbox()


@pytest.fixture(params=["by reading entries", "by part of the index", "by all of the index"])
def either_way(request, monkeypatch):
    if request.param != "by reading entries":
        monkeypatch.setattr(finding, "_among_the_newest", lambda *args: None)
    if request.param == "by part of the index":
        monkeypatch.setattr(finding, "LARGEST_PART", 2)
    if request.param == "by all of the index":  # As with thousands of mailboxes.
        monkeypatch.setattr("mailboxes.models.large_queries.MOST_IDS", 0)
        monkeypatch.setattr(finding, "MOST_NAMED_TO_THE_INDEX", 0)


def with_file(subject, name, content):
    email = EmailMessage()
    email["From"], email["Subject"] = "courier@example.org", subject
    email.set_content("See the file.")
    email.add_attachment(content, "application", "octet-stream", filename=name)
    return email.as_bytes()


def store(mailbox, *raws, **options):
    """A day apart, in this order."""
    stored = [
        archive.ingest(mailbox, raw, received_at=START + timedelta(days), **options)
        for days, raw in enumerate(raws)
    ]
    index()
    return stored


def found(query="", workspace="default", **filters):
    return [each.subject for each in archive.search(query, workspace=workspace, **filters).items]


QUERIES = {
    "155099": "claim file",
    "ref-155099/2": "claim",
    "15509": "",
    "1550*": "claim file",
    "Can't": "claim",
    "can\u02bct": "claim",
    "jose garcia": "claim",
    '"JOSÉ GARCÍA" <jose@example.org>': "claim",
    "muller strasse lodz": "form",
    "MU\u0308LLER acme": "form",
    "visitor@example.net": "form",
    "from:visitor@example.net": "form",
    'FROM:"jose gar"*': "claim",
    "to:jose": "form",
    "-from:jose jose": "form",
    "subject:claim": "claim",
    "subject:vase": "",
    '"broken vase"': "claim",
    "“vase broken”": "",
    "vase broken": "claim form",
    'vase -"broken vase"': "form",
    "vase -mull*": "claim",
    "-vase": "file cjk",
    '"claim jose"': "",
    "東京": "cjk",
    "京": "cjk",
    "京都": "cjk",
    "東京に行": "",
    "東京都に行き": "cjk",
    "ｶﾞｲﾄﾞ": "cjk",
    "发票": "cjk",
    "счет": "cjk",
    "has:attachment": "file",
    "-has:attachment vase": "claim form",
    "report.csv": "file",
    "porcelain": "file",
    "after:2026-01-03": "file cjk",
    "before:2026/01/02": "claim",
    "after:lunch": "form",
    "has:been": "form",
    '(vase) "broken': "claim form",
    "vase OR porcelain": "",
    "_attachment": "",
    "?!": "",
    "x" * 300: "form",
    " ": "claim form file cjk",
}


def test_what_each_query_finds(mailbox, either_way):
    store(
        mailbox,
        mail(
            "claim",
            "I can\u2019t use a broken vase. REF-155099/2",
            From="=?utf-8?q?Jos=C3=A9_Garc=C3=ADa?= <jose@example.org>",
        ),
        mail(
            "form",
            f"Müller, Straße 1, Łódź: the Acme™ va\u00adse has been broken after lunch {'x' * 300}",
            Reply_To="visitor@example.net",
            Cc="jose@example.org",
        ),
        with_file("file", "report.csv", b"claim,item\r\n155099,porcelain\r\n"),
        mail("cjk", "明日は東京都に行きます。ガイドブック 请查收发票号码 Счёт"),
    )
    results = {query: " ".join(found(query)[::-1]) for query in QUERIES}
    assert results == QUERIES


def test_a_phrase_is_found_far_into_a_text_and_among_many_repeats(mailbox, either_way):
    distinct = " ".join(f"{number:x}" for number in range(150_000))
    store(mailbox, mail("long", f"{'the cat ' * 10_000} the end {distinct}"))
    assert (found('"the end"'), found('"end the"')) == (["long"], [])


def test_each_filter_narrows_in_every_door(mailbox, admin_client, monkeypatch):
    other = make_mailbox()
    first, *_ = store(mailbox, mail("a", Cc="Ann@Example.org"), with_file("b", "x.bin", b"\0"))
    store(other, mail("c", Auto_Submitted="auto-replied"), is_history=True)
    store(mailbox, mail("d", To="ann@example.org"), is_outgoing=True)
    caller = Caller(mailbox.workspace)
    cases = [
        ("mailbox_id", other.pk, "c"),
        ("participant", "Ann <ann@example.org>", "ad"),
        ("thread_id", first.thread_id, "a"),
        ("folder", "Sent", "d"),
        ("folder", "Inbox", "abc"),
        ("kind", "auto_reply", "c"),
        ("is_outgoing", False, "abc"),
        ("is_history", True, "c"),
        ("has_attachment", True, "b"),
        ("has_attachment", False, "acd"),
        ("after", date(2026, 1, 2), "b"),
        ("before", "2026-01-02T12:00Z", "acd"),
    ]
    for name, value, expected in cases:
        flag = f"--{name.replace('_', '-')}={value}"
        page = admin_client.get(list_url(StoredMessage), {name: value})
        printed = json.loads(command("search_mail", flag, "--json"))
        with monkeypatch.context() as patch:
            patch.setattr(finding, "_among_the_newest", lambda *args: None)
            by_the_index = found("org", **{name: value})
        for subjects in [
            by_the_index,
            found(**{name: value}),
            found("org", **{name: value}),
            [each["subject"] for each in caller.get(f"search?{name}={value}")["items"]],
            [each["subject"] for each in printed["items"]],
            [each.subject for each in page.context["cl"].result_list],
        ]:
            assert "".join(sorted(subjects)) == expected, name


def test_a_bad_filter_is_refused_by_its_name(mailbox):
    bad = {"colour": "red", "kind": "x", "after": "0001-01-01", "is_history": "perhaps", "limit": 0}
    bad |= {"participant": "", "mailbox_id": 2**70, "folder": "\ud800", "cursor": "7"}
    for name, value in bad.items():
        with pytest.raises(ValidationError) as refusal:
            found(**{name: value})
        assert list(refusal.value.message_dict) == [name]
    with pytest.raises(ValidationError, match="no such workspace"):
        found(workspace=None)
    with pytest.raises(CommandError, match="after: Give a date"):
        command("search_mail", "--after", "soon")
    assert "after" in Caller(mailbox.workspace).get("search?after=soon", 422)["fields"]


@pytest.mark.parametrize("query", ["", "text", "rare"])
def test_pages_go_by_date_and_miss_nothing(mailbox, monkeypatch, either_way, query):
    monkeypatch.setattr(finding, "SAMPLE", 2)
    monkeypatch.setattr(reading, "MOST_BYTES", 100)
    for number, day in enumerate([5, 1, 3, 3, 3, 2, 9, 8]):
        raw = mail(str(number), "Some rare text" if day < 4 else "Some text")
        archive.ingest(mailbox, raw, received_at=START + timedelta(day))
    index()
    for filters in [{}, {"participant": "customer@example.org"}]:
        subjects, cursor = "", ""
        while not subjects or cursor:
            page = archive.search(query, workspace="default", limit=3, cursor=cursor, **filters)
            assert len(page.items) <= 2
            subjects, cursor = subjects + "".join(one.subject for one in page.items), page.next
        assert subjects == ("43251" if query == "rare" else "67043251")


def test_a_snippet_is_safe_and_shows_the_place(mailbox):
    text = f"{'Before it. ' * 50}<script>\x1b[2J cafés Café & co</script>{' After it.' * 50}"
    store(mailbox, mail("a", text), with_file("b", "list.txt", b"One porcelain vase"))
    [match] = archive.search("cafe", workspace="default").items
    assert "&lt;script&gt;[2J cafés <mark>Café</mark> &amp; co&lt;/script&gt;" in match.snippet
    assert match.snippet[0] == match.snippet[-1] == "…" and "Before" in match.text
    [match] = Caller(mailbox.workspace).get("search?q=porc*")["items"]
    assert "One <mark>porcelain</mark> vase" in match["snippet"]
    assert "<script>[2J cafés Café & co" in command("search_mail", "cafe")


@pytest.mark.postgres
def test_a_search_leaves_the_callers_transaction_as_it_was(mailbox):
    found("word")
    assert connection.cursor().execute("SHOW enable_seqscan").fetchone() == ("on",)


PIECES = [
    *"vase secret from: to: subject: has:attachment after: before: 2026-1-1 9999-12-31".split(),
    *"OR AND NOT NEAR( words: _ _1 _2 _from_customer ~1f <-> :* 東京 京 ß \ufdfa 😀 \u3099".split(),
    *"\"'\\*-():&|!^{}%;\0\n\u0301\u200d    ",
    "a" * 3000,
    "a b " * 200,
]


@sizes("turns", 100, 1000)
def test_no_query_reaches_another_workspace_or_fails(either_way, turns):
    ours, theirs = (make_mailbox(workspace=each) for each in WorkspaceFactory.create_batch(2))
    store(ours, mail("ours", "vase 東京"), with_file("ours", "a.txt", b"vase"))
    secret, _ = store(theirs, mail("secret", "vase 東京"), with_file("secret", "a.txt", b"vase"))
    caller, client = Caller(ours.workspace), member_of(ours.workspace, group=VIEWERS)
    aimed = {"mailbox_id": theirs.pk, "thread_id": secret.thread_id, "is_history": False}
    aimed |= {"participant": secret.from_address, "folder": "INBOX", "has_attachment": True}
    dice, hits = random.Random(28), 0
    for turn in range(turns):
        query = "".join(dice.choices(PIECES, k=dice.randint(0, 5)))
        filters = dict(dice.sample(list(aimed.items()), dice.choice([0, 0, 1, 2])))
        subjects = found(query + "\ud800" * dice.randint(0, 1), ours.workspace, **filters)
        if turn % 10 == 0:
            given = {"q": query, **filters}
            if dice.random() < 0.3:
                given[dice.choice(list(FILTERS))] = dice.choice(PIECES)
            headers = {"Authorization": f"Bearer {caller.secret}"}
            answer = caller.client.get("/api/v1/search", given, headers=headers)
            assert answer.status_code in (200, 422), given
            subjects += [each["subject"] for each in answer.json().get("items", [])]
            page = client.get(list_url(StoredMessage), given, follow=True)
            listed = [each.subject for each in page.context["cl"].result_list]
            assert page.context["cl"].result_count == len(listed)
            subjects += listed
        assert set(subjects) <= {"ours"}, (query, filters)
        hits += len(subjects)
    assert hits > turns / 10


def test_the_manuals_crm_works(mailbox, rf, handle):
    calls = handle()
    store(mailbox, mail("Offer <b>", "Our price"), mail("Lunch"), is_history=True)
    store(mailbox, mail("Price", "The price", From="other@example.org"), is_history=True)
    manual = (CHECKOUT / "docs/search.md").read_text().partition("## A CRM")[2]
    crm = {}
    for code in re.findall("```python\n(.*?)```", manual, re.DOTALL):
        exec(code, crm)
    page = crm["contact_mail"](rf.get("/", {"q": "price"}), "default", "customer@example.org")
    assert "Offer &lt;b&gt;" in page.text and "Our <mark>price</mark>" in page.text
    assert "Lunch" not in page.text and "The " not in page.text
    assert "Lunch" in crm["contact_mail"](rf.get("/"), "default", "customer@example.org").text
    with pytest.raises(Http404):
        crm["contact_mail"](rf.get("/", {"cursor": "7"}), "default", "customer@example.org")
    [offer] = archive.search("offer", workspace="default").items
    assert "Our price" in crm["read_mail"](rf.get("/"), "default", offer.id).text
    connected = crm["connect"]("default", "rep@example.test", "secret", "imap.example.test")
    assert connected.history_since and not calls
