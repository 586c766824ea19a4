"""Helping with queries that are slow to prepare, such as health's, or hard to plan well."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

from django.apps import apps
from django.core.signals import setting_changed
from django.db import connection, connections, transaction
from django.db.models import BooleanField, Func, Q, QuerySet
from django.dispatch import receiver

MOST_IDS = 500  # In one query. More take longer to plan than they save.


def built_once(condition: Callable[[], Q]) -> Callable[[], Q]:
    """Keeps the SQL of a condition on mailboxes. It may depend on the settings, and on no more.

    It must need no join, so reach other tables by subqueries.
    """
    return wraps(condition)(lambda: Q(_Built(condition)))


class _Built(Func):
    def __init__(self, condition: Callable[[], Q]) -> None:
        super().__init__("pk", output_field=BooleanField())
        self.condition = condition

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        sql, values = _compile(self.condition, connection.alias)
        key: Any = self.get_source_expressions()[0]
        if key.alias == (table := key.target.model._meta.db_table):
            return f"({sql})", list(values)
        # In a subquery the table has another name, which the SQL does not know.
        return f"(SELECT {sql} FROM {table} WHERE id = {compiler.compile(key)[0]})", list(values)


@cache
def _compile(condition: Callable[[], Q], database: str) -> tuple[str, Any]:
    query = apps.get_model("mailboxes", "Mailbox").objects.filter(condition()).query
    sql, values = query.get_compiler(connection=connections[database]).compile(query.where)
    return sql, values


@receiver(setting_changed)
def _forget_sql(**kwargs: Any) -> None:
    _compile.cache_clear()


def by_id_if_few(owners: QuerySet[Any]) -> list[int] | QuerySet[Any]:
    """By their ids, PostgreSQL knows whether these own little of the mail or much.

    SQLite is best told nothing, or it goes through all mail by date and passes over a rare
    folder's index.
    """
    if connection.vendor != "postgresql":
        return owners
    ids = list(owners.order_by().values_list("pk", flat=True)[: MOST_IDS + 1])
    return ids if len(ids) <= MOST_IDS else owners


@contextmanager
def without_jit(**settings: str) -> Iterator[None]:
    """For reading only. PostgreSQL would spend a second on machine code to save milliseconds.

    `settings` are more of its own, which also hold only here.
    """
    if connection.vendor != "postgresql":
        yield
        return
    pairs = [("jit", "off"), *settings.items()]
    with transaction.atomic(), connection.cursor() as cursor:
        calls = ", ".join(["set_config(%s, %s, true)"] * len(pairs))
        cursor.execute(f"SELECT {calls}", [text for pair in pairs for text in pair])
        yield
        transaction.set_rollback(True)  # Or the settings would last for a caller's transaction.
