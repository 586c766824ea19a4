from django.db import models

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
        return self.get_kind_display()
