"""Finding the newest mail that meets a query."""

import re
from dataclasses import dataclass, fields
from datetime import datetime
from random import Random
from typing import Any

from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import Case, Count, F, Max, Q, QuerySet, When
from django.db.models.functions import Coalesce

from mailboxes.models import Mailbox, Workspace
from mailboxes.models.backoff import DELETING
from mailboxes.models.large_queries import by_id_if_few
from polling.archive.reading import fitting, read
from polling.archive.searching.filters import FILTERS, read_filters
from polling.archive.searching.query import Query, read_query
from polling.archive.searching.snippets import Highlighter
from polling.archive.searching.terms import Term, by_index, keys_with, read_entries
from polling.message import Message
from polling.models import IndexEntry, Participant, StoredMessage
from polling.models.search import unpack

LARGEST_PAGE = 1000
NEWEST_FIRST = ("-received_at", "-pk")
MOST_NAMED_TO_THE_INDEX = 50  # Of mailboxes.
LARGEST_PART = 2 / 3  # Of the site's mail. For more, it is quicker to search the whole index.
SAMPLE = 500
MOST_READ_AT_ONCE = 4000
# To get a match from the index takes as long as to read so many entries.
READS_PER_MATCH = {"sqlite": 0.1, "postgresql": 2}


@dataclass(frozen=True, kw_only=True)
class Match(Message):
    snippet: str = ""  # HTML that is safe to show, with what was sought in <mark>.


@dataclass(frozen=True)
class Page:
    items: list[Match]
    next: str | None


def search(
    query: str = "",
    *,
    workspace: Workspace | str | int,
    limit: int = 50,
    cursor: str | None = None,
    **filters: Any,
) -> Page:
    """A workspace's mail that meets the query and the filters, newest first."""
    mailboxes = Mailbox.objects.filter(~DELETING, workspace=Workspace.objects.require(workspace))
    return search_in(mailboxes, query, filters, limit=limit, cursor=cursor)


def search_in(
    mailboxes: QuerySet[Mailbox],
    typed: str,
    filters: dict[str, Any],
    *,
    limit: int,
    cursor: str | None,
    with_bodies: bool = True,
) -> Page:
    if type(limit) is not int or not 1 <= limit <= LARGEST_PAGE:
        raise ValidationError({"limit": f"Give a number from 1 to {LARGEST_PAGE:,}."})
    query = make_query(typed, filters)
    if cursor:  # A form's empty field asks for the first page.
        query.add(_beyond(cursor))
    keys = newest_keys(mailboxes, query, limit + 1)
    rows = list(StoredMessage.objects.filter(pk__in=keys[:limit]).order_by(*NEWEST_FIRST))
    shown = fitting(rows) if with_bodies else rows
    snippets = snippets_of(shown, query)
    stored = StoredMessage.objects.filter(pk__in=[row.pk for row in shown]).order_by(*NEWEST_FIRST)
    items = [_as_match(each, snippets[each.id]) for each in read(stored, with_bodies=with_bodies)]
    has_more = shown and (len(keys) > limit or len(shown) < len(rows))
    return Page(items, _cursor_at(shown[-1]) if has_more else None)


def make_query(typed: str | None, filters: dict[str, Any]) -> Query:
    query = read_query(str(typed or ""))
    for part in read_filters(filters):
        query.add(part)
    return query


def newest_keys(mailboxes: QuerySet[Mailbox], query: Query, most: int) -> list[int]:
    chosen = mailboxes.filter(query.mailboxes).order_by().values_list("pk", flat=True)
    ids = by_id_if_few(chosen)
    if not (first_ids := list(ids[: MOST_NAMED_TO_THE_INDEX + 1])):
        return []
    wanted = query.condition & Q(mailbox__in=ids)
    rows = _newest_first(wanted)
    with by_index():
        if not query.terms:
            return list(rows.values_list("pk", flat=True)[:most])
        named, searched = _part_of_the_index(chosen, first_ids)
        if (recent := _among_the_newest(rows, query.terms, most, searched)) is not None:
            return recent
        # No index serves these two expressions, so the database must begin from the matches.
        matches = StoredMessage.objects.filter(
            Case(When(wanted, then=True), default=False), pk__in=keys_with(query.terms, named)
        ).order_by(Coalesce("received_at", "received_at").desc(), "-pk")
        return list(matches.values_list("pk", flat=True)[:most])


def _newest_first(wanted: Q) -> QuerySet[Any]:
    """In an order that an index has, with each one's time as `at`."""
    rows = StoredMessage.objects.filter(wanted)
    if Participant._meta.db_table in rows.query.alias_map:  # A person's index has the same order.
        dated = rows.annotate(at=F("participants__received_at"))
        return dated.order_by("-at", "-participants__message_id")
    # All mail meets this. Without it, SQLite may take an index that is not by date, and sort.
    rows = rows.filter(received_at__gte=FILTERS["after"].field.clean("1900-01-01"))
    return rows.annotate(at=F("received_at")).order_by(*NEWEST_FIRST)


def _part_of_the_index(
    mailboxes: QuerySet[Any, int], first_ids: list[int]
) -> tuple[list[int], float]:
    """The mailboxes to narrow it to, if that pays, and about how many messages it then covers."""
    total = StoredMessage.objects.aggregate(last=Max("pk", default=0))["last"]
    portion = _portion_of_mail(mailboxes, total)
    if len(first_ids) <= MOST_NAMED_TO_THE_INDEX and portion < LARGEST_PART:
        return first_ids, total * portion
    # PostgreSQL is slow to pass over other mail by date, which favours the index as much.
    return [], total * portion if connection.vendor == "postgresql" else total


def _portion_of_mail(mailboxes: QuerySet[Any, int], total: int) -> float:
    """About how much of the site's mail is theirs."""
    spread = Random(0).sample(range(1, total + 1), min(total, 100))
    counts = StoredMessage.objects.filter(pk__in=spread).aggregate(
        all=Count("pk"), theirs=Count("pk", filter=Q(mailbox__in=mailboxes))
    )
    return float((counts["theirs"] + 1) / (counts["all"] + 1))


def _among_the_newest(
    rows: QuerySet[Any], terms: list[Term], most: int, searched: float
) -> list[int] | None:
    """Reads entries one by one, which soon fills a page with a common word. None for a rare one."""
    found: list[int] = []
    older, count, count_read = Q(), SAMPLE, 0
    while True:
        answers = read_entries(rows.filter(older)[:count], terms)
        found += [key for key, _, is_match in answers if is_match]
        if len(found) >= most or len(answers) < count:
            return found[:most]
        count_read += count
        share = (len(found) + 1) / count_read
        to_read = (most - len(found)) / share
        if to_read > searched * share * READS_PER_MATCH[connection.vendor]:
            return None
        key, at, _ = answers[-1]
        older = Q(at__lte=at) & (Q(at__lt=at) | Q(pk__lt=key))
        count = min(int(to_read) + SAMPLE, MOST_READ_AT_ONCE)


def snippets_of(rows: list[StoredMessage], query: Query) -> dict[str, str]:
    """By each message's id."""
    entries = IndexEntry.objects.filter(message__in=rows).values_list("pk", "packed")
    texts = {key: unpack(packed)[1].decode() for key, packed in entries}
    highlighter = Highlighter(query.terms)
    return {row.digest: highlighter.snippet(texts.get(row.pk, "")) for row in rows}


def _as_match(message: Message, snippet: str) -> Match:
    match = Match(**{each.name: getattr(message, each.name) for each in fields(message)})
    vars(match).update(vars(message), snippet=snippet)  # With what is known without its body.
    return match


def _cursor_at(row: StoredMessage) -> str:
    return f"{row.received_at.isoformat()}_{row.pk}".replace("+00:00", "Z")


def _beyond(cursor: str) -> Q:
    """It holds the place itself, so it still works when that message has been erased."""
    try:
        if not (place := re.fullmatch("(.+)_([0-9]{1,18})", str(cursor))):
            raise ValidationError("")
        moment: datetime = FILTERS["before"].field.clean(place[1])
    except ValidationError:
        raise ValidationError({"cursor": "Give the `next` of an earlier page."}) from None
    return Q(Q(received_at__lt=moment) | Q(pk__lt=int(place[2])), received_at__lte=moment)
