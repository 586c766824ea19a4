"""Telling what a message is from how it came: copies of one mail, and mail that never travelled."""

import hashlib
import re
from codecs import BOM_UTF8

from polling.mail.mime import Headers
from polling.mail.mime.limits import MAX_HEADER_BLOCK_BYTES

# What mail programs and exports write into a message that they keep in a file.
_OF_A_FILE = (
    rb"(?:X-)?Status|X-Keywords|X-UIDL?|X-IMAP(?:base)?|Content-Length|X-Account-Key"
    rb"|X-Mozilla-(?:Status2?|Keys)|X-GM-THRID|X-Gmail-Labels"
)
# What says which mail it is. Servers and filters add headers of any other name on the way.
_OF_THE_MAIL = (
    rb"From|Sender|Reply-To|To|Cc|Bcc|Subject|Date|Message-ID|In-Reply-To|References|List-Id"
    rb"|Content-(?:Type|Transfer-Encoding|Disposition)|Resent-[\w-]++"
)
_FIELD = rb"(?i)\n(?:%b):.*+(?>\n[ \t].*+)*+"
_FILE_HEADER = re.compile(_FIELD % _OF_A_FILE)
_ADDED_HEADER = re.compile(_FIELD % (rb"(?!(?:%b):)[\w.-]++" % _OF_THE_MAIL))
# A server writes these into mail that it receives, and not into the copy of what it sends.
_SIGNS_OF_DELIVERY = (
    *(b"delivered-to", b"x-original-to", b"envelope-to", b"x-sieve"),
    *(b"authentication-results", b"received-spf"),
)
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_SEPARATORS = re.compile(rb"""[\s<>,;:"'()]+""")
_TAG = re.compile(rb"\+[^@\s]{0,64}+@")


def content_key(raw: bytes, headers: Headers) -> int | None:
    """A number that the copies of one mail share, however each was delivered or saved.

    With no Message-ID, the way that it came counts too: a machine may send the same words again.
    """
    if not (end := _END_OF_HEADERS.search(raw, 0, MAX_HEADER_BLOCK_BYTES)):
        return None
    added = _ADDED_HEADER if headers.raw("Message-ID").strip(b"<> ") else _FILE_HEADER
    block = raw[: end.end()].removeprefix(BOM_UTF8).replace(b"\r", b"")
    digest = hashlib.sha256(added.sub(b"", b"\n" + block))
    body = raw[end.end() :].rstrip(b"\r\n")
    is_as_sent = end[0] == b"\n\r\n"  # Files and pipes have bare line feeds.
    digest.update(body if is_as_sent else body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    return int.from_bytes(digest.digest()[:8]) >> 1


def is_only_for_others(headers: Headers, own: list[str]) -> bool:
    """It names recipients, and nothing in it says that it also came to one of these addresses."""
    if headers.has_any(_SIGNS_OF_DELIVERY):
        return False
    named = b" ".join(headers.raw(name) for name in ("To", "Cc", "Bcc")).lower()
    ours = {_TAG.sub(b"@", address.lower().encode()) for address in own}
    return b"@" in named and ours.isdisjoint(_SEPARATORS.split(_TAG.sub(b"@", named)))
