"""Applies filters to the index."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import duckdb
import orjson

from tracekit.index.database import literal, one_of
from tracekit.index.on_demand import OnDemand
from tracekit.index.particulars import tool_values, value_id
from tracekit.index.progress import Progress
from tracekit.query.filters import Filters
from tracekit.text import counted
from tracekit.trace import keys
from tracekit.trace.redaction.redactor import Redactor


def matching(
    filters: Filters, kept_only: bool, progress: Progress, db: duckdb.DuckDBPyConnection
) -> str | None:
    """A query for the `path` of the calls that pass. None if the views show only those already."""
    if isinstance(db, OnDemand) and filters == Filters(since=filters.since, until=filters.until):
        return None
    where = " AND ".join(["kept" if kept_only else "true", *_conditions(filters)])
    if filters.values:
        where += f" AND ({_holding(db, filters.values, where, progress)})"
    query = f"SELECT path FROM private_calls() WHERE {where}"
    if filters.limit:
        query += (
            f" ORDER BY started_at DESC NULLS LAST, path DESC LIMIT {min(filters.limit, 2**60)}"
        )
    return query


def _conditions(filters: Filters) -> Iterator[str]:
    tags = defaultdict(list)
    for key, value in filters.tags:
        tags[key].append(value)
    for key, values in tags.items():
        yield f"tags[{literal(key)}] IN {one_of(values)}"
    for comparison, moment in ((">=", filters.since), ("<", filters.until)):
        if moment:
            yield f"started_at {comparison} TIMESTAMP {literal(moment.replace(tzinfo=None))}"
    if filters.models:
        yield f"lower(model) IN {one_of(filters.models)}"
    if filters.outcomes:
        yield f"outcome IN {one_of(filters.outcomes)}"
    if filters.rules:
        found = (
            f"SELECT path FROM {table} WHERE rule IN {one_of(filters.rules)}"
            for table in ("findings", "private_faults()")
        )
        yield f"path IN ({' UNION '.join(found)})"


def _holding(
    db: duckdb.DuckDBPyConnection, values: tuple[str, ...], where: str, progress: Progress
) -> str:
    """A condition on calls: that one of the values is a tag's, or in their data, whole.

    A call that cannot be searched must not pass for one that does not hold the value.
    """
    key = keys.ensure_key("digest")
    ours = keys.key_id(key)
    wanted = {value_id(form) for value in values for form in _stored_forms(value, key)}
    holds = f"""
        list_has_any(coalesce(map_values(tags), []), [{", ".join(map(literal, values))}])
        OR path IN (SELECT path FROM private_values() WHERE value IN {(*wanted, *wanted)})
    """
    query = f"""
        SELECT key_id, count(*), count_if(NOT searchable) FROM private_calls()
        WHERE {where} AND NOT ({holds}) GROUP BY key_id ORDER BY key_id
    """
    for key_id, others, in_part in db.execute(query).fetchall():
        if key_id is None:
            why = "--value cannot search what an earlier release sampled out; use --tag"
            progress.skipped(counted(others, "call"), why)
        elif key_id != ours:
            why = (
                f"--value needs the digest key that recorded them, {key_id}, and yours is {ours}; "
                "set TRACEKIT_DIGEST_KEY"
            )
            progress.skipped(counted(others, "trace"), why)
        elif in_part:
            why = "--value cannot search a result that was so large that it is stored as one digest"
            progress.skipped(f"part of {counted(in_part, 'call')}", why)
    return holds


def _stored_forms(value: str, key: bytes) -> Iterator[str]:
    """Each JSON text that the index may hold for it: kept, hashed, or masked and then hashed."""
    meanings: list[object] = [value]
    with suppress(ValueError):
        if type(number := orjson.loads(value)) in (int, float):
            meanings.append(number)
    kept = {"toolCall": {"functionCalls": [{"args": [*meanings, {value: None}]}]}}
    masked = Redactor(key, "masked").frame("server", kept)
    hashed = (Redactor(key).frame("server", message) for message in (kept, masked))
    for message in (kept, *hashed):
        yield from tool_values(message)
