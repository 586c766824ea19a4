import logging

from polling import Message

logger = logging.getLogger(__name__)


def log_message(message: Message) -> None:
    logger.info("Handled %r from %r", message.subject, message.from_address)
