"""The search box of the lists that are about mail, and the filters that go with it."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest

from mailboxes.admin.lists import chosen_mailbox
from mailboxes.admin.records import MailRecordAdmin
from mailboxes.admin.scope import visible
from mailboxes.models import Mailbox
from polling.archive.searching.filters import FILTERS, YesOrNo
from polling.archive.searching.finding import make_query, newest_keys
from polling.archive.searching.indexing import gaps_in_index
from polling.archive.searching.query import Query


class SearchesMail(MailRecordAdmin):
    """Finds rows by any word in their message."""

    search_fields = ["pk"]  # Django shows the box only if there is one.
    search_help_text = "By any word in the message or its files."
    most_matches = 1000  # Counting and sorting a million takes seconds, and nobody reads them.

    def matches(self, request: HttpRequest, rows: QuerySet[Any], typed: str) -> list[int]:
        """The keys of the newest, and of one more than is listed if there are more."""
        query = make_query(typed, {"include_removed": True})
        query.add(Q(Exists(rows.filter(message=OuterRef("pk")))))
        found = self.model.objects.filter(
            Exists(rows.filter(pk=OuterRef("pk"))), message__in=self.newest(request, query)
        )
        return sorted(found.values_list("pk", flat=True), reverse=True)

    def newest(self, request: HttpRequest, query: Query) -> list[int]:
        mailboxes = visible(request, Mailbox.objects.all())
        if "mailbox" in request.GET:
            mailboxes = mailboxes.filter(pk=getattr(chosen_mailbox(request), "pk", None))
        if query.is_cut:
            _warn(request, "That is too long, so only its start was searched for.")
        for gap in gaps_in_index(mailboxes) if query.terms else []:
            _warn(request, gap)
        return newest_keys(mailboxes, query, self.most_matches + 1)

    def is_searched(self, request: HttpRequest, typed: str) -> bool:
        return bool(typed.strip())

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        if not self.is_searched(request, search_term):
            return queryset, False
        try:
            keys = self.matches(request, queryset, search_term)
        except ValidationError as error:
            for name, problems in error.message_dict.items():
                _warn(request, f"{name}: {' '.join(problems)}")
            keys = []
        if len(keys) > (most := self.most_matches):
            _warn(request, f"Only the newest {most:,} matches are listed. Add a word or before:.")
        return self.rows_by_key(queryset, keys[:most]), False


def _warn(request: HttpRequest, text: str) -> None:
    if request.method == "GET":
        messages.warning(request, text)


class SearchFilter(admin.SimpleListFilter):
    """One of `FILTERS`. Unless it is yes or no, it shows only when the URL has it."""

    parameter_name: str

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        if isinstance(FILTERS[self.parameter_name].field, YesOrNo):
            return [("true", "Yes"), ("false", "No")]
        return [] if (value := self.value()) is None else [(value, value)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset  # The search applies it.


SEARCH_FILTERS = [
    type(name, (SearchFilter,), {"parameter_name": name, "title": title})
    for name in FILTERS
    for title in [name.removeprefix("is_").replace("_", " ")]
]


def filters_in(request: HttpRequest) -> dict[str, str]:
    return {name: request.GET[name] for name in FILTERS if name in request.GET}
