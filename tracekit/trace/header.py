"""A trace's first line."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.protocol.values import count, string

FORMAT = "tracekit"
VERSION = 3
HEADER_START = b'{"event":"header","format":"tracekit",'

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


@dataclass(frozen=True)
class Header:
    trace_id: str
    source: str  # tap, proxy, or the importer: frame-log, flat-log, websocket-log, har
    parent: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    started_at: str | None = None
    model: str | None = None  # for logs that have no setup frame
    content: str | None = None  # None for a file that tracekit did not write
    version: int | None = None
    sdk: str | None = None
    tracekit: str | None = None
    keys: Mapping[str, str] = field(default_factory=dict)


class Predecessor(NamedTuple):
    """The file that a later file of the same conversation continues."""

    trace_id: str
    seq: int  # its last step
    link: str  # of its last line


def new_trace_id() -> str:
    return secrets.token_hex(8)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def safe_id(value: object) -> str | None:
    """`value`, if it can stand in a file name, a command and a JSON string as it is."""
    return value if isinstance(value, str) and _ID.fullmatch(value) else None


def parse_header(line: Json, fallback_id: str, source: str) -> Header:
    return Header(
        trace_id=safe_id(line.get("trace_id")) or fallback_id,
        source=source,
        parent=safe_id(line.get("parent")),
        tags=strings(line.get("tags")),
        started_at=timestamp(line.get("started_at")),
        model=string(line.get("model")),
        sdk=string(line.get("sdk")),
        tracekit=string(line.get("tracekit")),
        keys=strings(line.get("keys")),
    )


def read_header(path: Path, line: Json) -> Header:
    """The header of one of our own traces."""
    version = line.get("version")
    if type(version) is not int or version < 1:
        raise TracekitError(f"{path}: the header has no valid format version")
    if version > VERSION:
        raise TracekitError(
            f"{path}: format version {version} is newer than this tracekit reads ({VERSION}); "
            "upgrade tracekit"
        )
    header = parse_header(line, "unknown", string(line.get("source")) or "tap")
    return replace(header, version=version, content=string(line.get("content")) or "hashed")


def predecessor_of(header: Json) -> Predecessor | None:
    named = header.get("continues")
    if not (isinstance(named, dict) and (trace_id := safe_id(named.get("trace_id")))):
        return None
    return Predecessor(trace_id, count(named.get("seq")) or 0, str(named.get("link")))


def timestamp(value: object) -> str | None:
    """An ISO 8601 time in UTC. One with no offset is taken as UTC."""
    try:
        moment = datetime.fromisoformat(str(value))
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat(timespec="milliseconds")


def strings(value: object) -> dict[str, str]:
    pairs = value.items() if isinstance(value, dict) else ()
    return {key: str(child) for key, child in pairs if isinstance(child, str | int | float)}
