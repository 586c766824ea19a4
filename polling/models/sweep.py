from django.db import models


class Sweep(models.Model):
    """One sweep's counters. What became of its mail is counted from its deliveries."""

    started_at = models.DateTimeField("started", db_index=True)
    finished_at = models.DateTimeField("finished", null=True)
    polled = models.PositiveIntegerField(default=0)
    failed = models.PositiveIntegerField(default=0)
    stored = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"Sweep {self.pk}"
