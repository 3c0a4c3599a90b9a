"""A DuckDB connection that fetches a bucket's table when a statement first names it.

DuckDB cannot call back when it binds a view, so this stands in front of it.
"""

import re
from collections.abc import Callable
from typing import Any

import duckdb
import wrapt

from tracekit.index.tables import EVENTS, LISTS, TABLES, Table

Load = Callable[[set[Table]], None]

# The clauses that name columns, each up to where a table may come next.
_OF_COLUMNS = re.compile(r"(?is)\b(select|where|by|having|qualify)\b.*?(?=\bfrom\b|\bjoin\b|;|$)")


class OnDemand(wrapt.ObjectProxy):  # type: ignore[misc, type-arg, unused-ignore]
    def __init__(self, db: duckdb.DuckDBPyConnection, load: Load) -> None:
        super().__init__(db)
        self._self_load = load

    def __enter__(self) -> "OnDemand":
        return self

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        if not callable(found) or name.startswith(("_", "fetch")):
            return found

        def call(*arguments: Any, **named: Any) -> Any:
            for given in (*arguments[:1], named.get("query")):
                if isinstance(text := getattr(given, "query", given), str):
                    ready_for(self, text)
            result = found(*arguments, **named)
            if result is self.__wrapped__:
                return self
            is_cursor = isinstance(result, duckdb.DuckDBPyConnection)
            return OnDemand(result, self._self_load) if is_cursor else result

        return call


def ready_for(db: object, sql: str) -> None:
    """Fetches what the statement will read, if `db` is of this kind."""
    if isinstance(db, OnDemand):
        db._self_load(_tables_in(db.__wrapped__, sql))


def _tables_in(db: duckdb.DuckDBPyConnection, sql: str) -> set[Table]:
    """Some columns are named like tables, so the parser is asked. It can tell only of a SELECT."""
    named = {one for one in (EVENTS, *LISTS) if re.search(rf"(?i)\b{one.name}\b", sql)}
    if named.isdisjoint(TABLES):
        return named
    with db.cursor() as cursor:
        [(tree,)] = cursor.execute("SELECT lower(json_serialize_sql(?::VARCHAR))", [sql]).fetchall()
    if tree.startswith('{"error":true'):
        text, uses = _OF_COLUMNS.sub(" ", sql), r"(?i)\b{0}\b".format
    else:
        text, uses = tree, '"(table_name|function_name)":"{0}"|"value":"{0}"'.format
    return {one for one in named if re.search(uses(one.name), text)}
