"""No query string, id or form value gives a 500. Every URL comes from the admin's own patterns."""

import os
import random

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.db import transaction

from mailboxes.admin.scope import MEMBERS, VIEWERS
from mailboxes.models import Mailbox, Workspace
from mailboxes.onboarding.options import OPTIONS
from polling.models import StoredMessage
from tests.console import MAILBOXES, filled_in, html, list_url, member_of, page_url, said
from tests.mailboxes.admin.test_workspaces import filters_of, lookups, populate, urls

pytestmark = [pytest.mark.django_db, pytest.mark.both_passes]

HUGE = "9" * 23
VALUES = [
    *("", " ", "0", "1", "-1", "1.5", "1e999", "nan", "on", "None", "٣", "²", HUGE, f"-{HUGE}"),
    *(str(2**31), str(2**63), "9" * 5000, "1:1", f"{HUGE}:{HUGE}", "1.1.-2.99", "1,2"),
    *("\0", "a\0b", "\r\n", "%", "_", "\\", '"', "'", "(", "[a", "*", "{}", "<b>", "../", "//x"),
    *("é", "ß", "İ", "😀", "\u202e", "x" * 60_000, "ä" * 600, "a b " * 600, "a@b.co", "own"),
    *("0001-01-01", "9999-12-31T23:59-23:00", "2026-02-30", "all", "graph", "none", "q=%00&p=x"),
]
PARAMETERS = """q o p e all _facets _popup _to_field _changelist_filters next term page state code
    error id id__in pk__gt mailbox mailbox__id__exact workspace address__regex received_at__year
    since folders port groups__id__exact""".split()
FIELDS = "action _selected_action select_across index confirmed hold _popup _reconnect".split()
FIELDS += ["_saveasnew", "_addanother", "retype_password", "workspace", "members", "groups", "file"]

# For a longer run: ANY_INPUT_REQUESTS=5000 ANY_INPUT_SEED=2
REQUESTS = int(os.environ.get("ANY_INPUT_REQUESTS", 40))
SEED = os.environ.get("ANY_INPUT_SEED", "1")


@pytest.fixture
def rows(handle, resolver, monkeypatch):
    monkeypatch.setattr("mailboxes.network.guard.dial", lambda *args: 1 / 0)  # It dials nothing.
    handle()
    return populate("own")


@pytest.mark.parametrize("role", ["superuser", MEMBERS, VIEWERS])
def test_no_input_gives_a_server_error(rows, role):
    client = member_of(rows[Workspace], group=role)
    if role == "superuser":
        User.objects.update(is_superuser=True)
        rows |= {User: User.objects.create_user("other"), Group: Group.objects.first()}
    dice, pages = random.Random(f"{role} {SEED}"), [*urls(rows), *lookups(rows)]
    forms = {}
    for _ in range(REQUESTS):
        model = dice.choice(list(rows))
        url = dice.choice([dice.choice(pages), list_url(model), page_url(rows[model])])
        model_admin = admin.site.get_model_admin(model)
        names = dice.choice([PARAMETERS, ["q", *filters_of(model)]])
        query = {dice.choice(names): odd(dice) for _ in range(dice.randrange(3))}
        if dice.random() < 0.4:
            if dice.random() < 0.3:
                url = url.replace(f"/{rows[model].pk}/", f"/{odd(dice)}/")
            response = client.get(url, query_params=query)
        else:
            if url not in forms:
                forms[url] = valid_form(client, url)
            data = {
                "action": dice.choice([*(model_admin.actions or []), "delete_selected"]),
                "_selected_action": rows[model].pk,
                "confirmed": "9:999999999",
                **forms[url],
            }
            for _ in range(dice.randint(1, 2)):
                data[dice.choice(dice.choice([FIELDS, list(data)]))] = odd(dice)
            with transaction.atomic():
                response = client.post(url, data, query_params=query)
                transaction.set_rollback(True)
        assert response.status_code < 500


def test_no_filter_of_any_list_gives_a_server_error(admin_client, rows):
    for model in rows:
        for name in ["q", *filters_of(model)]:
            assert admin_client.get(list_url(model), {name: HUGE}).status_code < 500


def odd(dice):
    return dice.choice(dice.choice([VALUES, VALUES, [HUGE, "\0", ""]]))


def valid_form(client, url):
    if url.endswith(("/test/", "/mailbox/add/")):
        new = {"address": "a@b.co", "provider": "imap", "host": "b.invalid", "password": "x"}
        return dict.fromkeys(OPTIONS, "") | new
    page = client.get(url) if url.endswith("/change/") else None
    has_form = (
        page and page.status_code == 200 and html(page).xpath("//form[contains(@id, '_form')]")
    )
    return filled_in(page) if has_form else {}


def test_input_that_the_database_cannot_take(admin_client, rows):
    for model, query in [
        (Mailbox, {"server": HUGE}),
        (Mailbox, {"q": "x" * 60_000}),
        (StoredMessage, {"q": " ".join(map(str, range(1100)))}),
    ]:
        response = admin_client.get(list_url(model), query)
        assert response.context["cl"].result_count == 0
    assert said(response) == ["warning: That is too long, so only its start was searched for."]
    for query in [{"provider__exact": "\0"}, {"provider__exact": list(map(str, range(1000)))}]:
        assert admin_client.get(MAILBOXES, query).status_code == 400
    assert admin_client.post(MAILBOXES, {"action": "pause", "_selected_action": HUGE}).url
    assert admin_client.get(page_url(rows[Mailbox]), {"_to_field": ""}).status_code == 200
    form = {"name": "New", "slug": "new", "members": HUGE}
    assert admin_client.post(f"{list_url(Workspace)}add/", form).context["errors"]
