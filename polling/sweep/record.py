"""Writing down how polls went, for their mailboxes and for their servers."""

from mailboxes.models import Mailbox
from polling.sweep.poll import Poll


def record_polls(polls: list[Poll]) -> None:
    """Most polls are plain successes. One write for all of those keeps a sweep quick."""
    plain = [p.mailbox for p in polls if not (p.failure or p.fault or p.more_to_fetch)]
    recorded = set(plain) - set(Mailbox.record_routine_successes(plain)) if plain else set()
    for poll in polls:
        if poll.mailbox not in recorded:
            _record_on_mailbox(poll)
    _record_on_servers(polls)


def _record_on_mailbox(poll: Poll) -> None:
    mailbox, failure = poll.mailbox, poll.failure
    if failure is None:
        mailbox.record_success(more_to_fetch=poll.more_to_fetch, fault=poll.fault)
    elif failure.reason == "aborted":
        mailbox.release()
    elif failure.failure_class:
        mailbox.record_failure(failure, stored_mail=poll.stored > 0)
    else:
        mailbox.record_fault(failure.reason)


def _record_on_servers(polls: list[Poll]) -> None:
    known_up = set()
    for poll in polls:
        server, failure = poll.mailbox.server, poll.failure
        if failure and failure.server_reached is False:
            server.record_unreachable(failure.reason)
            known_up.discard(server)
        elif (failure is None or failure.server_reached) and server not in known_up:
            server.record_reached(dialled_at=poll.mailbox.claimed_at)
            known_up.add(server)
