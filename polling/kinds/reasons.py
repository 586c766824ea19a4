"""Whether a failure means that the address is no good.

Servers often give a general or a wrong status code, so their words are read first.
"""

import re

from polling.kinds.phrases import any_of

_STATUS = re.compile(r"(?<![\d.])[45]\.[0-7]\.\d{1,3}+(?!\.?\d)")
_ADDRESS = re.compile(r"(?<!\S)[^\s@]*+@\S*+")
_LINK = re.compile(r"https?://\S++")

# RFC 3463: no such mailbox, no such system, bad syntax, moved. RFC 7505: null MX.
# 5.4.4, "unable to route", is what most servers give for a domain that is not in the DNS.
_BAD_ADDRESS_CODES = ("5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10", "5.4.4", "5.4.310")
# The sender's address, a full mailbox, a message too large, and everything about content.
_OTHER_CAUSE_CODES = ("5.1.7", "5.1.8", "5.2.2", "5.2.3", "5.3.4", "5.6.", "5.7.2")

_WHO = r"(?:user|recipient|mailbox|address|addressee|account|alias|local[- ]part)"
_WHERE = r"(?:host|domain)"
_BAD_ADDRESS = any_of(
    rf"(?:unknown|invalid|no such|non-?existent|bad|illegal|not a valid|no valid|unroute?able) "
    rf"(?:(?:local|virtual|destination|e-?mail|mail|or illegal) )?(?:{_WHO}|{_WHERE}|person)",
    rf"(?:{_WHO}|{_WHERE})s?(?: ?name)?[ :]{{1,3}}(?:(?:is|was) )?"
    r"(?:unknown|invalid|not (?:found|known|exist|listed|recogni[sz]ed|valid))",
    rf"(?:{_WHO}|{_WHERE})[^.]{{0,60}}(?:does not|doesn't|may not|no longer) exist",
    rf"(?:{_WHO}|{_WHERE})[^.]{{0,60}}(?:could not be|couldn't be|wasn't|was not) found",
    r"no mailbox|doesn't have an? \S{1,40} account|recip(?:ient)?notfound|null mx|no mx",
    r"(?:couldn't|could not|unable to|cannot) (?:find|resolve) (?:any |the )?(?:host|domain|user)",
    r"nxdomain|has moved|no longer (?:on (?:this )?server|valid|in use|here)",
    r"(?:benutzer|empfänger) unbekannt|unbekannter (?:benutzer|empfänger)|existiert nicht",
    r"(?:utilisateur|destinataire) inconnu|usuario desconocido|utente sconosciuto|no existe",
    r"не существует|пользователь не найден|宛先不明|存在しません|見つかりません|不存在",
)
_OTHER_CAUSE = any_of(
    r"(?:mailbox|folder|disk|inbox) (?:is )?full|over ?quota|quota exceeded|too (?:large|big)",
    r"sender(?:'s)? (?:address|domain|verify|rejected|unknown)|(?:unknown|invalid) sender",
    r"domain of sender|from address|reverse (?:dns|hostname)|client host|helo command",
    r"\b(?:spf|dkim|dmarc|ptr)\b|(?:black|block) ?list",
)
DELAY = any_of(
    r"(?:only a|just a) warning|warning (?:message )?only|(?:not|no) need to resend",
    r"will (?:be retried|retry|(?:keep|continue) (?:to )?try)|attempts will continue",
    r"has been delayed|not yet been delivered|still undelivered",
)


def find_status(*texts: str) -> str:
    """The first status code that says more than "failed", or else the first of any."""
    codes: list[str] = [code for text in texts for code in _STATUS.findall(text)]
    return min(codes, key=lambda code: code.endswith(".0.0"), default="")


def names_a_cause(text: str) -> bool:
    words = plain_words(text)
    return bool(_BAD_ADDRESS.search(words) or _OTHER_CAUSE.search(words))


def is_hard(status: str, text: str) -> bool:
    words = plain_words(text)
    if status.startswith(_OTHER_CAUSE_CODES) or _OTHER_CAUSE.search(words):
        return False
    return status in _BAD_ADDRESS_CODES or bool(_BAD_ADDRESS.search(words))


def plain_words(text: str) -> str:
    """On one line and in lower case, without addresses and links, whose words mean nothing."""
    text = _ADDRESS.sub(" ", _LINK.sub(" ", text.lower().replace("’", "'")))
    return " ".join(text.split())
