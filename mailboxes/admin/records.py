"""The pages of rows that only Mailtide writes."""

from typing import Any

from django.contrib import admin
from django.db import connection
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from mailboxes.admin.base import ScopedAdmin, link_to
from mailboxes.admin.lists import MailboxFilter, chosen_mailbox
from mailboxes.admin.paging import CursorList
from mailboxes.admin.scope import sees_all, sees_several_workspaces, visible, visible_workspaces
from mailboxes.models import Mailbox
from mailboxes.models.large_queries import by_id_if_few


class RecordAdmin(ScopedAdmin):
    """The change permission allows their actions."""

    change_form_template = "mailtide/record.html"
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50

    def facts(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """What the row's page shows, by label. Empty ones are left out."""
        return {}

    def title_of(self, row: Any) -> str:
        return str(row)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[CursorList]:
        return CursorList

    def rows_by_key(self, rows: QuerySet[Any], keys: list[int]) -> QuerySet[Any]:
        return rows.filter(pk__in=keys)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None and super().has_change_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return []

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        row = context["original"]
        facts = {label: fact for label, fact in self.facts(request, row).items() if fact}
        context |= {"title": self.title_of(row), "subtitle": None, "facts": facts}
        return super().render_change_form(request, context, *args, **kw)


class MailRecordAdmin(RecordAdmin):
    """For rows with a `mailbox`. It is named with its workspace for those who see several."""

    workspace_path = "mailbox__workspace"

    def get_list_filter(self, request: HttpRequest) -> Any:
        return [MailboxFilter, *super().get_list_filter(request)]

    def get_list_display(self, request: HttpRequest) -> Any:
        mailbox = "mailbox_in_workspace" if sees_several_workspaces(request) else "mailbox_address"
        return [mailbox if one == "mailbox" else one for one in super().get_list_display(request)]

    def all_rows(self) -> Any:
        """Of every workspace, with what the pages need of them."""
        # Not a join, which makes the database sort a million rows to show fifty.
        return self.model.objects.prefetch_related("mailbox__workspace")

    def rows_by_key(self, rows: QuerySet[Any], keys: list[int]) -> QuerySet[Any]:
        """The keys must be of `rows`. With its conditions too, SQLite would not look them up."""
        found: QuerySet[Any] = self.all_rows().filter(pk__in=keys)
        return found.order_by(*rows.query.order_by)

    def get_queryset(self, request: HttpRequest) -> Any:
        rows = self.all_rows().order_by(*self.get_ordering(request))
        if sees_all(request) or connection.vendor != "postgresql":
            return visible(request, rows, self.workspace_path)
        owner = self.workspace_path.removesuffix("__workspace")
        owners = by_id_if_few(visible_workspaces(request))
        if owner == "mailbox":
            owners = by_id_if_few(Mailbox.objects.filter(workspace__in=owners))
        return rows.filter(**{f"{owner}__in": owners})

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        mailbox = chosen_mailbox(request)
        subtitle = mailbox and f"Of {mailbox}" + _in_workspace(request, mailbox)
        return super().changelist_view(request, {"subtitle": subtitle, **(extra_context or {})})

    def mailbox_fact(self, request: HttpRequest, row: Any) -> str:
        return format_html(
            "{}{}", link_to(request, row.mailbox), _in_workspace(request, row.mailbox)
        )

    @admin.display(description="Mailbox")
    def mailbox_address(self, row: Any) -> str:
        return str(row.mailbox)

    @admin.display(description="Mailbox")
    def mailbox_in_workspace(self, row: Any) -> str:
        return two_lines(row.mailbox, row.mailbox.workspace)


def two_lines(first: object, second: object) -> str:
    return format_html('{}<span class="mt-aside">{}</span>', first, second)


def _in_workspace(request: HttpRequest, mailbox: Mailbox) -> str:
    return f", in {mailbox.workspace}" if sees_several_workspaces(request) else ""
