from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.decorators import method_decorator
from django.views.decorators.debug import sensitive_post_parameters

from mailboxes import signals
from mailboxes.admin.connect import ConnectViews
from mailboxes.admin.scope import workspace_field
from mailboxes.admin.spreadsheet import SpreadsheetViews
from mailboxes.health import STATE_LABELS
from mailboxes.models import Mailbox
from mailboxes.models.mailbox import HEALTH_FILTERS
from mailboxes.options import SECRETS, MailboxForm
from mailboxes.reasons import REASONS


class HealthFilter(admin.SimpleListFilter):
    title = parameter_name = "health"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return list(STATE_LABELS.items())

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        condition = HEALTH_FILTERS.get(self.value() or "")
        return queryset.filter(condition) if condition else queryset


@admin.register(Mailbox)
class MailboxAdmin(ConnectViews, SpreadsheetViews):
    form = MailboxForm
    list_display = ["address", "state", "poll_failures", "reason", "next_try"]
    list_filter = [HealthFilter, "poll_failure_class"]
    list_select_related = ["server"]
    search_fields = ["address"]
    ordering = ["address"]
    readonly_fields = ["summary"]
    actions = ["reset_backoff", "poll_now", "pause", "resume", "export"]

    def get_fields(self, request: HttpRequest, obj: Mailbox | None = None) -> list[Any]:
        if obj and not self.has_change_permission(request, obj):
            return ["summary", "address", "server", "username", "mark_read", "move_to"]
        options = ["address", "provider", "host", "port", "security", "username", "password"]
        options += ["service_account_key", "tenant", "client_id", "client_secret"]
        options += ["smtp_host", "smtp_port", "smtp_security", "can_send"]
        options += ["folders", "since", "mark_read", "move_to"]
        return ["summary" if obj else "workspace", *options]

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return workspace_field(request)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        if mailbox := context["original"]:
            answers = signals.mailbox_panel.send(Mailbox, request=request, mailbox=mailbox)
            context["panels"] = [panel for _, panel in answers if panel]
        return super().render_change_form(request, context, *args, **kw)

    @method_decorator(sensitive_post_parameters(*SECRETS))
    def changeform_view(self, *args: Any, **kwargs: Any) -> HttpResponse:
        return super().changeform_view(*args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Mailbox, form: Any, change: bool) -> None:
        form.store(by=request.user)

    @admin.display(description="Health")
    def state(self, mailbox: Mailbox) -> str:
        return STATE_LABELS[mailbox.health.state]

    @admin.display(description="State")
    def summary(self, mailbox: Mailbox) -> str:
        return f"{mailbox.health.summary} {mailbox.health.remedy}"

    def reason(self, mailbox: Mailbox) -> str:
        reason = mailbox.health.reason
        return REASONS[reason].what_happened if reason else ""

    @admin.display(ordering="next_poll_at")
    def next_try(self, mailbox: Mailbox) -> Any:
        return mailbox.health.next_poll_at

    @admin.action(description="Reset backoff", permissions=["change"])
    def reset_backoff(self, request: HttpRequest, chosen: QuerySet[Mailbox]) -> None:
        self._apply(request, chosen, "Reset", lambda m: m.reset_backoff(by=request.user))

    @admin.action(description="Poll now", permissions=["change"])
    def poll_now(self, request: HttpRequest, chosen: QuerySet[Mailbox]) -> None:
        active = chosen.filter(status=Mailbox.Status.ACTIVE)
        self._apply(request, active, "Queued a poll of", Mailbox.poll_now)

    @admin.action(description="Pause", permissions=["change"])
    def pause(self, request: HttpRequest, chosen: QuerySet[Mailbox]) -> None:
        self._apply(request, chosen, "Paused", lambda m: m.pause(by=request.user))

    @admin.action(description="Resume", permissions=["change"])
    def resume(self, request: HttpRequest, chosen: QuerySet[Mailbox]) -> None:
        self._apply(request, chosen, "Resumed", lambda m: m.resume(by=request.user))

    def _apply(
        self,
        request: HttpRequest,
        chosen: QuerySet[Mailbox],
        verb: str,
        change: Callable[[Mailbox], None],
    ) -> None:
        for mailbox in chosen:
            change(mailbox)
        self.message_user(request, f"{verb} {len(chosen)} mailbox{'es' * (len(chosen) != 1)}.")
