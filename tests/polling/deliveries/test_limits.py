import pytest

from mailboxes.testing import make_mailbox
from polling import Ignore
from polling.checks import check_handler_limits
from polling.deliveries.run import deliver_due
from polling.models import Delivery, HandlerHold
from polling.testing import receive
from tests.factories import DeliveryFactory, WorkspaceFactory
from tests.support import ADDRESS, command, mail

pytestmark = pytest.mark.django_db


def test_an_address_alone_reaches_into_no_customers_workspace(handle):
    calls = handle(mailboxes=[ADDRESS])
    receive(mail("ours"), mailbox=make_mailbox(ADDRESS))
    receive(mail("theirs"), mailbox=make_mailbox(ADDRESS, workspace=WorkspaceFactory()))
    assert [message.subject for _, message in calls] == ["ours"]


def test_a_replay_and_the_checks_go_by_the_same_workspaces(handle):
    customer = WorkspaceFactory()
    receive(mail(), mailbox=make_mailbox(ADDRESS, workspace=customer))
    handle(mailboxes=[ADDRESS])
    said = command("replay_deliveries", "--handler", "first")
    assert "Queued 0" in said and "HANDLERS leaves out 1 message" in said
    assert [problem.id for problem in check_handler_limits()] == ["polling.W002"]

    handle(mailboxes=[ADDRESS], workspaces=[customer.slug])
    assert "Queued 1 delivery" in command("replay_deliveries", "--handler", "first")
    assert "--include-done" in command("replay_deliveries", "--handler", "first")
    assert list(check_handler_limits()) == []


def test_ignoring_mail_is_an_answer_and_no_failure(handle):
    def ignore(message):
        raise Ignore("Not ours")

    handle(ignore)
    DeliveryFactory.create_batch(5, message__mailbox=DeliveryFactory().mailbox)
    assert deliver_due() == {"dismissed": 6}
    assert set(Delivery.objects.values_list("note", "due_at")) == {("Not ours", None)}
    assert not HandlerHold.objects.exists()
