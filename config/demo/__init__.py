"""`bin/start --demo`: the site with a local IMAP server and three mailboxes."""

from collections.abc import Mapping

from config import data


def environment(environ: Mapping[str, str]) -> dict[str, str]:
    """The demo's variables. The real site's database, keys and handlers are left out."""
    kept = ("MAILTIDE_SITE_URL", "MAILTIDE_TIME_ZONE")
    return {
        **{name: environ[name] for name in kept if name in environ},
        "MAILTIDE_DATA_DIR": str(data.folder(environ) / "demo"),
        "MAILTIDE_ALLOWED_NETWORKS": "127.0.0.1/32",
        "MAILTIDE_HANDLERS": "demo=config.demo.handlers.log_message",
        "MAILTIDE_POLL_INTERVAL": "60",
    }
