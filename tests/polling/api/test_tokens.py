import pytest
from django.core.management import CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from mailboxes.models import Workspace
from mailboxes.testing import make_mailbox
from polling.api import gate
from polling.models.api_token import ApiToken, Scope, usual_scopes
from polling.models.owned import owned_models
from tests.polling.api.conftest import Caller
from tests.support import advance, command, database_text, fresh, seconds_until


def test_the_commands_make_a_workspace_and_a_token(db, client):
    command("add_workspace", "acme")
    printed = command("create_token", "desk", "--workspace", "acme", "--read-only")
    [secret] = printed.splitlines()
    token = ApiToken.objects.get()
    assert (token.name, token.workspace.slug, token.scopes) == ("desk", "acme", ["read"])
    assert secret not in database_text()
    headers = {"Authorization": f"Bearer {secret}"}
    assert client.get("/api/v1/mailboxes", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["add_workspace", "acme"], "already"),
        (["add_workspace", "two words"], "slug"),
        (["create_token", "desk"], "--all-workspaces"),
        (["create_token", "desk", "--workspace", ""], "slug"),
        (["create_token", "desk", "--workspace", "other"], "no workspace"),
        (["create_token", "", "--all-workspaces"], "name"),
        (["create_token", "desk", "--workspace", "acme", "--scope", "write"], "organise"),
        (["create_token", "desk", "--scope", "send", "--read-only"], "not allowed with"),
        (["create_token", "desk", "--workspace", "acme", "--mailbox", ""], "no mailbox"),
        (["create_token", "desk", "--all-workspaces", "--mailbox", "a@b.test"], "one workspace"),
    ],
)
def test_bad_arguments(acme, arguments, problem):
    with pytest.raises(CommandError, match=problem):
        command(*arguments)
    assert not ApiToken.objects.exists() and Workspace.objects.count() == 1


def test_its_use_is_noted_at_most_once_a_minute(caller):
    caller.get("mailboxes")
    advance(30)
    caller.get("mailboxes")
    assert seconds_until(fresh(caller.token).last_used_at) <= -30
    advance(31)
    caller.get("mailboxes")
    assert seconds_until(fresh(caller.token).last_used_at) > -30


def test_it_goes_with_its_workspace(caller, owner):
    owner.expect(204, "DELETE", "workspaces/acme")
    caller.get("mailboxes", 401)
    assert owner.get("workspaces")["items"] == []


def test_a_read_only_database_answers_a_get_and_refuses_a_write(transactional_db, owner):
    is_sqlite = connection.vendor == "sqlite"
    switch = "PRAGMA query_only = {}" if is_sqlite else "SET default_transaction_read_only = {}"
    connection.cursor().execute(switch.format("on"))
    try:
        assert owner.get("mailboxes")["items"] == []
        assert owner.post("workspaces", {"slug": "acme"}, status=503)["code"] == "unavailable"
    finally:
        connection.cursor().execute(switch.format("off"))


@pytest.fixture
def three(acme):
    return [make_mailbox(f"{name}@acme.test", workspace=acme) for name in "abc"]


def test_the_command_takes_scopes_and_mailboxes(three):
    flags = "--scope draft --scope read --mailbox A@acme.test --mailbox b@acme.test".split()
    agent = ApiToken.objects.use(command("create_token", "agent", *flags).strip())
    assert (agent.scopes, agent.workspace.slug) == (["read", "draft"], "acme")
    assert set(agent.mailboxes.all()) == set(three[:2]) and not agent.has_all_mailboxes
    usual = ApiToken.objects.use(command("create_token", "desk", "--workspace", "acme").strip())
    assert usual.scopes == ["read", "organise", "draft", "send", "manage"]
    make_mailbox("z@other.test")
    with pytest.raises(CommandError, match="one workspace"):
        command("create_token", "agent", *flags, "--mailbox", "z@other.test")
    assert ApiToken.objects.count() == 2


def test_a_token_is_made_used_and_revoked_over_http(caller, three, client):
    wanted = {"name": "Agent", "scopes": ["read"], "mailbox_ids": [three[1].pk]}
    made = caller.post("tokens", wanted, 201)
    headers = {"Authorization": f"Bearer {made.pop('secret')}"}
    assert caller.get(f"tokens/{made['id']}") == made == made | wanted
    [seen] = client.get("/api/v1/mailboxes", headers=headers).json()["items"]
    assert seen["address"] == "b@acme.test"
    for _ in range(2):
        caller.expect(204, "DELETE", f"tokens/{made['id']}")
    assert client.get("/api/v1/mailboxes", headers=headers).status_code == 401


def test_no_token_makes_one_with_more_than_it_has(acme, three):
    Workspace.objects.add("other")
    maker = Caller(acme, three[:2], scopes=["read", "tokens"])
    for more, status in [
        ({"scopes": ["read", "send"]}, 403),
        ({"all_workspaces": True}, 403),
        ({"workspace": "other"}, 404),
        ({"mailbox_ids": [three[0].pk, three[2].pk]}, 404),
        ({"mailbox_ids": []}, 422),
        ({"scopes": []}, 422),
    ]:
        maker.post("tokens", {"name": "More"} | more, status)
    assert ApiToken.objects.count() == 1
    for left_out in ({}, {"scopes": None, "mailbox_ids": None}):
        made = maker.post("tokens", {"name": "Same"} | left_out, 201)
        assert (made["scopes"], made["mailbox_ids"]) == (["read"], [three[0].pk, three[1].pk])


def test_a_token_sees_and_revokes_only_those_that_have_no_more(acme, three):
    keeper = Caller(acme, three[:2], scopes=["read", "tokens"])
    lesser = Caller(acme, three[:1], scopes=["read"])
    others = [
        Caller(acme, three[:1], scopes=["read", "send"]),
        Caller(acme, three[1:], scopes=["read"]),
        Caller(acme, [], scopes=["read"]),
        Caller(acme, scopes=["read"]),
        Caller(scopes=["read"]),
        stranger := Caller(Workspace.objects.add("other"), scopes=Scope.values),
    ]
    assert [one["id"] for one in keeper.get("tokens")["items"]] == [
        keeper.token.pk,
        lesser.token.pk,
    ]
    assert [one["id"] for one in stranger.get("tokens")["items"]] == [stranger.token.pk]
    for other in others:
        keeper.expect(404, "DELETE", f"tokens/{other.token.pk}")
    assert ApiToken.objects.in_force().count() == 8


def test_what_a_token_makes_stops_with_its_owner(acme, admin_user):
    maker = Caller(acme, scopes=Scope.values, owner=admin_user, owner_name="admin")
    secret = maker.post("tokens", {"name": "Child"}, 201)["secret"]
    assert ApiToken.objects.use(secret).through_token == maker.token
    admin_user.delete()
    assert not ApiToken.objects.use(secret)


@pytest.mark.parametrize("end", ["revoke", "delete"])
def test_tokens_and_links_end_with_the_token_that_made_them(acme, caller, resolver, end):
    maker, child = Caller(acme, scopes=Scope.values), Caller(acme)
    child.secret = maker.post("tokens", {"name": "Child", "scopes": Scope.values}, 201)["secret"]
    grandchild = child.post("tokens", {"name": "Grandchild"}, 201)
    others_link = caller.post("connect-links", {}, 201)
    child.post("connect-links", {}, 201)
    child.post("endpoints", {"url": "https://hooks.invalid/"}, 201)
    getattr(ApiToken.objects.filter(pk=maker.token.pk), end)()
    child.get("mailboxes", 401)
    assert not ApiToken.objects.use(grandchild["secret"])
    assert [link["id"] for link in caller.get("connect-links")["items"]] == [others_link["id"]]
    assert len(caller.get("endpoints")["items"]) == 1


@pytest.mark.parametrize(
    ("path", "body"),
    [("tokens", {"name": "Late"}), ("connect-links", {}), ("endpoints", {"url": "https://a.test"})],
)
def test_a_token_that_is_revoked_during_its_call_makes_nothing(caller, monkeypatch, path, body):
    monkeypatch.setattr(gate, "_check_query", lambda request: ApiToken.objects.revoke())
    caller.post(path, body, 401)
    assert sum(model.objects.count() for model in owned_models()) == 1


@pytest.mark.full_size  # Released migrations never change.
def test_no_token_gains_by_the_upgrade_or_by_going_back(transactional_db, three):
    def migrate(targets):
        return MigrationExecutor(connection).migrate(targets).apps

    latest = MigrationExecutor(connection).loader.graph.leaf_nodes()
    for scopes in (usual_scopes(), ["read", "draft"], ["send"]):
        Caller(scopes=scopes)
    Caller(three[0].workspace, three[:1])
    try:
        old = migrate([("polling", "0017_makers")]).get_model("polling", "ApiToken")
        in_force = old.objects.filter(revoked_at=None).order_by("pk")
        assert [token.is_read_only for token in in_force] == [False, True]
    finally:
        migrate(latest)
    tokens = ApiToken.objects.in_force().order_by("pk")
    assert [(one.scopes, one.has_all_mailboxes) for one in tokens] == [
        (["read", "organise", "draft", "send", "manage"], True),
        (["read"], True),
    ]
