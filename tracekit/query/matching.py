"""Applies filters to the index."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import duckdb
import orjson

from tracekit.errors import TracekitError
from tracekit.index.database import literal, one_of
from tracekit.index.progress import Progress
from tracekit.protocol import parts as p
from tracekit.protocol.shape import fold
from tracekit.protocol.values import fingerprint
from tracekit.query.filters import Filters
from tracekit.text import counted
from tracekit.trace import keys
from tracekit.trace.redaction.private_values import RESULT_KEYS
from tracekit.trace.redaction.redactor import Redactor


def matching(filters: Filters, progress: Progress, db: duckdb.DuckDBPyConnection) -> str:
    """A query for the `path` and `trace_id` of the calls that pass, sampled-out ones too."""
    where = " AND ".join(["true", *_conditions(filters)])
    if filters.values:
        where += f" AND path IN {one_of(_holding(db, filters.values, where, progress))}"
    kept, dropped = (
        f"SELECT path, trace_id, started_at FROM {table} WHERE {where}"
        for table in ("sessions", "sampled_out()")
    )
    if filters.limit:
        kept += f" ORDER BY started_at DESC NULLS LAST, path DESC LIMIT {min(filters.limit, 2**60)}"
        dropped += f" AND started_at >= (SELECT min(started_at) FROM ({kept}))"
    return f"({kept}) UNION ALL ({dropped})"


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
            f"SELECT [path, trace_id] FROM {table} WHERE rule IN {one_of(filters.rules)}"
            for table in ("findings", "private_faults()")
        )
        yield f"[path, trace_id] IN ({' UNION '.join(found)})"


def _holding(
    db: duckdb.DuckDBPyConnection, values: tuple[str, ...], where: str, progress: Progress
) -> set[str]:
    """The paths of the traces in which a tool's data has one of the values, whole, or as a key."""
    key = keys.ensure_key("digest")
    _require_key(db, keys.key_id(key), where, progress)
    wanted = {form for value in values for form in _stored_forms(value, key)}
    mentioned = " OR ".join(f"contains(message::VARCHAR, {literal(form)})" for form in wanted)
    kinds = f"{literal(p.ToolCall.kind)}, {literal(p.ToolResponse.kind)}"
    db.execute(f"SELECT path, message FROM events WHERE event IN ({kinds}) AND ({mentioned})")
    return {
        path
        for path, message in iter(db.fetchone, None)
        if not wanted.isdisjoint(_tool_values(orjson.loads(message)))
    }


def _require_key(db: duckdb.DuckDBPyConnection, ours: str, where: str, progress: Progress) -> None:
    """A trace that cannot be searched must not pass for one that does not hold the value."""
    query = f"""
        SELECT key_id, count(*) FROM sessions JOIN private_digest_keys() USING (path, trace_id)
        WHERE {where} GROUP BY ALL ORDER BY ALL
    """
    counts = dict(db.execute(query).fetchall())
    for key_id, count in counts.items():
        if key_id != ours:
            why = (
                f"--value needs the digest key that recorded them, {key_id}, and yours is {ours}; "
                "set TRACEKIT_DIGEST_KEY"
            )
            if ours not in counts:
                raise TracekitError(f"cannot search {counted(count, 'trace')}: {why}")
            progress.skipped(counted(count, "trace"), why)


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
        yield from (form for form in _tool_values(message) if form != "null")


def _tool_values(value: object, inside: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, child in value.items():
            if inside and name not in RESULT_KEYS:  # a tool may use a value as a key
                yield fingerprint(name)
            yield from _tool_values(child, inside or fold(name) in ("args", "response"))
    elif isinstance(value, list):
        for child in value:
            yield from _tool_values(child, inside)
    elif inside:
        yield fingerprint(value)
