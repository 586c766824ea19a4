import django.core.validators
import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

import mailboxes.models.mailbox


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Mailbox",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "next_poll_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
                ("claimed_at", models.DateTimeField(editable=False, null=True)),
                ("last_success_at", models.DateTimeField(editable=False, null=True)),
                ("lease_token", models.UUIDField(editable=False, null=True)),
                ("lease_expires_at", models.DateTimeField(editable=False, null=True)),
                ("generation", models.PositiveIntegerField(default=0, editable=False)),
                ("address", models.EmailField(max_length=254)),
                (
                    "status",
                    models.CharField(
                        choices=[("active", "Active"), ("paused", "Paused")],
                        default="active",
                        editable=False,
                        max_length=10,
                    ),
                ),
                (
                    "provider",
                    models.CharField(
                        choices=[("imap", "IMAP"), ("gmail", "Gmail"), ("graph", "Microsoft 365")],
                        default="imap",
                        max_length=10,
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        blank=True, help_text="Empty means the address.", max_length=254
                    ),
                ),
                (
                    "auth",
                    models.CharField(
                        choices=[
                            ("password", "Password"),
                            ("google", "Connected with Google"),
                            ("microsoft", "Connected with Microsoft"),
                            ("service_account", "Google service account"),
                            ("app_only", "Microsoft app-only access"),
                        ],
                        default="password",
                        editable=False,
                        max_length=20,
                    ),
                ),
                ("secret", models.TextField(editable=False)),
                ("access_token", models.TextField(default="", editable=False)),
                ("access_token_expires_at", models.DateTimeField(editable=False, null=True)),
                ("oauth_account", models.CharField(default="", editable=False, max_length=254)),
                ("oauth_address", models.CharField(default="", editable=False, max_length=254)),
                (
                    "tenant",
                    models.CharField(
                        blank=True,
                        help_text="The directory's id or domain.",
                        max_length=253,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9][A-Za-z0-9.-]*\\Z", "Give its id or its domain."
                            )
                        ],
                    ),
                ),
                ("client_id", models.CharField(blank=True, max_length=100)),
                ("smtp_host", models.CharField(blank=True, max_length=253)),
                ("smtp_port", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "smtp_security",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("tls", "TLS"),
                            ("starttls", "STARTTLS"),
                            ("none", "None (plain text)"),
                        ],
                        max_length=10,
                        verbose_name="SMTP security",
                    ),
                ),
                (
                    "can_send",
                    models.BooleanField(
                        default=False,
                        help_text="Also ask Google or Microsoft for the right to send.",
                    ),
                ),
                ("folders", models.JSONField(default=mailboxes.models.mailbox.inbox_only)),
                ("since", models.DateTimeField(blank=True, null=True)),
                (
                    "mark_read",
                    models.BooleanField(
                        default=False,
                        help_text="Mark a message as read once every handler is done with it.",
                    ),
                ),
                (
                    "move_to",
                    models.CharField(
                        blank=True,
                        help_text="Move a message to this folder once every handler is done with it.",
                        max_length=255,
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "mailboxes",
            },
        ),
        migrations.CreateModel(
            name="MailboxEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("failing", "Began failing"),
                            ("recovered", "Recovered"),
                            ("paused", "Paused"),
                            ("resumed", "Resumed"),
                            ("reset", "Backoff reset"),
                            ("reconfigured", "Credentials or server changed"),
                        ],
                        max_length=20,
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=40)),
                ("actor", models.CharField(blank=True, max_length=254)),
                ("at", models.DateTimeField()),
                (
                    "mailbox",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="mailboxes.mailbox",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Server",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "provider",
                    models.CharField(
                        choices=[("imap", "IMAP"), ("gmail", "Gmail"), ("graph", "Microsoft 365")],
                        default="imap",
                        max_length=10,
                    ),
                ),
                ("host", models.CharField(max_length=253)),
                ("port", models.PositiveIntegerField()),
                (
                    "security",
                    models.CharField(
                        choices=[
                            ("tls", "TLS"),
                            ("starttls", "STARTTLS"),
                            ("none", "None (plain text)"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "max_polls",
                    models.PositiveIntegerField(
                        default=50,
                        help_text="The most connections that all workers together open to this server.",
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="simultaneous polls",
                    ),
                ),
                ("connect_failures", models.PositiveIntegerField(default=0, editable=False)),
                ("failure_reason", models.CharField(default="", editable=False, max_length=40)),
                ("unreachable_since", models.DateTimeField(editable=False, null=True)),
                ("back_at", models.DateTimeField(editable=False, null=True)),
                ("next_probe_at", models.DateTimeField(editable=False, null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("next_probe_at__isnull", False)),
                        fields=["next_probe_at"],
                        name="server_down",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("host", "port", "security", "provider"), name="server_is_unique"
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="mailbox",
            name="server",
            field=models.ForeignKey(
                db_index=False,
                editable=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="mailboxes",
                to="mailboxes.server",
            ),
        ),
        migrations.CreateModel(
            name="Workspace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.SlugField(unique=True)),
                ("name", models.CharField(max_length=200)),
                (
                    "members",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Staff who may see this workspace in the admin. Superusers see all.",
                        related_name="mailtide_workspaces",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["slug"],
            },
        ),
        migrations.AddField(
            model_name="mailbox",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="mailboxes",
                to="mailboxes.workspace",
            ),
        ),
        migrations.AddIndex(
            model_name="mailbox",
            index=models.Index(fields=["next_poll_at"], name="mailbox_next_poll"),
        ),
        migrations.AddIndex(
            model_name="mailbox",
            index=models.Index(fields=["server", "next_poll_at"], name="mailbox_by_server"),
        ),
        migrations.AddIndex(
            model_name="mailbox",
            index=models.Index(fields=["workspace", "next_poll_at"], name="mailbox_by_workspace"),
        ),
        migrations.AddIndex(
            model_name="mailbox",
            index=models.Index(
                condition=models.Q(("lease_expires_at__isnull", False)),
                fields=["lease_expires_at", "server"],
                name="mailbox_leased",
            ),
        ),
        migrations.AddConstraint(
            model_name="mailbox",
            constraint=models.UniqueConstraint(
                fields=("address", "workspace"), name="mailbox_is_unique"
            ),
        ),
        migrations.AddConstraint(
            model_name="mailbox",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("lease_token", None), ("lease_expires_at__isnull", False), _connector="OR"
                ),
                name="mailbox_lease_expires",
            ),
        ),
    ]
