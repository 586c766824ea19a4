"""The data folder, which only its owner may read."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from config import CHECKOUT


def folder(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("MAILTIDE_DATA_DIR") or CHECKOUT / "data").expanduser().resolve()


def secret_key(data_folder: Path) -> str:
    path = private_file(data_folder / "secret_key", secrets.token_urlsafe(50))
    if key := path.read_text().strip():
        return key
    raise ImproperlyConfigured(
        f"{path} is empty. Restore it from a backup, or delete it to get a new key and "
        "enter each mailbox's password again."
    )


def private_file(path: Path, content: str = "") -> Path:
    """Create the file with mode 0600, unless it exists."""
    try:
        if not path.exists():
            _make_private_folder(path.parent)
            _create_atomically(path, content)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot create {path}: {error.strerror}. Point MAILTIDE_DATA_DIR at a folder "
            "that this user may write."
        ) from None
    return path


def _make_private_folder(path: Path) -> None:
    if not path.parent.exists():
        _make_private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)


def _create_atomically(path: Path, content: str) -> None:
    # A link never replaces a file and never shows half of one, so processes that start
    # together agree on the content.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, path)
