"""Reads mail as it is really sent. Nothing here raises, whatever the bytes."""

from polling.mime.attachments import Attachment, find_attachments
from polling.mime.bodies import body_html, body_text
from polling.mime.charsets import clean
from polling.mime.header_block import read_headers
from polling.mime.headers import Headers
from polling.mime.parts import Part, parse
from polling.mime.stdlib_email import parse_email
from polling.mime.summary import Summary, summarize

__all__ = [
    "Attachment",
    "Headers",
    "Part",
    "Summary",
    "body_html",
    "body_text",
    "clean",
    "find_attachments",
    "parse",
    "parse_email",
    "read_headers",
    "summarize",
]
