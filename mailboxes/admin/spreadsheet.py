"""The admin's Import page and Export action."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import path

from mailboxes.admin.scope import ScopedAdmin
from mailboxes.models import Mailbox


class SpreadsheetViews(ScopedAdmin):
    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.upload)
        return [path("import/", view, name="mailboxes_mailbox_import"), *super().get_urls()]

    def upload(self, request: HttpRequest) -> HttpResponse:
        raise Http404

    @admin.action(description="Export as CSV", permissions=["view"])
    def export(self, request: HttpRequest, chosen: QuerySet[Mailbox]) -> HttpResponse:
        raise Http404
