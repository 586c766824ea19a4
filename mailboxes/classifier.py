"""From an error to a reason code: by types and codes, never by text."""

import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass

from mailboxes import errors
from mailboxes.reasons import NEEDS_A_PERSON, REASONS, FailureClass


@dataclass(frozen=True)
class Failure:
    reason: str
    hint: float | None = None
    server_reached: bool | None = None  # None when the failure says nothing about the server.

    @property
    def failure_class(self) -> str:
        return REASONS[self.reason].failure_class

    @property
    def needs_a_person(self) -> bool:
        return self.failure_class in NEEDS_A_PERSON

    def __str__(self) -> str:
        reason = REASONS[self.reason]
        return f"{reason.what_happened}. {reason.remedy}"


# Most specific first.
TRANSPORT_ERRORS: dict[type[BaseException], str] = {
    TimeoutError: "timeout",
    socket.gaierror: "dns",
    ssl.SSLCertVerificationError: "tls_certificate",
    ssl.SSLEOFError: "closed",
    ssl.SSLError: "tls",
    ConnectionRefusedError: "refused",
    ConnectionError: "closed",
    OSError: "network",
}

IMAP_CODES = {"UNAVAILABLE": "unavailable", "LIMIT": "rate_limited"}
IMAP_SIGN_IN_CODES = {
    "": "bad_credentials",
    "AUTHENTICATIONFAILED": "bad_credentials",
    "EXPIRED": "bad_credentials",
    "AUTHORIZATIONFAILED": "forbidden",
    "CONTACTADMIN": "forbidden",
    "NOPERM": "forbidden",
    "PRIVACYREQUIRED": "no_tls",
}


def classify(error: BaseException) -> Failure:
    chain = list(causes(error))
    reason = _reason(chain)
    answer = next((link for link in chain if isinstance(link, errors.ServerError)), None)
    reached = None
    if REASONS[reason].failure_class == FailureClass.TRANSPORT:
        if any(isinstance(link, errors.Unreachable) for link in chain):
            reached = False
    elif answer:
        reached = True
    return Failure(reason, answer.hint if answer else None, reached)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def _reason(chain: list[BaseException]) -> str:
    if any(isinstance(link, errors.Cancelled) for link in chain):
        return "aborted"
    for link in chain:
        if isinstance(link, errors.KnownFailure):
            return link.reason
    # Transport before answers: a connection that drops during sign-in is no wrong password.
    for error_type, reason in TRANSPORT_ERRORS.items():
        if any(isinstance(link, error_type) for link in chain):
            return reason
    for link in chain:
        if isinstance(link, errors.ImapError):
            return _imap_reason(link)
    return "unexpected"


def _imap_reason(error: errors.ImapError) -> str:
    if error.code in IMAP_CODES:
        return IMAP_CODES[error.code]
    if error.status == "BYE":
        return "closed"
    if error.status == "NO" and isinstance(error, errors.ImapSignInError):
        return IMAP_SIGN_IN_CODES.get(error.code, "sign_in_refused")
    if error.status == "NO" and isinstance(error, errors.ImapFolderError):
        return "folder_missing"
    return "server_refused"
