"""Tell what a file is from its content, and read those that need no other process."""

import re
import time
from dataclasses import replace
from itertools import islice

from polling.mail import mime
from polling.mail.documents import processes
from polling.mail.documents.result import (
    LARGEST_DOCUMENT,
    MOST_CHARACTERS,
    MOST_CPU_SECONDS,
    MOST_INNER_FILES,
    MOST_MAIL_DEPTH,
    MOST_TAGS,
    MOST_TEXT_BYTES,
    FileText,
    Reason,
)
from polling.mail.mime.html_page import PageWriter
from polling.mail.mime.html_text import lay_out
from polling.mail.mime.limits import KIB, Budget

_OPENING_BYTES = 4 * KIB
_SMALL_BYTES = 16 * KIB
_PDF = re.compile(rb"%PDF-\d\.\d.{0,1024}?\d\s+obj|\A\s*%PDF-", re.S)  # Junk may precede it.
_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # Also the wrapper of a docx or xlsx that has a password.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|....ftyphei", re.S
)
_RTF = b"{\\rtf"
_GZIP = b"\x1f\x8b"
_BINARY = re.compile(rb"[\x00-\x08]")
_WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
_HTML = re.compile(
    r"(?>\s|<!--.*?-->|<\?xml[^>]*>)*+"
    r"<(?:!doctype\s+html|html|head|body|meta|style|title|table|div|span|font|h[1-6]|p|br|b|a|ul"
    r"|ol|center|pre|img|hr|section|article|blockquote|strong)"
    r"[\s/>]",
    re.I | re.S,
)
_FIRST_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:From |[\w-]+:)")
_MAIL_HEADERS = ("Date", "Message-ID", "Received", "MIME-Version", "Content-Type")
_SHOWN_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def read_text(content: bytes, charset: str = "") -> FileText:
    """`charset` is the sender's label, which counts only as far as the bytes agree with it."""
    return _Reading().file(content, charset, depth=0)


def is_quick_to_read(content: bytes) -> bool:
    """Whether `read_text` is sure to need only milliseconds, and no other process."""
    if _is_mail(content) or content.startswith(_ZIP) or _PDF.search(content, 0, _OPENING_BYTES):
        return False
    return len(content) <= _SMALL_BYTES or bool(_PICTURE.match(content))


class _Reading:
    """The files inside an attached mail share its budget."""

    def __init__(self) -> None:
        self._files = Budget(MOST_INNER_FILES)
        self._deadline = time.monotonic() + MOST_CPU_SECONDS

    def file(self, content: bytes, charset: str, depth: int) -> FileText:
        if _is_mail(content):
            return self._mail(content, depth)
        if content.startswith(_ZIP):
            return _document("office", content)
        if _PICTURE.match(content):
            return FileText.of(reason=Reason.SCAN)
        if content.startswith(_OLD_OFFICE) and _ENCRYPTED in content:
            return FileText.of(reason=Reason.LOCKED)
        if content.startswith((_OLD_OFFICE, _RTF, _GZIP)):
            return FileText.of(reason=Reason.UNSUPPORTED)
        if _PDF.search(content, 0, _OPENING_BYTES):
            return _document("pdf", content)
        return _text(content, charset)

    def _mail(self, raw: bytes, depth: int) -> FileText:
        if depth >= MOST_MAIL_DEPTH:
            return FileText.of(reason=Reason.TOO_LARGE)
        headers, root = mime.read_headers(raw), mime.parse(raw)
        lines = [f"{name}: {value}" for name in _SHOWN_HEADERS if (value := headers.get(name))]
        texts = ["\n".join(lines), mime.body_text(root).strip()]
        problems = []
        for file in mime.find_attachments(root):
            if file.is_inline and _PICTURE.match(file.content):
                continue
            is_full = sum(map(len, texts)) > MOST_CHARACTERS
            if is_full or time.monotonic() > self._deadline or not self._files.spend(1):
                return FileText.of("\n\n".join(texts), Reason.TOO_LARGE)
            inner = self.file(file.content, file.charset, depth + 1)
            texts.append(f"{file.filename}\n{inner.text}".rstrip())
            if inner.reason:
                problems.append(replace(inner, explanation=f"{file.filename}: {inner.explanation}"))
        whole = FileText.of("\n\n".join(texts))
        if whole.reason or not problems:
            return whole
        explanation = " ".join(problem.explanation for problem in problems)
        # A caller must learn that another try could give more.
        passing = (Reason.UNAVAILABLE, Reason.NOT_INSTALLED)
        first = min(problems, key=lambda problem: problem.reason not in passing)
        return FileText(whole.text, first.reason, explanation)


def _is_mail(content: bytes) -> bool:
    if not _FIRST_HEADER.match(content):
        return False
    headers = mime.read_headers(content)
    return "From" in headers and any(name in headers for name in _MAIL_HEADERS)


def _document(kind: str, content: bytes) -> FileText:
    if len(content) > LARGEST_DOCUMENT:
        return FileText.of(reason=Reason.TOO_LARGE)
    return processes.read(kind, content)


def _text(content: bytes, charset: str) -> FileText:
    opening = content[:_OPENING_BYTES]
    if _BINARY.search(opening.rstrip(b"\0") or opening):  # Some programs pad text with zeros.
        import chardet  # Slow to load.

        found = chardet.detect(opening, compat_names=False)["encoding"]
        if not found:
            return FileText.of(reason=Reason.UNSUPPORTED)
        charset = found if found in _WIDE else charset
    reason = Reason.TOO_LARGE if len(content) > MOST_TEXT_BYTES else None
    content = content[:MOST_TEXT_BYTES]
    if not _HTML.match(_as_part(opening, "text/plain", charset).text):
        return FileText.of(_as_part(content, "text/plain", charset).text, reason)
    html = _as_part(content, "text/html", charset).utf8
    if too_many := next(islice(re.finditer(b"<", html), MOST_TAGS, None), None):
        html, reason = html[: too_many.start()], Reason.TOO_LARGE
    return FileText.of(lay_out(html, PageWriter()).decode(), reason)


def _as_part(content: bytes, content_type: str, charset: str) -> mime.Part:
    """So that a file is decoded just as a body is."""
    headers = mime.read_headers(f'Content-Type: {content_type}; charset="{charset}"\n\n'.encode())
    return mime.Part(headers, content_type, content, slice(0, len(content)))
