"""Where things are in a bucket. All that is known of a call is under the day that it began.

2026-10-15/20261015T091500-431c3cda9b1e77f0.jsonl.zst   a trace. Up to the dot, the call's name
2026-10-15/rows/LEVEL-FIRST-LAST-SCHEMA-DIGEST.parquet  the rows of some calls, kept or not
2026-10-15/erased/000001                                a marker: see `erasures`
2026-10-15/sampled-out-8c1f02d4a7be9013.counts.gz       what stood for rows before there were any
ids/431c/431c3cda9b1e77f0                               the key of that trace
last-erasure                                            changes whenever anything is erased

A file of rows never changes. FIRST and LAST are the times of day at which its calls began. LEVEL is
above that of every file that was merged into it. It therefore sorts after them, and a listing that
comes too late to see them cannot miss it.
"""

import hashlib
import os
import re
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tracekit.trace import conversation
from tracekit.trace.folder import file_name
from tracekit.trace.header import Header

UNDATED, IDS, ROWS, ERASED, LAST_ERASURE = "undated", "ids", "rows", "erased", "last-erasure"
DAY = re.compile(r"\d{4}-\d\d-\d\d")
_COUNTS = re.compile(r"(?:^|/)sampled-out-[0-9a-f]{16}\.counts\.gz$")
_MARKER = re.compile(r"(?:^|/)erased/\d{6}$")
_PART = re.compile(r"\.part([0-9]+)\.jsonl(?:\.zst|\.gz)?$")
_ROWS = re.compile(r"(?:(.*)/)?rows/(\d{6})-(\d{6})-(\d{6})-([0-9a-f]{8})-([0-9a-f]{16})\.parquet")
_TRACE = re.compile(r"(?:^|/)\d{4}-\d\d-\d\d/(\d{8}T\d{6})-[^/]+\.jsonl(?:\.zst)?$")


class RowsName(NamedTuple):
    folder: str
    level: int
    first: str  # HHMMSS
    last: str
    schema: str  # equal for files with the same columns
    digest: str  # of its content

    @classmethod
    def of(cls, key: str) -> "RowsName":
        match = _ROWS.fullmatch(key)
        assert match, key
        return cls(match[1] or "", int(match[2]), match[3], match[4], match[5], match[6])

    @property
    def key(self) -> str:
        name = f"{self.level:06}-{self.first}-{self.last}-{self.schema}-{self.digest}.parquet"
        return inside(self.folder, f"{ROWS}/{name}")


class Window(NamedTuple):
    """The calls that began at `since` or later, and before `until`. Both are in UTC."""

    since: datetime | None = None
    until: datetime | None = None

    def may_hold(self, key: str) -> bool:
        """False only for an object, or a day's folder, whose name puts it outside the window."""
        if not (self.since or self.until) or not DAY.fullmatch(day := key.partition("/")[0]):
            return True
        day = day.replace("-", "")
        first, last = f"{day}T000000", f"{day}T235959"
        if trace := _TRACE.search(key):
            first = last = trace[1]
        elif rows := _ROWS.fullmatch(key):
            first, last = f"{day}T{rows[3]}", f"{day}T{rows[4]}"
        return self._overlaps(first, last)

    def skip_from(self, key: str) -> str | None:
        """For a trace that is outside the window: how far a listing of its day may skip ahead."""
        if not (trace := _TRACE.match(key)):
            return None
        is_early = self.since and trace[1] < _stamp(self.since)
        stamp = _stamp(self.since) if is_early else f"{trace[1][:8]}U"  # which is after every T
        return f"{key.partition('/')[0]}/{stamp}"

    def _overlaps(self, first: str, last: str) -> bool:
        since, until = _stamp(self.since or datetime.min), _stamp(self.until or datetime.max)
        return last >= since and first <= until


@lru_cache
def _stamp(moment: datetime) -> str:
    return moment.isoformat()[:19].replace("-", "").replace(":", "")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def inside(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def day_of(started_at: str | None) -> str:
    return started_at[:10] if started_at else UNDATED


def trace_key(header: Header) -> str:
    return f"{day_of(header.started_at)}/{file_name(header)}.zst"


def folder_of(key: str) -> str:
    """The folder of the calls that this object is about."""
    folder = key.rpartition("/")[0]
    return folder.rpartition("/")[0] if is_rows(key) or is_marker(key) else folder


def call_of(key: str) -> tuple[str, str]:
    """The folder and the name of a trace's call."""
    folder, _, file = key.rpartition("/")
    return folder, conversation.name_of(file)


def part_of(key: str) -> int:
    """Which of its call's files this is, from 1."""
    return int(match[1]) if ".part" in key and (match := _PART.search(key)) else 1


def started_at(key: str) -> datetime | None:
    """When the call began, to the second, if `trace_key` made this key."""
    match = _TRACE.search(key)
    try:
        return datetime.fromisoformat(match[1]).replace(tzinfo=UTC) if match else None
    except ValueError:
        return None


def trace_id(key: str) -> str:
    """The id that `trace_key` put in this key."""
    return re.sub(r"^\d{8}T\d{6}-", "", call_of(key)[1])


def is_trace(key: str) -> bool:
    """Uncompressed ones count too, as when a folder was copied into a bucket."""
    return key.endswith((".jsonl.zst", ".jsonl", ".jsonl.gz"))


def is_shipped(key: str) -> bool:
    """Whether it is a trace under the key that `ship` gives one."""
    undated = folder_of(key).endswith(UNDATED) and key.endswith(".jsonl.zst")
    return undated or _TRACE.search(key) is not None


def is_rows(key: str) -> bool:
    return key.endswith(".parquet") and _ROWS.fullmatch(key) is not None


def is_counts(key: str) -> bool:
    return key.endswith(".gz") and _COUNTS.search(key) is not None


def is_marker(key: str) -> bool:
    return key[-1:].isdigit() and _MARKER.search(key) is not None


def is_destination(folder: Path) -> bool:
    """Whether `ship` has written into this folder, or into one below it."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        last = os.path.basename(parent)  # noqa: PTH119 (Path is too slow for each file)
        for key in (f"{last}/{name}" for name in names if not name.endswith(".jsonl")):
            if is_rows(key) or is_counts(key) or is_marker(key) or is_shipped(key):
                return True
    return False
