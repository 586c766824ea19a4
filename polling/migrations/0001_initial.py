import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("mailboxes", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, verbose_name="id")),
                ("received_at", models.DateTimeField(verbose_name="received")),
                ("subject", models.CharField(blank=True, max_length=255)),
                ("from_address", models.CharField(blank=True, max_length=255, verbose_name="from")),
                (
                    "message_id",
                    models.CharField(blank=True, max_length=255, verbose_name="Message-ID"),
                ),
                ("thread_id", models.CharField(blank=True, max_length=255)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("message", "Message"),
                            ("reply", "Reply"),
                            ("auto_reply", "Auto-reply"),
                            ("bounce", "Bounce"),
                            ("complaint", "Complaint"),
                            ("delivered", "Delivered"),
                        ],
                        default="message",
                        max_length=20,
                    ),
                ),
                ("size", models.PositiveIntegerField()),
                (
                    "mailbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="mailboxes.mailbox",
                    ),
                ),
            ],
            options={
                "verbose_name": "message",
            },
        ),
        migrations.CreateModel(
            name="ModelEndpoint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField(null=True)),
                ("calls", models.PositiveIntegerField(default=0)),
                ("capped_on", models.DateField(null=True)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("retry_after", models.DateTimeField(null=True)),
                ("problem", models.CharField(blank=True, max_length=100)),
            ],
        ),
        migrations.CreateModel(
            name="Sweep",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("started_at", models.DateTimeField(db_index=True, verbose_name="started")),
                ("finished_at", models.DateTimeField(null=True, verbose_name="finished")),
                ("polled", models.PositiveIntegerField(default=0)),
                ("failed", models.PositiveIntegerField(default=0)),
                ("stored", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Body",
            fields=[
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="body",
                        serialize=False,
                        to="polling.storedmessage",
                    ),
                ),
                ("stored_at", models.DateTimeField(db_index=True)),
                ("raw", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Cursor",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("folder", models.CharField(max_length=255)),
                ("epoch", models.CharField(max_length=32)),
                ("since", models.DateTimeField(null=True)),
                ("state", models.JSONField(default=dict)),
                ("renumbered", models.BooleanField(default=False)),
                (
                    "mailbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="mailboxes.mailbox",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("channel", models.CharField(max_length=10)),
                (
                    "topic",
                    models.CharField(
                        choices=[
                            ("failing", "Failing"),
                            ("recovered", "Recovered"),
                            ("unhandled", "Mail left unhandled"),
                            ("dead", "Dead letters"),
                        ],
                        max_length=10,
                    ),
                ),
                ("line", models.TextField()),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(db_index=True)),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("lease_token", models.UUIDField(null=True)),
                (
                    "mailbox",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="mailboxes.mailbox",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Place",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("folder", models.CharField(max_length=255)),
                ("epoch", models.CharField(max_length=32)),
                ("ref", models.CharField(max_length=512, verbose_name="UID or id")),
                ("to_file", models.BooleanField(default=False)),
                (
                    "skipped",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("vanished", "Gone before it could be fetched"),
                            ("too_old", "From before the start date"),
                            ("too_large", "Larger than MAX_MESSAGE_SIZE"),
                            ("unfetchable", "The server did not hand it over"),
                            ("too_slow", "It did not arrive within POLL_TIMEOUT"),
                        ],
                        max_length=20,
                        verbose_name="cause",
                    ),
                ),
                ("size", models.PositiveBigIntegerField(null=True)),
                ("failed_fetches", models.PositiveIntegerField(default=0)),
                ("retry_at", models.DateTimeField(null=True, verbose_name="next try")),
                (
                    "mailbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="mailboxes.mailbox",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="places",
                        to="polling.storedmessage",
                    ),
                ),
            ],
            options={
                "verbose_name": "skipped message",
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("handler", models.CharField(max_length=100)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("waiting", "Left unhandled"),
                            ("retrying", "Retrying"),
                            ("done", "Done"),
                            ("dead", "Dead letter"),
                            ("dismissed", "Dismissed"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(null=True, verbose_name="next try")),
                ("lease_token", models.UUIDField(null=True)),
                ("waiting_since", models.DateTimeField(null=True, verbose_name="unhandled since")),
                (
                    "death",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("gave_up", "The handler gave up"),
                            ("kept_failing", "The handler kept failing"),
                            ("never_handled", "Never handled"),
                            ("lost_workers", "It kept killing or hanging its worker"),
                            ("no_body", "The message's body is no longer kept"),
                        ],
                        max_length=20,
                        verbose_name="cause of death",
                    ),
                ),
                ("note", models.TextField(blank=True)),
                (
                    "mailbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="mailboxes.mailbox",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="deliveries",
                        to="polling.storedmessage",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="mailboxes.workspace",
                    ),
                ),
                (
                    "sweep",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="polling.sweep",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("question", models.CharField(max_length=16)),
                ("model", models.CharField(max_length=200)),
                ("category", models.CharField(blank=True, max_length=50)),
                ("reason", models.CharField(blank=True, max_length=50)),
                ("confidence", models.FloatField(default=0)),
                ("bad_answers", models.PositiveIntegerField(default=0)),
                ("input_tokens", models.PositiveIntegerField(default=0)),
                ("output_tokens", models.PositiveIntegerField(default=0)),
                (
                    "mailbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="mailboxes.mailbox",
                    ),
                ),
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="verdict",
                        to="polling.storedmessage",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Activity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("hour", models.DateTimeField()),
                ("polls", models.PositiveIntegerField(default=0)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("messages", models.PositiveIntegerField(default=0)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="mailboxes.workspace",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("hour", "workspace"), name="one_activity")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="storedmessage",
            index=models.Index(fields=["mailbox", "received_at"], name="message_by_mailbox"),
        ),
        migrations.AddIndex(
            model_name="storedmessage",
            index=models.Index(fields=["received_at"], name="message_by_arrival"),
        ),
        migrations.AddConstraint(
            model_name="storedmessage",
            constraint=models.UniqueConstraint(fields=("digest",), name="message_is_unique"),
        ),
        migrations.AddConstraint(
            model_name="cursor",
            constraint=models.UniqueConstraint(fields=("mailbox", "folder"), name="one_cursor"),
        ),
        migrations.AddIndex(
            model_name="place",
            index=models.Index(
                condition=models.Q(("message", None)), fields=["mailbox"], name="place_skipped"
            ),
        ),
        migrations.AddIndex(
            model_name="place",
            index=models.Index(
                condition=models.Q(("to_file", True)), fields=["mailbox"], name="place_to_file"
            ),
        ),
        migrations.AddConstraint(
            model_name="place",
            constraint=models.UniqueConstraint(
                fields=("mailbox", "folder", "epoch", "ref"), name="place_is_unique"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)),
                fields=["workspace", "mailbox", "due_at"],
                name="delivery_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["mailbox", "state"], name="delivery_by_mailbox"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["state"], name="delivery_by_state"),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(
                fields=("message", "handler"), name="delivery_is_unique"
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("due_at__isnull", False), ("state__in", ["queued", "waiting", "retrying"])
                    ),
                    models.Q(
                        models.Q(("state__in", ["queued", "waiting", "retrying"]), _negated=True),
                        ("due_at", None),
                        ("lease_token", None),
                    ),
                    _connector="OR",
                ),
                name="open_deliveries_are_scheduled",
            ),
        ),
    ]
