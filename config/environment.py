"""Turn environment variables into settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dj_database_url

from config import data

SQLITE_OPTIONS = {
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    # A transaction that read first cannot wait for the write lock, so take it at the start.
    "transaction_mode": "IMMEDIATE",
    "timeout": 30,
}


def database(url: str | None, data_folder: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
    if url:
        settings = {**dj_database_url.parse(url), **settings}
    else:
        settings["ENGINE"] = "django.db.backends.sqlite3"
        settings["NAME"] = data.make_private(data_folder) / "mailtide.sqlite3"
    if settings["ENGINE"] == "django.db.backends.sqlite3":
        settings["OPTIONS"] = {**SQLITE_OPTIONS, **settings.get("OPTIONS", {})}
    else:
        # They outlive a transaction, which PgBouncer's transaction pooling does not allow.
        settings["DISABLE_SERVER_SIDE_CURSORS"] = True
    return settings


def mailtide_setting(environ: Mapping[str, str]) -> dict[str, object]:
    return {}
