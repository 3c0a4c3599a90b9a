"""Where things are in a bucket.

2026-10-15/20261015T091500-431c3cda9b1e77f0.jsonl.zst    a trace, under the day that it began
2026-10-15/sampled-out-8c1f02d4a7be9013.counts.gz        calls that were counted and not kept

A file of counts is JSON: a `version`, and `calls`, each a row of `sessions` with its `faults`.
"""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import NamedTuple

import orjson

from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.trace import conversation, limits
from tracekit.trace.folder import file_name
from tracekit.trace.header import Header

UNDATED = "undated"
_COUNTS = re.compile(r"(?:^|/)sampled-out-[0-9a-f]{16}\.counts\.gz$")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TRACE = re.compile(r"(?:^|/)\d{4}-\d\d-\d\d/(\d{8}T\d{6})-[^/]+\.jsonl\.zst$")


class Days(NamedTuple):
    """A range of days, with both ends in it."""

    first: date = date.min
    last: date = date.max

    def may_hold(self, key: str) -> bool:
        """False only for what is filed under a day outside the range."""
        day = key.partition("/")[0]
        return not _DAY.fullmatch(day) or self.first.isoformat() <= day <= self.last.isoformat()


def day_of(started_at: str | None) -> str:
    return started_at[:10] if started_at else UNDATED


def trace_key(header: Header) -> str:
    return f"{day_of(header.started_at)}/{file_name(header)}.zst"


def started_at(key: str) -> datetime | None:
    """When the call began, to the second, if `trace_key` made this key."""
    match = _TRACE.search(key)
    try:
        return datetime.fromisoformat(match[1]).replace(tzinfo=UTC) if match else None
    except ValueError:
        return None


def trace_id(key: str) -> str:
    """The id that `trace_key` put in this key."""
    return re.sub(r"^\d{8}T\d{6}-", "", conversation.name_of(key.rpartition("/")[2]))


def is_trace(key: str) -> bool:
    """Uncompressed ones count too, as when a folder was copied into a bucket."""
    return key.endswith((".jsonl.zst", ".jsonl", ".jsonl.gz"))


def is_counts(key: str) -> bool:
    return _COUNTS.search(key) is not None


def pack_counts(calls: Iterable[Json]) -> tuple[str, bytes]:
    """The name and the content of a file of sampled-out calls. Equal calls give an equal name."""
    text = orjson.dumps({"version": 1, "calls": list(calls)})
    name = f"sampled-out-{hashlib.sha256(text).hexdigest()[:16]}.counts.gz"
    return name, gzip.compress(text, mtime=0)


def unpack_counts(data: bytes) -> list[Json]:
    try:
        stored = orjson.loads(zlib.decompressobj(wbits=31).decompress(data, 4 * limits.LINE_BYTES))
        if stored["version"] != 1:
            raise TracekitError("a newer tracekit wrote these counts; upgrade tracekit")
        return [{"trace_id": str(call["trace_id"]), **call} for call in stored["calls"]]
    except (zlib.error, ValueError, TypeError, KeyError):
        raise TracekitError("this file of sampled-out calls is damaged") from None
