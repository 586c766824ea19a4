"""What an operator can do to mailboxes: from the list, and from one mailbox's page."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import path
from django.views.decorators.http import require_POST

from mailboxes.admin.scope import ScopedAdmin
from mailboxes.models import Mailbox

ACTIONS = ["reset_backoff", "poll_now", "pause", "resume"]


class Operations(ScopedAdmin):
    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(require_POST(self.operate))
        # A connection test must not hold a transaction open while it waits for the server.
        view = transaction.non_atomic_requests(view)
        return [path("<int:pk>/do/", view, name="mailboxes_mailbox_do"), *super().get_urls()]

    def operate(self, request: HttpRequest, pk: int) -> HttpResponse:
        mailbox = get_object_or_404(self.get_queryset(request), pk=pk)
        if not self.has_change_permission(request, mailbox):
            raise PermissionDenied
        action = request.POST.get("action")
        if action == "test_connection":
            context = {
                **self.admin_site.each_context(request),
                "title": f"Connection test of {mailbox}",
                "mailbox": mailbox,
                "test": mailbox.test_connection(),
            }
            return TemplateResponse(request, "admin/mailboxes/mailbox/test.html", context)
        if action in ACTIONS:
            getattr(self, action)(request, [mailbox])
        return redirect("admin:mailboxes_mailbox_change", pk)

    @admin.action(description="Reset backoff", permissions=["change"])
    def reset_backoff(self, request: HttpRequest, chosen: Iterable[Mailbox]) -> None:
        for mailbox in (mailboxes := list(chosen)):
            mailbox.reset_backoff(by=request.user)
        self.message_user(request, f"Reset the backoff of {_counted(mailboxes)}.")

    @admin.action(description="Poll now", permissions=["change"])
    def poll_now(self, request: HttpRequest, chosen: Iterable[Mailbox]) -> None:
        active = [mailbox for mailbox in chosen if mailbox.status == Mailbox.Status.ACTIVE]
        for mailbox in active:
            mailbox.poll_now()
        if active:
            self.message_user(request, f"Queued a poll of {_counted(active)}.")
        if paused := [mailbox for mailbox in chosen if mailbox.status != Mailbox.Status.ACTIVE]:
            self.message_user(request, f"Resume {_counted(paused)} first.", messages.WARNING)

    @admin.action(description="Pause", permissions=["change"])
    def pause(self, request: HttpRequest, chosen: Iterable[Mailbox]) -> None:
        for mailbox in (mailboxes := list(chosen)):
            mailbox.pause(by=request.user)
        self.message_user(request, f"Paused {_counted(mailboxes)}.")

    @admin.action(description="Resume", permissions=["change"])
    def resume(self, request: HttpRequest, chosen: Iterable[Mailbox]) -> None:
        for mailbox in (mailboxes := list(chosen)):
            mailbox.resume(by=request.user)
        self.message_user(request, f"Resumed {_counted(mailboxes)}.")


def _counted(mailboxes: list[Mailbox]) -> str:
    return str(mailboxes[0]) if len(mailboxes) == 1 else f"{len(mailboxes):,} mailboxes"
