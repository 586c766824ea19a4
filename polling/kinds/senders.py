"""What the headers say about who, or what, sent a message."""

import re

from polling.mime import Headers

_LONGEST_FROM = 1000
_DAEMON = re.compile(rb"mail(?:er)?[-_. ]?d(?:ae|ea|e)mon")
_SYSTEM = re.compile(
    rb"post[-_.]?master|microsoftexchange|mail[-_. ]?delivery|delivery (?:sub)?system"
    rb"|(?:mail|system) administrator|<\s?>"
)
_FEEDBACK_DESK = re.compile(rb"abuse|complaint|fbl|feedback|staff@hotmail")
_LIST_HEADERS = ("List-Id", "List-Unsubscribe")


def is_daemon(headers: Headers) -> bool:
    """No person writes under this name."""
    return bool(_DAEMON.search(_sender(headers)))


def may_be_mail_system(headers: Headers) -> bool:
    """Servers send notices like this, but so do administrators and autoresponders."""
    sender = _sender(headers)
    return bool(_SYSTEM.search(sender)) or b"@" not in sender or has_null_path(headers)


def may_be_feedback_desk(headers: Headers) -> bool:
    return bool(_FEEDBACK_DESK.search(_sender(headers)))


def has_null_path(headers: Headers) -> bool:
    """Notices have an empty envelope sender, so that they cause no further ones (RFC 5321)."""
    path = headers.raw("Return-Path")[:_LONGEST_FROM].lower()
    return "Return-Path" in headers and (not path.strip(b"<> ") or bool(_DAEMON.search(path)))


def is_automatic(headers: Headers) -> bool:
    return (
        auto_submitted(headers) not in (b"", b"no")
        or headers.raw("Precedence").lower() in (b"bulk", b"junk")
        or has_null_path(headers)
    )


def is_list_mail(headers: Headers) -> bool:
    return any(name in headers for name in _LIST_HEADERS)


def auto_submitted(headers: Headers) -> bytes:
    """The keyword of RFC 3834, without its comments and parameters."""
    return headers.raw("Auto-Submitted").lower().partition(b";")[0].partition(b"(")[0].strip()


def _sender(headers: Headers) -> bytes:
    return headers.raw("From")[:_LONGEST_FROM].lower()
