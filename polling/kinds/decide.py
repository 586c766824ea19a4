"""Decides a message's kind. Only mail whose headers look like a notice has its body read."""

from polling import mime
from polling.kinds import auto_replies, reasons, senders, subjects
from polling.kinds.notice import read_notice
from polling.kinds.report import read_outcomes

KINDS = ("message", "reply", "auto_reply", "bounce", "complaint", "delivered")

_LONGEST_SUBJECT = 300


def kind_of(raw: bytes, headers: mime.Headers | None = None) -> str:
    """One of KINDS. Pass the message's headers if they have been read already."""
    headers = headers or mime.read_headers(raw)
    subject = headers.get("Subject")[:_LONGEST_SUBJECT].lower()
    if _may_be_notice(headers, subject) and (kind := _kind_of_notice(mime.parse(raw), subject)):
        return kind
    if auto_replies.is_marked(headers) or auto_replies.is_labelled(headers, subject):
        return "auto_reply"
    return "reply" if headers.raw("In-Reply-To") or headers.raw("References") else "message"


def _may_be_notice(headers: mime.Headers, subject: str) -> bool:
    return (
        b"multipart/report" in headers.raw("Content-Type").lower()
        or "X-Failed-Recipients" in headers
        or senders.is_daemon(headers)
        or senders.may_be_mail_system(headers)
    )


def _kind_of_notice(root: mime.Part, subject: str) -> str | None:
    notice = read_notice(root)
    if "message/feedback-report" in notice.types:
        return "complaint"
    if "message/disposition-notification" in notice.types:
        return "delivered"
    if outcomes := read_outcomes(notice.report):
        return "delivered" if all(one.succeeded for one in outcomes) else "bounce"
    if senders.is_daemon(root.headers) or "X-Failed-Recipients" in root.headers:
        return "bounce"
    if subjects.FAILURE.search(subject) and reasons.find_status(notice.words):
        return "bounce"
    return None
