import ssl
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django.db import DatabaseError, connection

from mailboxes.conf import Settings, find_problems, get_settings
from mailboxes.credentials.encryption import decrypt
from mailboxes.failures.errors import OwnFault
from mailboxes.models import Mailbox
from mailboxes.models.clock import NOW_SQL
from mailboxes.network.tls import tls_context

SECRETS_TO_TRY = 100


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    if problems := find_problems():
        hint = f"The keys are {', '.join(Settings.model_fields)}. Any time is in seconds."
        return [Error(problem, hint=hint, id="mailboxes.E001") for problem in problems]
    try:
        tls_context()
    except (ssl.SSLError, PermissionError):
        hint = "Point it at a readable file of PEM certificates."
        return [Error("MAILTIDE['CA_FILE'] cannot be loaded.", hint=hint, id="mailboxes.E002")]
    return []


def check_database(**kwargs: Any) -> list[CheckMessage]:
    problems: list[CheckMessage] = []
    database = connection.settings_dict
    on_sqlite = connection.vendor == "sqlite"
    if not settings.USE_TZ or (on_sqlite and connection.timezone_name != "UTC"):
        problems.append(
            Error(
                "Mailtide schedules by the database's clock, which needs times stored in UTC.",
                hint="Set USE_TZ = True and leave TIME_ZONE out of DATABASES['default'].",
                id="mailboxes.E003",
            )
        )
    if connection.vendor not in NOW_SQL or not connection.features.can_return_rows_from_bulk_insert:
        problems.append(
            Error(
                f"Mailtide does not run on this {connection.display_name} database.",
                hint="Use PostgreSQL, or SQLite 3.35 or newer, as the default database.",
                id="mailboxes.E004",
            )
        )
    mode = str(database["OPTIONS"].get("transaction_mode")).upper()
    if on_sqlite and mode not in ("IMMEDIATE", "EXCLUSIVE"):
        problems.append(
            Error(
                "SQLite needs IMMEDIATE transactions, or workers fail with 'database is locked'.",
                hint="Set DATABASES['default']['OPTIONS'] = {'transaction_mode': 'IMMEDIATE', "
                "'timeout': 30, 'init_command': 'PRAGMA journal_mode=WAL'}.",
                id="mailboxes.E005",
            )
        )
    return problems


def check_encryption_keys(**kwargs: Any) -> list[CheckMessage]:
    if find_problems() or get_settings().ENCRYPTION_KEYS:
        return []
    return [
        Warning(
            "Stored passwords are encrypted with SECRET_KEY, so changing it would lose them.",
            hint="Set MAILTIDE['ENCRYPTION_KEYS'], and run manage.py rotate_keys.",
            id="mailboxes.W001",
        )
    ]


def check_stored_secrets(**kwargs: Any) -> list[CheckMessage]:
    with suppress(DatabaseError):  # There may be no tables yet.
        if kwargs.get("databases") and not find_problems() and has_lost_its_key():
            hint = (
                "Put the old key in SECRET_KEY_FALLBACKS or MAILTIDE['ENCRYPTION_KEYS'], and run "
                "manage.py rotate_keys. If it is lost, enter each mailbox's credentials again."
            )
            return [Warning("No key opens the stored passwords.", hint=hint, id="mailboxes.W002")]
    return []


def has_lost_its_key() -> bool:
    """Where only some secrets are unreadable, each mailbox's own health says so."""
    secrets = Mailbox.objects.exclude(secret="").values_list("secret", flat=True)[:SECRETS_TO_TRY]
    for secret in secrets:
        with suppress(OwnFault):
            decrypt(secret)
            return False
    return bool(secrets)
