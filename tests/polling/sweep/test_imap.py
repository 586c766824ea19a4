import io
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from mailboxes.providers.imap import session as imap_provider
from polling.models import Location, StoredMessage
from polling.sweep import change_queue, resources
from tests.servers.imap import answer, drip, eof, stall
from tests.support import (
    ADDRESS,
    add_fleet,
    add_mailbox,
    advance,
    backoff,
    command,
    fresh,
    mail,
    stored_mail,
    sweep,
    sweep_in_full,
    tick,
    ticks,
)

pytestmark = [
    pytest.mark.django_db,
    pytest.mark.usefixtures("no_housekeeping"),
    pytest.mark.one_pass,
]


def ago(**how_long):
    return datetime.now(UTC) - timedelta(**how_long)


def skipped():
    return list(Location.objects.filter(message=None).values_list("ref", "skipped"))


def test_each_message_reaches_the_handler_once_and_the_server_is_untouched(
    dovecot, handle, monkeypatch
):
    calls, user = handle(), dovecot.new_user()
    sent = [mail("one"), mail("two", "Grüße"), b"Subject: \xff\xfe\r\n\r\n{5}\r\n)\x80 no end"]
    for raw in sent:
        dovecot.deliver(user, raw)
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{dovecot.PASSWORD}\n"))
    flags = f"--host localhost --port {dovecot.tls_port} --password-stdin --since all"
    assert "All of its mail" in command("add_mailbox", user, *flags.split())

    assert "Polled 1, stored 3, failed 0" in command("run_sweep")
    assert sweep()["new_messages"] == 0
    assert sorted(message.raw for _, message in calls) == sorted(sent)
    with dovecot.client(user) as client:
        client.select_folder("INBOX", readonly=True)
        assert set(client.get_flags([1, 2, 3]).values()) == {(b"\\Recent",)}


@pytest.mark.parametrize("security", ["starttls", "none"])
@pytest.mark.parametrize("non_ascii", [False, True])
def test_security_modes_and_passwords(dovecot, security, non_ascii):
    user = dovecot.new_user(non_ascii_password=non_ascii)
    dovecot.deliver(user, mail())
    add_mailbox(
        dovecot, user, security=security, port=dovecot.plain_port, password=dovecot.password(user)
    )
    assert (sweep()["new_messages"], dovecot.logins(user)) == (1, 1)


@pytest.mark.parametrize("password", [' a "quoted" \\ one ', "pässwörd"])
def test_passwords_arrive_intact_without_sasl(imap, password):
    imap.password, imap.capabilities = password, ["IMAP4rev1"]
    mailbox = add_mailbox(imap, password=password)
    sweep()
    assert fresh(mailbox).last_success_at


def test_a_new_mailbox_starts_from_now(dovecot):
    user = dovecot.new_user()
    dovecot.deliver(user, mail("before"), received_at=ago(minutes=1))
    add_mailbox(dovecot, user, since=None)
    dovecot.deliver(user, mail("after"))
    sweep()
    dovecot.deliver(user, mail("old, but moved in later"), received_at=ago(days=90))
    sweep()
    assert stored_mail() == [mail("after"), mail("old, but moved in later")]


@pytest.mark.parametrize("behind", [timedelta(minutes=3), timedelta(hours=9)], ids=str)
def test_a_slow_clock_on_the_server_loses_no_new_mail(dovecot, behind):
    user = dovecot.new_user()

    def deliver(subject, date):
        dovecot.deliver(user, mail(subject, Date=date), received_at=ago() - behind)

    deliver("before", format_datetime(ago(minutes=1)))
    deliver("before, dated next year", format_datetime(ago(days=-365)))
    deliver("before, with no usable date", "soon")
    add_mailbox(dovecot, user, since=None)
    deliver("after", format_datetime(ago()))
    sweep()
    assert list(StoredMessage.objects.values_list("subject", flat=True)) == ["after"]


def test_one_request_brings_several_batches(imap, monkeypatch):
    monkeypatch.setattr(resources, "BATCH_BYTES", 25_000)
    for number in range(7):
        imap.deliver(ADDRESS, mail(str(number), "x" * 10_000))
    add_mailbox(imap)
    sizes, store_batch = [], resources.store_batch

    def count_and_store(mailbox, batch, sweep_id):
        sizes.append(len(batch.arrivals))
        return store_batch(mailbox, batch, sweep_id)

    monkeypatch.setattr(resources, "store_batch", count_and_store)
    assert sweep()["new_messages"] == 7
    assert sizes == [3, 3, 1]
    assert len([command for command in imap.commands if "BODY.PEEK[]" in command]) == 1


def test_a_pause_stops_a_poll_at_its_next_batch(imap, monkeypatch):
    monkeypatch.setattr(resources, "BATCH_MESSAGES", 2)
    for number in range(10):
        imap.deliver(ADDRESS, mail(str(number)))
    mailbox, store_batch = add_mailbox(imap), resources.store_batch

    def store_and_pause(*arguments):
        stored = store_batch(*arguments)
        mailbox.pause()
        return stored

    monkeypatch.setattr(resources, "store_batch", store_and_pause)
    sweep()
    assert (len(stored_mail()), fresh(mailbox).poll_failures) == (2, 0)

    monkeypatch.setattr(resources, "store_batch", store_batch)
    mailbox.resume()
    assert sweep()["new_messages"] == 8


def test_a_pause_stops_a_poll_from_marking_mail(imap, handle, monkeypatch):
    handle()
    uid = imap.deliver(ADDRESS, mail())
    mailbox, ready = add_mailbox(imap, mark_read=True), change_queue.ready_to_file
    sweep()

    def pause_and_look(*arguments):
        mailbox.pause()
        return ready(*arguments)

    monkeypatch.setattr(change_queue, "ready_to_file", pause_and_look)
    sweep()
    assert (fresh(mailbox).status, bool(imap.inbox(ADDRESS).messages[uid].flags)) == (
        "paused",
        False,
    )


def test_an_earlier_start_date_fetches_only_what_is_missing(imap):
    for days in (30, 10, 1):
        imap.deliver(ADDRESS, mail(f"{days} days"), received_at=ago(days=days))
    mailbox = add_mailbox(imap, since=ago(days=5))
    assert sweep()["new_messages"] == 1
    mailbox.configure(since=ago(days=20).date())
    assert (sweep()["new_messages"], imap.bodies_sent) == (1, 2)


def test_copies_in_several_folders_are_one_message(dovecot, handle):
    calls, user = handle(), dovecot.new_user()
    for folder in ("INBOX", "Entwürfe & Co"):
        dovecot.deliver(user, mail("in both"), folder=folder)
        dovecot.deliver(user, mail("same id", folder, Message_ID="<a@b>"), folder=folder)
    add_mailbox(dovecot, user, folders=["inbox", "Entwürfe & Co"])
    sweep()
    assert (len(calls), Location.objects.count()) == (3, 4)


@pytest.mark.parametrize(
    ("folder", "reason"), [("Typo", "folder_missing"), ("Broken", "server_refused")]
)
def test_a_bad_folder_is_reported_and_spares_the_others(imap, folder, reason):
    imap.faults["SEARCH"] = lambda c: c.folder is not imap.inbox(c.user) and "NO [SERVERBUG] Oops"
    for address in add_fleet(imap, 12, folders=[folder, "INBOX"]):
        imap.deliver(address, mail())
        imap.deliver(address, mail("unseen"), folder="Broken")
    report = sweep_in_full()
    assert {(row["new_messages"], row["reason"]) for row in report["mailboxes"]} == {(1, reason)}


def test_no_folder_is_always_read_last(imap):
    imap.faults["EXAMINE"] = eof
    add_fleet(imap, 30, folders=["Backlog", "INBOX"])
    sweep()
    assert {"EXAMINE Backlog", "EXAMINE INBOX"} <= set(imap.commands)


def test_renumbering_loses_nothing_and_repeats_nothing(dovecot, handle):
    calls, user = handle(), dovecot.new_user()
    add_mailbox(dovecot, user)
    for subject in "ab":
        dovecot.deliver(user, mail(subject))
    sweep()
    dovecot.deliver(user, mail("c"))
    dovecot.renumber(user)  # The new one is now UID 1, below the old cursor.
    sweep()
    assert sorted(message.subject for _, message in calls) == ["a", "b", "c"]


@pytest.mark.parametrize("change", ["host", "username"])
def test_a_move_to_another_account_loses_nothing_and_repeats_nothing(imap, new_imap, change):
    imap.deliver(ADDRESS, mail("old"))
    mailbox = add_mailbox(imap)
    sweep()
    server, user = (new_imap(), ADDRESS) if change == "host" else (imap, "other")
    server.deliver(user, mail("new"))
    server.deliver(user, mail("old"))
    mailbox.configure(port=server.port, username=user, password=imap.PASSWORD)
    sweep()
    assert stored_mail() == [mail("new"), mail("old")]


def test_a_resync_knows_rebuilt_mail_but_not_a_reused_id(imap):
    second = ago(hours=1)
    imap.deliver(ADDRESS, mail("rebuilt", Message_ID="<1@x>"), received_at=second)
    imap.deliver(ADDRESS, mail("kept", Message_ID="<2@x>"), received_at=second)
    add_mailbox(imap)
    sweep()
    imap.inbox(ADDRESS).messages[1].raw = b"X-Rebuilt: yes\r\n" + mail(
        "rebuilt", Message_ID="<1@x>"
    )
    imap.deliver(ADDRESS, mail("reused", Message_ID="<2@x>"), received_at=second)
    imap.inbox(ADDRESS).renumber()
    sweep()
    subjects = StoredMessage.objects.values_list("subject", flat=True)
    assert sorted(subjects) == ["kept", "rebuilt", "reused"]


@pytest.mark.parametrize("sends_uidnext", [True, False])
def test_progress_is_kept_batch_by_batch(imap, monkeypatch, sends_uidnext):
    monkeypatch.setattr(imap_provider, "PAGE_SIZE", 7)
    monkeypatch.setattr(resources, "BATCH_MESSAGES", 3)
    imap.sends_uidnext = sends_uidnext
    sent = sorted(mail(f"{number:02}") for number in range(20))
    for raw in sent:
        imap.deliver(ADDRESS, raw)
    add_mailbox(imap)
    imap.faults["body", 12] = eof
    assert sweep()["new_messages"] == 11
    imap.faults.clear()
    advance(20 * 24 * 3600)
    sweep()
    assert (stored_mail(), imap.bodies_sent, skipped()) == (sent, 20, [])


def test_a_quiet_poll_without_condstore_asks_only_for_the_folder_and_its_flags(imap):
    imap.deliver(ADDRESS, mail())
    add_mailbox(imap)
    sweep()
    imap.commands.clear()
    sweep()
    after_sign_in = [line for line in imap.commands if not line.startswith("LOG")]
    assert after_sign_in == ["EXAMINE INBOX", "UID FETCH 1:1 (FLAGS)"]


def test_a_server_that_wants_an_introduction_gets_one(imap):
    imap.capabilities.append("ID")
    imap.faults["EXAMINE"] = lambda c: not hasattr(c, "introduced") and "NO Unsafe Login"
    imap.deliver(ADDRESS, mail())
    add_mailbox(imap)
    assert sweep()["new_messages"] == 1


@pytest.fixture
def three(imap):
    for subject in "abc":
        imap.deliver(ADDRESS, mail(subject))
    return add_mailbox(imap)


def test_a_vanished_message_is_passed_over(imap, three):
    imap.faults["body", 2] = lambda connection: connection.folder.messages.pop(2) and None
    assert sweep()["failed"] == 0
    assert (stored_mail(), skipped()) == ([mail("a"), mail("c")], [("2", "vanished")])


@pytest.mark.parametrize(
    ("moments", "fault", "why"),
    [
        (["body"], answer("NO Cannot read it"), "unfetchable"),
        (["body"], answer("NO [UNAVAILABLE] Later"), "unfetchable"),
        (["body"], eof, "unfetchable"),
        (["size", "body"], eof, "unfetchable"),
        (["size", "body"], answer("NO [SERVERBUG] Oops"), "unfetchable"),
        (["body"], stall, "too_slow"),
        (["body"], drip, "too_slow"),
    ],
)
def test_a_bad_message_blocks_nothing_and_is_tried_again(
    imap, three, shorten_polls, moments, fault, why
):
    shorten_polls(0.7)
    imap.faults = {(moment, 2): fault for moment in moments}
    for _ in range(4):
        sweep()
        advance(180)
    assert (stored_mail(), skipped()) == ([mail("a"), mail("c")], [("2", why)])
    assert fresh(three).health.state == "healthy"

    imap.faults.clear()
    advance(3600)
    sweep()
    assert (len(stored_mail()), skipped()) == (3, [])


def test_a_limit_on_one_message_is_waited_for_and_then_blocks_nothing(imap, three):
    imap.faults["body", 2] = answer("NO [LIMIT] Too much")
    ticks(15)
    assert (stored_mail(), skipped()) == ([mail("a")], [])
    ticks(35)
    assert (stored_mail(), skipped()) == ([mail("a"), mail("c")], [("2", "unfetchable")])
    assert imap.sign_ins[ADDRESS] < 8  # It still backs off.


def test_a_bad_message_is_tried_ever_less_often(imap, three):
    tries = []
    imap.faults["body", 2] = lambda connection: tries.append(1) or "NO Cannot read it"
    ticks(60)
    assert 4 <= len(tries) <= 8


def test_a_large_message_is_passed_over_until_the_limit_is_raised(imap, three, configure):
    configure(MAX_MESSAGE_SIZE=1000)
    imap.deliver(ADDRESS, mail("large", "x" * 1000))
    sweep()
    assert (imap.bodies_sent, skipped()) == (3, [("4", "too_large")])
    configure(MAX_MESSAGE_SIZE=2000)
    assert (sweep()["new_messages"], skipped()) == (1, [])


def test_a_server_cannot_send_more_than_the_limit(imap, three):
    imap.faults["body", 1] = lambda c: c.send(b"* 1 FETCH (UID 1 BODY[] {99999999999999}\r\n")
    ticks(4)
    assert (len(stored_mail()), skipped()) == (2, [("1", "too_large")])


def test_running_out_of_time_with_progress_is_no_failure(imap, three, shorten_polls):
    shorten_polls(0.7)
    imap.faults["body", 3] = stall
    tick()
    assert (len(stored_mail()), backoff(three), skipped()) == (2, None, [])
    imap.faults.clear()
    advance(60)
    assert (tick(), len(stored_mail())) == ([three.pk], 3)


@pytest.mark.parametrize("count", [4, 200])
@pytest.mark.parametrize("fault", [answer("NO Server Unavailable. 15"), eof])
def test_a_server_that_hands_over_nothing_is_neither_hammered_nor_healthy(imap, count, fault):
    for number in range(count):
        imap.faults["body", imap.deliver(ADDRESS, mail(str(number)))] = fault
    mailbox = add_mailbox(imap)
    ticks(60)
    assert sum("BODY" in line for line in imap.commands) <= 60
    assert fresh(mailbox).health.state != "healthy"
    imap.faults.clear()
    advance(3600)
    ticks(4)
    assert (len(stored_mail()), fresh(mailbox).health.state) == (count, "healthy")


def test_a_server_restored_from_a_backup_loses_nothing(imap, three):
    sweep()
    inbox = imap.inbox(ADDRESS)
    inbox.messages, inbox.next_uid = {1: inbox.messages[1]}, 2
    imap.deliver(ADDRESS, mail("d"))
    assert [sweep()["new_messages"], sweep()["new_messages"], imap.bodies_sent] == [1, 0, 5]


def test_a_garbled_answer_spoils_no_other_message(imap, three):
    def garble(connection):
        connection.send(b"* 1 FETCH (UID 2 BODY[] (\r\n")
        return "OK Done"

    imap.faults["body", 2] = garble
    sweep()
    assert (len(stored_mail()), skipped()) == (2, [("2", "unfetchable")])


def test_an_impossible_arrival_time_blocks_nothing(imap):
    class Impossible(datetime):
        def __format__(self, spec):
            return "01-Jan-2030 00:00:00 +2500"

    imap.deliver(ADDRESS, mail(), received_at=Impossible.now(UTC))
    add_mailbox(imap, since=ago(days=1))
    assert sweep()["new_messages"] == 1


@pytest.mark.parametrize("moment", ["SEARCH", ("body", 4)])
def test_one_empty_answer_is_not_final(imap, three, moment):
    sweep()
    imap.deliver(ADDRESS, mail("d"))
    imap.faults[moment] = lambda c: (moment == "SEARCH" and c.send(b"* SEARCH\r\n")) or "OK Done"
    assert sweep()["new_messages"] == 0
    imap.faults.clear()
    assert sweep()["new_messages"] == 1


@pytest.mark.parametrize("is_resync", [False, True])
def test_nor_is_it_final_on_first_sight_of_a_folder(imap, three, is_resync):
    if is_resync:
        sweep()
        imap.deliver(ADDRESS, mail("d"))
        imap.inbox(ADDRESS).renumber()
    imap.faults["SEARCH"] = lambda connection: connection.send(b"* SEARCH\r\n") or "OK Done"
    assert sweep()["new_messages"] == 0
    imap.faults.clear()
    sweep()
    assert len(stored_mail()) == 3 + is_resync


def test_old_mail_is_searched_for_twice_and_then_left(imap):
    imap.deliver(ADDRESS, mail(), received_at=ago(days=9))
    add_mailbox(imap, since=None)
    for _ in range(4):
        sweep()
    assert (sum("SEARCH" in line for line in imap.commands), stored_mail()) == (2, [])


def test_a_server_that_limits_its_searches_is_asked_for_the_rest(imap):
    imap.search_limit = 4
    for number in range(10):
        imap.deliver(ADDRESS, mail(str(number)))
    add_mailbox(imap)
    assert sweep()["new_messages"] == 10


def test_unfetchable_mail_is_no_fault_once_its_folder_is_dropped(imap):
    for number in range(3):
        uid = imap.deliver(ADDRESS, mail(str(number)), folder="Bad")
        imap.faults["body", uid] = answer("NO Cannot read it")
    mailbox = add_mailbox(imap, folders=["Bad"])
    ticks(4)
    assert fresh(mailbox).health.reason == "nothing_fetched"
    mailbox.configure(folders=["INBOX"])
    sweep()
    assert fresh(mailbox).health.state == "healthy"
