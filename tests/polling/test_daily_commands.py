"""The commands of a day's work, and what the cluster's log says of it."""

import io
import json
import logging
import os
import pty
import re
import shlex
import sys
from datetime import UTC, datetime

import pytest
from django.core.mail import EmailMessage
from django.core.management import CommandError, call_command

from mailboxes.models import Mailbox
from mailboxes.testing import make_mailbox
from polling import outbox, tasks
from polling.deliveries.outcomes import HeldElsewhere
from polling.models import Delivery, OutboxEntry, StoredMessage, Sweep
from tests.examples import CHECKOUT
from tests.factories import DeliveryFactory, WorkspaceFactory, add_deliveries
from tests.support import ADDRESS, add_mailbox, command, fresh, mail, sweep

pytestmark = pytest.mark.django_db(transaction=True)


def facts(*arguments):
    return json.loads(command(*arguments, "--json"))


def test_pausing_resuming_and_resetting_count_what_they_change():
    ours, other = make_mailbox(ADDRESS), make_mailbox(workspace=WorkspaceFactory())
    with pytest.raises(CommandError, match="no mailbox typo@"):
        command("pause_mailbox", ADDRESS, "typo@example.test")
    assert command("pause_mailbox", f" {ADDRESS.upper()}") == "Paused 1 mailbox.\n"
    assert facts("pause_mailbox", ADDRESS) == {"changed": 0, "left_alone": {"already paused": 1}}
    with pytest.raises(CommandError, match="that you named is paused"):
        command("reset_backoff", ADDRESS)

    assert facts("pause_mailbox", "--all")["changed"] == 1
    assert facts("resume_mailbox", "--all", "--workspace", "default")["changed"] == 1
    assert (fresh(ours).status, fresh(other).status) == ("active", "paused")
    Mailbox.objects.update(poll_failures=3)
    assert facts("reset_backoff", "--all") == {"changed": 1, "left_alone": {"paused": 1}}
    assert fresh(ours).poll_failures == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pause_mailbox", "addresses, or else --all"),
        ("pause_mailbox --all --workspace ''", "workspace's slug"),
        ("list_deliveries --mailbox ''", "no mailbox"),
        ("list_deliveries --handler typo", "no handler 'typo'"),
        ("list_deliveries --limit -1", "0 or more"),
        (f"configure_mailbox {ADDRESS} --poll-interval soon", "poll_interval: "),
        (f"configure_mailbox {ADDRESS} --password-stdin", "password: It is empty"),
        (f"remove_mailbox {ADDRESS}", "0 stored messages.*pass --yes"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(line, cause, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    make_mailbox(ADDRESS)
    before = list(Mailbox.objects.values())
    with pytest.raises(CommandError, match=cause):
        command(*shlex.split(line))
    assert list(Mailbox.objects.values()) == before


def test_configuring_changes_only_what_is_named(imap, monkeypatch):
    aliases = ["sales@example.test"]
    mailbox = add_mailbox(imap, password="old", mark_read=True, move_to="Done", aliases=aliases)
    before = mailbox.options
    assert sweep()["failed"] == 1
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{imap.PASSWORD}\r\n"))
    flags = ["--no-mark-read", "--move-to", "", "--alias", "", "--password-stdin"]
    printed = command("configure_mailbox", ADDRESS, *flags)
    assert "mark_read: true -> false" in printed and imap.PASSWORD not in printed
    assert fresh(mailbox).options == before | {"mark_read": False, "move_to": "", "aliases": []}
    report = sweep()
    assert (report["polled"], report["failed"]) == (1, 0)


def test_a_new_port_names_the_flag_for_the_password(imap):
    add_mailbox(imap)
    with pytest.raises(CommandError, match=r"again to change: port\. Pass --password-stdin"):
        command("configure_mailbox", ADDRESS, "--port", "1993")


def test_the_status_and_a_search_say_which_mail_they_mean(imap):
    imap.deliver(ADDRESS, mail("Vase"), received_at=datetime(2020, 1, 1, tzinfo=UTC))
    add_mailbox(imap, since="2021-01-01", history_since="all")
    assert "history is not complete" in command("mailbox_status")
    sweep()
    assert "history is complete, with 1 older message" in command("mailbox_status")
    assert f" in {ADDRESS} (default)" in command("search_mail", "vase")


@pytest.mark.one_pass
def test_a_run_that_does_not_poll_leaves_no_unfinished_sweep():
    command("run_sweep", "--only", "deliver")
    assert not Sweep.objects.exists()

    command("run_sweep", "--only", "poll")
    assert Sweep.objects.get().finished_at


def test_totals_count_all_that_waits(handle):
    handle(lambda message: None)
    mailbox = make_mailbox(ADDRESS)
    add_deliveries(mailbox, 3, subject="Clear\x1b[2J")
    DeliveryFactory(message__mailbox=mailbox, state="dead", death="gave_up", note="No such order")
    assert facts("pause_handler", "first") == {"changed": True}
    assert sweep()["deliveries"] == {"done": 0, "waiting": 3, "dead": 0}
    assert "Dead letters in all: 1." in command("run_sweep", "--only", "deliver")

    listed = facts("list_deliveries", "--state", "waiting", "--limit", "2")
    assert (listed["total"], len(listed["items"])) == (3, 2)
    assert listed["items"][0]["summary"] == "Queued: its handler is paused"
    printed = command("list_deliveries", "--limit", "2")
    assert "No such order" in printed and "newest 2 of 4 deliveries" in printed
    assert "\x1b" not in printed
    assert facts("list_deliveries", "--until", "2020-01-01")["total"] == 0


def test_removing_takes_one_mailbox_and_its_mail():
    add_deliveries(mailbox := make_mailbox(ADDRESS), 2)
    kept = DeliveryFactory()
    for state in ("stopped", "failed", "cancelled"):
        entry = outbox.queue(mailbox, EmailMessage(state, "Hello", to=["ann@example.org"]))
        OutboxEntry.objects.filter(pk=entry.pk).update(state=state, due_at=None)
    counts = {"messages": 2, "waiting": 2, "unsent": 2}
    assert facts("remove_mailbox", ADDRESS, "--dry-run") == counts | {"removed": False}
    assert facts("remove_mailbox", ADDRESS, "--yes") == counts | {"removed": True}
    assert (Mailbox.objects.get(), StoredMessage.objects.get()) == (kept.mailbox, kept.message)


@pytest.mark.one_pass
def test_every_line_of_the_page_runs_and_gives_json(imap):
    add_mailbox(imap, "help@example.com")
    page = (CHECKOUT / "docs/commands.md").read_text()
    lines = re.findall(r"^python manage.py (.+)", page, re.M)
    assert all(facts(*shlex.split(line)) for line in [*lines, "triage_report", "triage_again"])
    assert not Mailbox.objects.exists()


@pytest.mark.one_pass
def test_a_sweep_shows_progress_only_on_a_terminal(imap, handle, monkeypatch):
    handle(lambda message: None)
    add_mailbox(imap)
    imap.deliver(ADDRESS, mail())
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with (
        open(screen, "rb", 0) as reader,
        open(terminal, "w") as out,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stdout", out)
        call_command("run_sweep", "--only", "poll", "--only", "deliver")
        out.flush()
        os.set_blocking(screen, False)
        shown = reader.read().decode()
    assert "1 stored" in shown and re.search("Delivering.*100%", shown)
    assert "Polling" not in command("run_sweep")


@pytest.mark.one_pass
def test_the_log_says_what_happened_to_mail_and_quotes_none(imap, handle, caplog):
    def handler(message):
        if message.subject == "Private two":
            raise HeldElsewhere("The model did not answer.")

    handle(handler)
    mailbox = add_mailbox(imap)
    imap.deliver(ADDRESS, mail("Private one")), imap.deliver(ADDRESS, mail("Private two"))
    mailbox.poll_now()
    caplog.set_level(logging.INFO, "polling")
    for _ in range(2):
        tasks.sweep(), tasks.deliver()
    failed = Delivery.objects.get(state="retrying")
    assert [line for name, _, line in caplog.record_tuples if name.startswith("polling")] == [
        f"Mailbox {mailbox.pk} stored 2 messages",
        f"{failed} failed on attempt 1: The model did not answer.",
        "Deliveries: 1 done, 1 retrying",
    ]
    assert failed.reason == "The model did not answer."
