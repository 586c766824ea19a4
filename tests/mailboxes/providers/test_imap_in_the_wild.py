"""What real IMAP servers do that the standard does not prepare one for."""

import pytest

from polling.models import Location
from tests.servers.imap import answer, bye
from tests.support import ADDRESS, add_mailbox, advance, backoff, fresh, mail, stored_mail, sweep

pytestmark = [
    pytest.mark.django_db,
    pytest.mark.usefixtures("no_housekeeping"),
    pytest.mark.one_pass,
]

THROTTLE = "Request is throttled. Suggested Backoff Time: 3000000 milliseconds"


@pytest.mark.parametrize("status", ["BAD", pytest.param("NO", marks=pytest.mark.full_size)])
@pytest.mark.parametrize(
    "command",
    "CAPABILITY LOGIN EXAMINE SEARCH FETCH SELECT LIST CREATE STORE MOVE COPY EXPUNGE".split(),
)
def test_exchanges_throttle_is_obeyed_at_any_command(imap, handle, status, command):
    handle()
    imap.capabilities = ["IMAP4rev1", "ID", "UIDPLUS", *["MOVE"] * (command == "MOVE")]
    imap.greeting = "OK Ready"
    imap.deliver(ADDRESS, mail("a"))
    mailbox = add_mailbox(imap, move_to="Done", mark_read=True)
    sweep()
    imap.deliver(ADDRESS, mail("b"))
    imap.faults[command] = answer(f"{status} {THROTTLE}")
    sweep()
    health, dials = fresh(mailbox).health, imap.dials
    assert (health.state, health.reason) == ("backing_off", "rate_limited")
    assert backoff(mailbox) >= 3000 and not Location.objects.missed().exists()
    advance(2990)
    assert (sweep()["polled"], imap.dials) == (0, dials)
    imap.faults.clear()
    advance(200)
    sweep()
    sweep()
    assert len(imap.folders[ADDRESS]["Done"].messages) == 2


@pytest.mark.parametrize("fault", [bye("[OVERQUOTA] Exceeded"), answer("NO [OVERQUOTA] Exceeded")])
def test_gmails_day_long_block_blames_no_message(imap, fault):
    for subject in "abc":
        imap.deliver(ADDRESS, mail(subject))
    mailbox = add_mailbox(imap)
    imap.faults = {("body", uid): fault for uid in (1, 2, 3)}
    for _ in range(6):
        sweep()
        assert fresh(mailbox).health.reason == "rate_limited"
        advance(3600)
    imap.faults.clear()
    assert (Location.objects.count(), sweep()["new_messages"]) == (0, 3)


@pytest.mark.parametrize("command", ["LOGIN", "EXAMINE"])
def test_exchange_being_unavailable_is_no_wrong_password_or_missing_folder(imap, command):
    imap.faults[command] = answer("NO Server Unavailable. 15")
    mailbox = add_mailbox(imap)
    sweep()
    assert (fresh(mailbox).health.reason, backoff(mailbox)) == ("unavailable", 180)


@pytest.mark.parametrize(
    ("quirk", "value"),
    [
        ("uids_in_a_line", 2),
        ("stated_uidnext", lambda folder: 0),
        ("stated_size", lambda message: "9.3736e+06"),
    ],
)
def test_odd_answers_lose_no_mail(imap, quirk, value):
    setattr(imap, quirk, value)
    add_mailbox(imap)
    for subjects in ("abc", "def"):
        for subject in subjects:
            imap.deliver(ADDRESS, mail(subject))
        sweep()
    assert (len(stored_mail()), imap.bodies_sent) == (6, 6)
