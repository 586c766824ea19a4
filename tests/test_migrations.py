from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django_q.models import Schedule

from mailboxes.models import Mailbox
from tests.support import command


def test_migrations_go_down_and_up_and_older_mailboxes_are_due(transactional_db):
    command("migrate", "mailboxes", "zero")
    before = MigrationExecutor(connection).migrate([("mailboxes", "0001_initial")]).apps
    try:
        old_mailbox = before.get_model("mailboxes", "Mailbox")
        assert not hasattr(old_mailbox, "poll_failures")
        old_mailbox.objects.create(
            address="old@example.com",
            workspace=before.get_model("mailboxes", "Workspace").objects.create(slug="old"),
            server=before.get_model("mailboxes", "Server").objects.create(host="h", port=1),
        )
    finally:
        command("migrate")
    assert [mailbox.address for mailbox in Mailbox.objects.due()] == ["old@example.com"]
    command("migrate")
    assert Schedule.objects.filter(func="polling.tasks.tick").count() == 1


def test_no_migration_is_missing(db):
    assert "No changes" in command("makemigrations", "--check", "--dry-run")
