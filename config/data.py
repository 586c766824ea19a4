"""The data folder, which only its owner may read."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def data_folder() -> Path:
    return Path(os.environ.get("MAILTIDE_DATA_DIR") or CHECKOUT / "data").expanduser().resolve()


def make_private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def secret_key(folder: Path) -> str:
    path = folder / "secret_key"
    if not path.exists():
        # A link never replaces a file and never shows half of one, so processes that
        # start together agree on the key. Temporary files have mode 0600.
        with tempfile.NamedTemporaryFile("w", dir=make_private(folder)) as draft:
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()
