from django.dispatch import Signal

# Private: lets `polling` start a sweep at once, without this app knowing about it.
poll_requested = Signal()
