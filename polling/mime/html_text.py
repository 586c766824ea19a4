"""Readable text from an HTML body."""

import html_text

from polling.mime.charsets import clean


def html_to_text(html: str) -> str:
    return clean(html_text.extract_text(html))
