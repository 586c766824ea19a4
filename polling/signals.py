"""Each is sent once per delivery, with `message`, `handler` (its name) and `reason`."""

from django.dispatch import Signal

message_unhandled = Signal()
delivery_dead = Signal()
