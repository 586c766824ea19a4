"""Each is sent once per delivery, with `message`, `handler` (its name) and `reason`."""

from django.dispatch import Signal

__all__ = ["delivery_dead", "message_unhandled"]

message_unhandled = Signal()
delivery_dead = Signal()
