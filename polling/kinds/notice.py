"""Splits a server's notice into its report, its own words and the message that it returns."""

import re
from dataclasses import dataclass

from polling import mime
from polling.mime.html_text import html_to_text

# Servers say what they have to say first. This bounds the work on anything longer.
MOST_CHARS = 64 * 1024

STATUS_TYPES = ("message/delivery-status", "message/global-delivery-status")
_ORIGINAL_TYPES = (
    "message/rfc822",
    "message/rfc822-headers",
    "message/global",
    "message/global-headers",
    "message/partial",
    "text/rfc822-headers",
)
_ORIGINAL_BEGINS = re.compile(
    r"^[ \t>|]{0,8}+(?:"
    r"(?:received|return-path|dkim-signature|mime-version):"
    r"|content-type: ?(?:message/rfc822|text/rfc822)"
    r"|(?:from|to|subject|date|message-id):.*+\n(?:[ \t].*+\n){0,9}+"
    r"[ \t>|]{0,8}+(?:from|to|subject|date|message-id|reply-to|content-type):"
    r"|[-=*_ ]{0,80}+(?:original (?:message|mail)(?: headers?)?(?: follows)?"
    r"|(?:this|below this line) is a copy of .{0,80}|unsent message follows"
    r"|returned message|message headers follow)[-=*_:. ]{0,80}+$"
    r")",
    re.IGNORECASE | re.MULTILINE,
)
_REPORT_BEGINS = re.compile(
    r"^(?:reporting-mta|final-recipient|original-recipient) ?:", re.I | re.M
)


@dataclass(frozen=True)
class Notice:
    types: frozenset[str]  # Of its own parts, not those of an attached message.
    words: str  # What it tells a person.
    report: str  # What it tells a program: the fields of RFC 3464.
    original: str  # The start of the returned message.


def read_notice(root: mime.Part) -> Notice:
    parts = list(root.walk())
    words, quoted = _split(_own_text(parts))
    report = "\n\n".join(part.text for part in parts if part.content_type in STATUS_TYPES)
    if not report and (begins := _REPORT_BEGINS.search(words)):
        report = words[begins.start() :]  # A gateway has flattened or broken the MIME structure.
    attached = next((part.text for part in parts if part.content_type in _ORIGINAL_TYPES), "")
    return Notice(
        types=frozenset(part.content_type for part in parts),
        words=words,
        report=report[:MOST_CHARS],
        original=(attached or quoted)[:MOST_CHARS],
    )


def _own_text(parts: list[mime.Part]) -> str:
    plain = "\n".join(p.text[:MOST_CHARS] for p in parts if p.content_type == "text/plain")
    if plain.strip():
        return plain[:MOST_CHARS]
    html = next((part.text for part in parts if part.content_type == "text/html"), "")
    return html_to_text(html[: 4 * MOST_CHARS])[:MOST_CHARS]


def _split(text: str) -> tuple[str, str]:
    begins = _ORIGINAL_BEGINS.search(text)
    return (text[: begins.start()], text[begins.start() :]) if begins else (text, "")
