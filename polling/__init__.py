from polling.message import Message
from polling.outcomes import GiveUp, RetryLater

__all__ = ["GiveUp", "Message", "RetryLater"]
