"""Turn environment variables into settings. An empty variable counts as unset."""

import json
import re
import zoneinfo
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin
from urllib.parse import SplitResult, urlsplit

import dj_database_url
from django.conf import global_settings
from django.core.exceptions import ImproperlyConfigured

from config import data
from mailboxes.conf import Settings

SITE_KEYS = {"DATA_DIR", "DEMO", "PORT", "SECRET_KEY", "STORAGES", "TIME_ZONE"}

SQLITE = "django.db.backends.sqlite3"
SQLITE_OPTIONS = {
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    # A transaction that read first cannot wait for the write lock, so take it at the start.
    "transaction_mode": "IMMEDIATE",
    "timeout": 30,
}


def database(environ: Mapping[str, str]) -> dict[str, Any]:
    settings: dict[str, Any]
    if url := environ.get("DATABASE_URL"):
        settings = _parse_database_url(url)
    else:
        path = data.private_file(data.folder(environ) / data.DATABASE)
        settings = {"ENGINE": SQLITE, "NAME": path}
    if settings["ENGINE"] == SQLITE:
        settings["OPTIONS"] = {**SQLITE_OPTIONS, **settings.get("OPTIONS", {})}
    return {
        **settings,
        "CONN_MAX_AGE": 600,
        "CONN_HEALTH_CHECKS": True,
        # They outlive a transaction, which PgBouncer's transaction pooling does not allow.
        "DISABLE_SERVER_SIDE_CURSORS": True,
    }


def _parse_database_url(url: str) -> dict[str, Any]:
    try:
        return dict(dj_database_url.parse(url))
    except ValueError:
        raise ImproperlyConfigured(
            "DATABASE_URL must look like postgres://user:password@host:5432/name, with "
            "special characters percent-encoded."
        ) from None


def port(environ: Mapping[str, str]) -> int:
    text = environ.get("MAILTIDE_PORT") or "8000"
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise ImproperlyConfigured(f"MAILTIDE_PORT must be from 1 to 65535, not {text!r}.")
    return int(text)


def site_url(environ: Mapping[str, str]) -> SplitResult | None:
    if not (text := environ.get("MAILTIDE_SITE_URL")):
        return None
    if not re.fullmatch(r"https://[a-z0-9.-]+(:[0-9]{1,5})?/?", text.lower()):
        raise ImproperlyConfigured(
            "MAILTIDE_SITE_URL must be an https address with no path, such as "
            "https://mail.example.com."
        )
    return urlsplit(text.lower().removesuffix("/"))


def time_zone(environ: Mapping[str, str]) -> str:
    if not (name := environ.get("MAILTIDE_TIME_ZONE")):
        return "UTC"
    try:
        return zoneinfo.ZoneInfo(name).key
    except (KeyError, OSError, ValueError):
        raise ImproperlyConfigured(
            f"MAILTIDE_TIME_ZONE must be a name such as Europe/Paris, not {name!r}."
        ) from None


def storages(environ: Mapping[str, str]) -> dict[str, Any]:
    added = _parse_json("STORAGES", environ.get("MAILTIDE_STORAGES") or "{}")
    if not (isinstance(added, dict) and all(isinstance(one, dict) for one in added.values())):
        raise ImproperlyConfigured(
            'MAILTIDE_STORAGES must look like {"mail": {"BACKEND": "...", "OPTIONS": {...}}}.'
        )
    return global_settings.STORAGES | added


def mailtide_setting(environ: Mapping[str, str]) -> dict[str, object]:
    """Give each value its shape. The system checks judge it, and report unknown keys."""
    texts = {
        name.removeprefix("MAILTIDE_"): text.strip()
        for name, text in environ.items()
        if name.startswith("MAILTIDE_")
    }
    return {key: _parse(key, text) for key, text in texts.items() if text and key not in SITE_KEYS}


def _parse(key: str, text: str) -> object:
    if key not in Settings.model_fields:
        return text
    field = Settings.model_fields[key]
    types, default = _accepted_types(field.annotation), field.get_default(call_default_factory=True)
    if text.lower() == "none" and (NoneType in types or not default):
        return None if NoneType in types else default
    if list in types:
        return _split(text)
    if text.startswith("{") and str not in types:
        return _parse_json(key, text)
    return _parse_handlers(text) if key == "HANDLERS" else text


def _accepted_types(annotation: object) -> list[object]:
    is_union = get_origin(annotation) in (Union, UnionType)
    choices = get_args(annotation) if is_union else (annotation,)
    return [get_origin(choice) or choice for choice in choices]


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _parse_json(key: str, text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ImproperlyConfigured(f"MAILTIDE_{key} is not valid JSON: {error}.") from None


def _parse_handlers(text: str) -> dict[str, str]:
    handlers: dict[str, str] = {}
    for item in _split(text):
        name, _, path = (part.strip() for part in item.partition("="))
        if not name or not path or name in handlers:
            raise ImproperlyConfigured(
                f"MAILTIDE_HANDLERS cannot take {item!r}. Write each handler as "
                "name=dotted.path, under a name of its own, with commas between them."
            )
        handlers[name] = path
    return handlers
