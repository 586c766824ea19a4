import sys

from django.apps import AppConfig, apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import connections
from django.db.backends.signals import connection_created
from django.db.models.signals import post_delete, post_migrate, pre_delete, pre_save

CLUSTER_COMMANDS = {"qcluster", "run_cluster", "run_listener", "run_sidecar"}


class PollingConfig(AppConfig):
    name = "polling"
    verbose_name = "Mail"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        if missing := [app for app in ("django_q", "mailboxes") if not apps.is_installed(app)]:
            raise ImproperlyConfigured(f"Mailtide needs {missing[0]!r} in INSTALLED_APPS.")

        from django_q.conf import logger as django_q_logger
        from django_q.signals import post_spawn, pre_enqueue, pre_execute

        from mailboxes.hooks import hooks
        from mailboxes.models import Mailbox, Workspace
        from polling import waking
        from polling.archive import deleting
        from polling.checks import (
            check_body_storage,
            check_cluster,
            check_handler_limits,
            check_handlers,
        )
        from polling.endpoints import operations
        from polling.models.search import let_sqlite_unpack
        from polling.monitoring import status
        from polling.outbox import direct_sends
        from polling.workers import cluster
        from polling.workers.log import quiet_tasks, show_log_unless_configured

        checks.register(check_cluster, "mailtide")
        checks.register(check_body_storage, "mailtide")
        checks.register(check_handlers, "mailtide")
        checks.register(check_handler_limits, "mailtide")

        hooks.on_poll_requested = waking.on_poll_requested
        hooks.on_mailbox_woken = waking.on_mailbox_woken
        hooks.health_causes = status.health_causes
        hooks.restore_ids = deleting.restore_ids
        hooks.note_connected = operations.note_connected
        hooks.erase_in_steps = deleting.erase_in_steps
        hooks.encrypt_secrets_anew = operations.encrypt_secrets_anew
        hooks.clear_to_send = direct_sends.clear_to_send
        hooks.note_reply = direct_sends.note_reply

        connection_created.connect(let_sqlite_unpack)
        for connection in connections.all(
            initialized_only=True
        ):  # Another app may have been first.
            let_sqlite_unpack(connection)
        pre_delete.connect(deleting.erase_the_rest, sender=Mailbox)
        pre_delete.connect(deleting.remember_id, sender=Mailbox)
        pre_save.connect(deleting.restore_id, sender=Mailbox)
        post_delete.connect(deleting.forget_ids, sender=Workspace)
        post_migrate.connect(cluster.install_schedule, sender=self)
        post_spawn.connect(waking.on_worker_started)
        post_spawn.connect(cluster.on_worker_started)
        pre_execute.connect(cluster.on_task_started)
        pre_enqueue.connect(quiet_tasks.on_task_queued)
        django_q_logger.addFilter(quiet_tasks)
        if CLUSTER_COMMANDS.intersection(sys.argv[1:2]):
            show_log_unless_configured()
        if sys.argv[1:2] == ["qcluster"]:  # It sends no signal before it forks.
            from polling.workers.plumbing import mend_cluster

            mend_cluster()
