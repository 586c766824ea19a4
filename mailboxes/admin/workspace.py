from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from mailboxes.admin.scope import ErasesMail, sees_all
from mailboxes.models import Workspace


@admin.register(Workspace)
class WorkspaceAdmin(ErasesMail):
    workspace_path = "pk"
    list_display = ["name", "slug"]
    search_fields = ["name", "slug"]
    filter_horizontal = ["members"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return sees_all(request)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        # Slugs decide which handlers get mail, and the list of users spans all workspaces.
        return ["name", "slug", "members"] if sees_all(request) else ["name"]
