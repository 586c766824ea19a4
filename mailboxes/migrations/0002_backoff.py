from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mailboxes", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="mailbox",
            name="poll_failed_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_failing_since",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_failure_class",
            field=models.CharField(
                choices=[
                    ("transport", "Transport"),
                    ("throttled", "Throttled"),
                    ("unknown", "Unknown"),
                    ("auth", "Auth"),
                    ("policy", "Policy"),
                ],
                default="",
                editable=False,
                max_length=10,
                verbose_name="failure class",
            ),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_failure_reason",
            field=models.CharField(default="", editable=False, max_length=40),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_failures",
            field=models.PositiveIntegerField(default=0, editable=False, verbose_name="failures"),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_fault",
            field=models.CharField(default="", editable=False, max_length=40),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_hint_until",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_incident",
            field=models.CharField(default="", editable=False, max_length=10),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_incident_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_requested",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="mailbox",
            name="poll_retry_after",
            field=models.DateTimeField(editable=False, null=True),
        ),
    ]
