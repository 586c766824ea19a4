"""What the workers put in the log, and what they keep out of it."""

import logging
import threading
from typing import Any

from mailboxes.failures.errors import describe_safely
from polling.monitoring.notices import announce_if_disk_is_full, is_disk_full

logger = logging.getLogger(__name__)

OUR_TASKS = "polling.tasks."
SCHEDULE_NAME = "Mailtide"


def show_log_unless_configured() -> None:
    """A new project has no `LOGGING`, and its cluster would say nothing of the mail."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    for ours in map(logging.getLogger, ["mailboxes", "polling"]):
        if not ours.hasHandlers():
            ours.addHandler(handler)
            ours.setLevel(ours.level or logging.INFO)


def log_failure(what: str, error: Exception) -> None:
    """Without the error's text, which may quote mail. A full disk fails all, so it is said once."""
    if is_disk_full(error):
        announce_if_disk_is_full(error)
    else:
        logger.error("%s failed:\n%s", what, describe_safely(error))


class QuietTasks(logging.Filter):
    """Drops django-q2's routine lines about our tasks. The project's tasks keep theirs."""

    def __init__(self) -> None:
        super().__init__()
        self._last_queued = threading.local()  # The line "Enqueued" does not name its task.

    def on_task_queued(self, task: dict[str, Any], **kwargs: Any) -> None:
        self._last_queued.is_ours = str(task["func"]).startswith(OUR_TASKS)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and (error := record.exc_info[1]) and is_disk_full(error):
            announce_if_disk_is_full(error)
            return False
        if record.levelno > logging.INFO:
            return True
        line = record.getMessage()
        if line.startswith("Enqueued"):
            return not getattr(self._last_queued, "is_ours", False)
        return OUR_TASKS not in line and f"[{SCHEDULE_NAME}]" not in line


quiet_tasks = QuietTasks()
