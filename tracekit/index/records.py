"""A record is all of a call's rows, but for `events`, as one row with a list for each table.

It is written whole or not at all, and of two for one call a reader takes one. So a record can be
shipped, merged or remade any number of times, and the call's rows still appear exactly once.
"""

import hashlib
import re
import zlib
from collections import deque
from dataclasses import replace
from functools import cache
from pathlib import Path

import orjson

from tracekit._version import __version__
from tracekit.bucket import layout
from tracekit.errors import TracekitError
from tracekit.index.rows import Row, TraceRows
from tracekit.index.tables import CALLS, FAULTS, list_name
from tracekit.protocol.shape import Json
from tracekit.settings import Settings
from tracekit.trace import limits
from tracekit.trace.folder import file_name
from tracekit.trace.header import parse_header

# For the records of one call, the best first: see `CURRENT`.
RANKING = """
    first_part, last_part DESC, checked_by IS NULL, finished DESC,
    CASE WHEN NOT finished THEN events END DESC, generation DESC, events DESC
"""
# In a window so ordered: whether no better record is about this one's first file.
CURRENT = """
    first_part > coalesce(
        max(last_part) OVER (ranked ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0
    )
"""


def record_of(trace: TraceRows, key: str, files: int, settings: Settings) -> Row:
    """Reads the trace, which is in so many `files`, the first of them stored under `key`."""
    deque(trace.steps(), maxlen=0)
    record: Json = {}
    for table, row in trace.results():
        if table is CALLS:
            record |= row
        else:
            del row["trace_id"]
            record.setdefault(list_name(table), []).append(row)
    del record["path"]
    return record | {
        "trace_id": re.sub(r"\.part[0-9]+$", "", trace.trace_id)
        if trace.is_rest
        else trace.trace_id,
        "call": layout.call_of(key)[1],
        "first_part": layout.part_of(key),
        "last_part": layout.part_of(key) + files - 1,
        "last_ms": trace.seen.last_ms,
        "generation": 0,
        "made_with": made_with(settings),
    }


def from_counts(data: bytes) -> list[Row]:
    """Before there were records, a sampled-out call left a row of `sessions` in gzipped JSON."""
    try:
        stored = orjson.loads(zlib.decompressobj(wbits=31).decompress(data, 4 * limits.LINE_BYTES))
        if stored["version"] != 1:
            raise TracekitError("a newer tracekit wrote these counts; upgrade tracekit")
        return list(map(from_count, stored["calls"]))
    except (zlib.error, ValueError, TypeError, KeyError):
        raise TracekitError("this file of sampled-out calls is damaged") from None


def from_count(call: Json) -> Row:
    counts = (call[name] for name in ("events", "calls", "errors", "warnings"))
    names = (fault[name] for fault in call["faults"] for name in ("rule", "severity", "message"))
    if None in (call["trace_id"], call["tags"], *counts, *names):
        raise ValueError("a field that every call has is null")
    name = layout.call_of(file_name(parse_header(call, str(call["trace_id"]), "")))[1]
    known = {"call": name, "first_part": 1, "last_part": 1, "generation": 0, "searchable": False}
    return call | known | {"last_ms": call.get("duration_ms"), list_name(FAULTS): call["faults"]}


def made_with(settings: Settings) -> str:
    """Everything besides the trace and the digest key that its rows depend on."""
    judging = replace(settings, content="", seal_to=None, fail_on="", call=None, caller=None)
    return layout.digest(ascii((__version__, _code(), judging)).encode())


@cache
def _code() -> str:
    """Two installs from git can have one version number and different rules."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
