from django.contrib import admin

from mailboxes.admin.scope import RecordAdmin
from polling.models import StoredMessage


@admin.register(StoredMessage)
class MessageAdmin(RecordAdmin):
    workspace_path = "mailbox__workspace"
    list_display = ["__str__", "from_address", "mailbox", "received_at"]
    list_select_related = ["mailbox"]
