"""A failing handler backs off as a mailbox does."""

import base64
import re

import pytest
from django.contrib.auth.models import Permission

from mailboxes.testing import make_mailbox
from polling import GiveUp, RetryLater
from polling.deliveries.run import deliver_due
from polling.models import Delivery, HandlerHold
from polling.monitoring.metrics import MailtideCollector
from polling.tasks import run_housekeeping
from tests.factories import WorkspaceFactory, add_deliveries
from tests.servers.web import Answer
from tests.support import add_mailbox, advance, announce_holds, fresh, sizes, sweep

pytestmark = pytest.mark.django_db


@pytest.fixture
def webhook(web, configure):
    configure(
        HANDLERS={"first": "polling.webhook.post"},
        WEBHOOK_URL=web.url,
        WEBHOOK_SECRET="whsec_" + base64.b64encode(b"s" * 32).decode(),
    )
    return web


def run_for(minutes, step=1):
    for _ in range(minutes // step):
        deliver_due()
        announce_holds()
        advance(60 * step)


def in_workspaces(count):
    return [make_mailbox(workspace=WorkspaceFactory()) for _ in range(count)]


def fails_on(*words):
    def handler(message):
        if any(word in message.subject for word in words):
            raise ValueError(message.subject)

    return handler


def is_held():
    return HandlerHold.objects.exclude(next_probe_at=None).exists()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("workspaces", [1, 10, pytest.param(2, marks=pytest.mark.full_size)])
@sizes("count", 60, 2000)
def test_a_webhooks_outage_costs_few_requests_and_two_notices(webhook, slack, count, workspaces):
    mailboxes = in_workspaces(workspaces)
    for mailbox in mailboxes:
        add_deliveries(mailbox, count // workspaces)
    webhook.intercept = lambda request: Answer(503)
    run_for(10)
    assert len(webhook.requests) <= 30
    run_for(4)
    assert len(slack.requests) == 1
    run_for(46, step=2)
    assert len(webhook.requests) <= 60 and len(slack.requests) == 1
    assert len({r.headers["webhook-id"] for r in webhook.requests[-5:]}) == 5
    assert fresh(mailboxes[0]).health.reason in ("handler_held", "workers_stopped")
    webhook.intercept = lambda request: None
    run_for(5)
    assert (Delivery.objects.tally()["done"], len(slack.requests)) == (count, 2)


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.one_pass
def test_a_three_day_outage_makes_no_dead_letter(webhook, count):
    add_deliveries(make_mailbox(), count)
    webhook.intercept = lambda request: Answer(503)
    run_for(3 * 24 * 60, step=240)
    assert max(Delivery.objects.values_list("attempts", flat=True)) <= 5


def test_a_hint_holds_every_workspaces_deliveries(webhook):
    for mailbox in in_workspaces(2):
        add_deliveries(mailbox, 3)
    webhook.script = [Answer(429, headers={"Retry-After": "3600"})]
    run_for(60, step=10)
    assert len(webhook.requests) == 1
    run_for(1)
    assert Delivery.objects.tally()["done"] == 6


@pytest.mark.django_db(transaction=True)
def test_a_call_from_before_a_hint_does_not_lift_it(webhook):
    add_deliveries(make_mailbox(), 20)
    webhook.script = [Answer(429, headers={"Retry-After": "3600"})]
    webhook.intercept = lambda request: webhook.closing.wait(0.2) and None
    run_for(3)
    assert len(webhook.requests) <= 6


@pytest.mark.parametrize("workspaces", [1, 10])
def test_a_handler_that_raises_on_every_tenth_message_is_never_held(handle, workspaces):
    def handler(message):
        if numbers.setdefault(message.id, len(numbers)) % 10 == 0:
            raise ValueError

    calls, numbers = handle(handler), {}
    for mailbox in in_workspaces(workspaces):
        add_deliveries(mailbox, 100 // workspaces)
    for _ in range(3):
        deliver_due()
        assert not is_held()
        advance(3600)
    assert (len(calls), Delivery.objects.tally()["done"]) == (120, 90)


@pytest.mark.parametrize("answer", [RetryLater, GiveUp])
def test_answers_are_not_failures(handle, answer):
    def handler(message):
        raise answer if message.subject[-1] in "48" else ValueError

    calls = handle(handler)
    add_deliveries(make_mailbox(), 12)
    deliver_due()
    assert len(calls) == 12 and not is_held()


def test_a_handler_that_declines_holds_gets_every_message(handle):
    calls = handle(fails_on("bad"), hold=False)
    add_deliveries(make_mailbox(), 12, "bad")
    deliver_due()
    assert len(calls) == 12 and not is_held()


def test_declining_holds_frees_a_handler_that_is_held(handle):
    handle(fails_on("bad"))
    add_deliveries(make_mailbox(), 12, "bad")
    deliver_due()
    assert is_held()
    calls = handle(fails_on("bad"), hold=False)
    run_housekeeping()
    deliver_due()
    assert len(calls) == 12 and not is_held()


def test_one_workspaces_mail_holds_it_for_no_other(handle):
    handle(fails_on("bad"))
    bad, good = in_workspaces(2)
    add_deliveries(bad, 20, "bad")
    run_for(12, step=4)
    add_deliveries(good, 5)
    assert deliver_due()["done"] == 5 and is_held()


def test_a_run_of_bad_messages_does_not_keep_new_mail_held(handle):
    handle(fails_on("bad"))
    add_deliveries(mailbox := make_mailbox(), 50, "bad")
    run_for(2)
    add_deliveries(mailbox, 1)
    run_for(4)
    assert Delivery.objects.tally()["done"] == 1


def test_a_hold_shows_everywhere_and_can_be_tried_now(handle, imap, admin_client):
    handle(fails_on("secret"))
    mailbox = add_mailbox(imap)
    add_deliveries(mailbox, 8, "secret")
    sweep()
    health, page = fresh(mailbox).health, admin_client.get("/admin/").text
    assert (health.state, health.reason) == ("backing_off", "handler_held")
    assert "The handler first is held. It fails with ValueError." in page and "secret" not in page
    assert "<strong>1</strong> Backing off" in page and "?reason=handler_held" in page
    [held] = [f for f in MailtideCollector().collect() if f.name == "mailtide_held_handlers"]
    assert [(sample.labels, sample.value) for sample in held.samples] == [({"handler": "first"}, 1)]

    handle()
    assert not deliver_due()
    key = re.search(r'name="hold" value="(.*?)"', page)[1]
    admin_client.post("/admin/polling/delivery/try-now/", {"hold": key})
    assert sweep()["deliveries"]["done"] == 8
    assert fresh(mailbox).health.state == "healthy"


def test_a_member_cannot_try_another_workspaces_hold(handle, client, django_user_model):
    handle(fails_on("bad"))
    add_deliveries(in_workspaces(1)[0], 8, "bad")
    deliver_due()
    user = django_user_model.objects.create_user("staff", is_staff=True)
    user.user_permissions.set(Permission.objects.all())
    client.force_login(user)
    hold = HandlerHold.objects.exclude(next_probe_at=None).get()
    client.post("/admin/polling/delivery/try-now/", {"hold": f"handlerhold-{hold.pk}"})
    assert fresh(hold).next_probe_at == hold.next_probe_at


def test_a_hold_ends_when_its_mail_is_dismissed(handle):
    handle(fails_on("bad"))
    add_deliveries(make_mailbox(), 8, "bad")
    deliver_due()
    Delivery.objects.dismiss()
    run_housekeeping()
    assert not is_held()


@pytest.mark.parametrize("button", ["Try now", "Retry now"])
def test_the_delivery_that_a_person_asks_for_is_the_probe(handle, admin_client, button):
    handle(fails_on("Message"))
    chosen = add_deliveries(make_mailbox(), 5)[3]
    deliver_due()
    calls = handle(fails_on("0", "1", "2", "4"))
    if button == "Try now":
        page = admin_client.get(f"/admin/polling/delivery/{chosen.pk}/change/").text
        form = dict(re.findall(r'name="(hold|delivery)" value="(.*?)"', page))
        admin_client.post("/admin/polling/delivery/try-now/", form)
    else:
        assert Delivery.objects.filter(pk=chosen.pk).retry_now().changed
    deliver_due()
    assert (calls[5][1].subject, fresh(chosen).state, is_held()) == ("Message 3", "done", False)
