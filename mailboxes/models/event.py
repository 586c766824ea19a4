from django.db import models

from mailboxes.reasons import REASONS

KEPT_PER_MAILBOX = 50


class MailboxEvent(models.Model):
    """One line of a mailbox's timeline."""

    class Kind(models.TextChoices):
        FAILING = "failing", "Began failing"
        RECOVERED = "recovered", "Recovered"
        PAUSED = "paused", "Paused"
        RESUMED = "resumed", "Resumed"
        RESET = "reset", "Backoff reset"
        RECONFIGURED = "reconfigured", "Credentials or server changed"

    mailbox = models.ForeignKey("mailboxes.Mailbox", models.CASCADE, related_name="events")
    kind = models.CharField(max_length=20, choices=Kind)
    reason = models.CharField(max_length=40, blank=True)
    actor = models.CharField(max_length=254, blank=True)
    at = models.DateTimeField()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        text = self.get_kind_display() + (f" by {self.actor}" if self.actor else "")
        return f"{text}. {REASONS[self.reason].what_happened}." if self.reason in REASONS else text
