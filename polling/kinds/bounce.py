"""What a bounce says: who was not reached, why, and with which message."""

import re
from dataclasses import dataclass

from polling import mime
from polling.kinds import reasons
from polling.kinds.notice import read_notice
from polling.kinds.report import Outcome, read_outcomes

_ADDRESS = re.compile(r"(?<![\w.+=%'-])[\w.+=%'-]{1,128}+@[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,9}+")


@dataclass(frozen=True)
class Bounce:
    recipients: list[str]
    status: str
    hard: bool
    message_id: str


def read_bounce(root: mime.Part) -> Bounce:
    notice = read_notice(root)
    failures = [one for one in read_outcomes(notice.report) if not one.succeeded]
    outcome = failures[0] if failures else Outcome("", "", "", "")
    status = reasons.find_status(outcome.status, outcome.diagnostic, notice.words)
    text = outcome.diagnostic or notice.words
    return Bounce(
        recipients=_ADDRESS.findall(outcome.recipient),
        status=status,
        hard=not outcome.delayed and reasons.is_hard(status, text),
        message_id=root.headers.first_message_id("In-Reply-To"),
    )
