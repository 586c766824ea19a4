"""Telling people, by Slack or email, or else in the log.

Each notice is a row, written in the transaction that makes it true, so none is lost or doubled.
After each tick there is one message per channel and topic, however many notices wait.
"""

import html
import json
import logging
import re
import time
from collections.abc import Callable

from django.core.mail import EmailMessage, get_connection

from mailboxes.conf import HOUR, get_settings
from mailboxes.failures.classifier import causes, classify
from mailboxes.failures.errors import printable
from mailboxes.models import Mailbox
from mailboxes.models.clock import Now
from mailboxes.network.post_json import post_json
from polling.models import Delivery, Notice, NoticeChannel, StoredMessage
from polling.models.delivery import Death
from polling.monitoring import disk

logger = logging.getLogger(__name__)


CHANNEL_TIMEOUT = 10

Channel = Callable[[str, str], None]
LOG = "log"  # The channel of a site that has set none.
QUOTE_MAIL = (Notice.Topic.UNHANDLED, Notice.Topic.DEAD, Notice.Topic.UNSENT)

DISK_FULL_REPEATED_AFTER = 6 * HOUR
DISK_FULL = (
    "The database cannot be written, as its disk is full. No mail is stored meanwhile, and none "
    "is lost: it stays on the servers. Make room, and polling goes on by itself."
)


def configured_channels() -> dict[str, Channel]:
    settings = get_settings()
    channels: dict[str, Channel] = {}
    if settings.SLACK_API_URL:
        channels["slack"] = _slack
    if settings.NOTICE_EMAILS:
        channels["email"] = _email
    return channels or {LOG: _log}


def _log(title: str, body: str) -> None:
    logger.warning("%s\n%s", title, body)


def _slack(title: str, body: str) -> None:
    # Slack's mentions and links all need "<". Its look-alikes act on a bare "@name" as well.
    text = re.sub(r"(?<![^\W_])@", "@\N{ZERO WIDTH SPACE}", html.escape(f"{title}\n{body}", False))
    payload = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    post_json(str(get_settings().SLACK_API_URL), json.dumps(payload), timeout=CHANNEL_TIMEOUT)


def _email(title: str, body: str) -> None:
    EmailMessage(
        title,
        body,
        to=get_settings().NOTICE_EMAILS,
        headers={"Auto-Submitted": "auto-generated"},
        connection=get_connection(timeout=CHANNEL_TIMEOUT),
    ).send()


def delivery_unhandled(delivery: Delivery, reason: str) -> None:
    _about_delivery(Notice.Topic.UNHANDLED, delivery, reason[:200] or "no reason given")


def delivery_dead(delivery: Delivery, death: Death) -> None:
    _about_delivery(Notice.Topic.DEAD, delivery, str(death.label))


def model_capped() -> None:
    add(
        Notice.Topic.UNHANDLED, "Triage has reached its DAILY_LIMIT. Mail waits until midnight UTC."
    )


def add(topic: str, line: str, mailbox: Mailbox | None = None) -> None:
    line = printable(line)
    for channel in configured_channels():
        if channel == LOG and mailbox and topic in QUOTE_MAIL:  # No erasure can reach a log.
            line = f"Mailbox {mailbox.pk}: the console names the mail and the cause."
            line += "" if topic == Notice.Topic.UNSENT else " So does list_deliveries."
        NoticeChannel.objects.get_or_create(name=channel)
        Notice.objects.create(
            channel=channel, topic=topic, line=line, mailbox=mailbox, created_at=Now(), due_at=Now()
        )


def _about_delivery(topic: str, delivery: Delivery, reason: str) -> None:
    message = StoredMessage.objects.select_related("mailbox").get(pk=delivery.message_id)
    mail = f"“{message}” from {message.from_address or 'an unknown sender'}"
    add(topic, f"{message.mailbox}: {mail} ({delivery.handler}: {reason})", message.mailbox)


# The one notice that cannot wait in a row, because the database has no room for one.


def is_disk_full(error: BaseException) -> bool:
    sqlite_codes = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
    return any(
        getattr(link, "sqlite_errorname", "") in sqlite_codes
        or getattr(link, "sqlstate", "") == "53100"
        for link in causes(error)
    )


def announce_if_disk_is_full(error: BaseException) -> None:
    if not is_disk_full(error):
        return
    disk.record_full()
    if _is_news():
        logger.error(DISK_FULL)
        for name, channel in configured_channels().items():
            try:
                if name != LOG:
                    channel("Mailtide: failing", DISK_FULL)
            except Exception as failure:
                logger.warning("Could not send a notice by %s (%s)", name, classify(failure).reason)


def _is_news() -> bool:
    """An empty file remembers the last time, for all of this machine's processes."""
    marker = disk.marker("disk-full")
    try:
        if marker.exists() and time.time() - marker.stat().st_mtime < DISK_FULL_REPEATED_AFTER:
            return False
        marker.touch()
    except OSError:
        return False  # With no way to remember, every task would send it.
    return True
