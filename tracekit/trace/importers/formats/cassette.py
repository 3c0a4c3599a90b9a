"""pydantic-ai's YAML WebSocket cassettes. They have both sides, and cut audio short.

Newer ones give each interaction's time as `at`, in seconds.
"""

from collections.abc import Iterator
from typing import Any

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json, fields
from tracekit.protocol.values import number
from tracekit.trace import limits
from tracekit.trace.format.envelope import gap
from tracekit.trace.header import Header
from tracekit.trace.importers.documents import whole_file
from tracekit.trace.importers.frames import folded, require_live
from tracekit.trace.importers.importer import Candidate, Importer, Log

_SIDES = {"sent": "client", "received": "server"}
_MOST_VALUES = 1_000_000


def _read(file: Candidate) -> Log | None:
    if b"\ninteractions:" not in b"\n" + file.opening.lower():
        return None
    from tracekit.yaml_file import parse_yaml  # which would slow the start of every command

    try:
        document = parse_yaml(whole_file(file.path, "a cassette", limits.FRAME_BYTES), _MOST_VALUES)
    except ValueError as error:
        raise TracekitError(f"{file.path}: {error}") from None
    listed = folded(document).get("interactions")
    entries = list(_entries(listed if isinstance(listed, list) else []))
    require_live(entries)
    return Log(Header(file.trace_id, IMPORTER.name), lambda: iter(entries))


def _entries(interactions: list[Any]) -> Iterator[Entry]:
    conn, used = 1, False
    listed = [*map(folded, interactions)]
    for position, (one, t_ms) in enumerate(zip(listed, _times(listed), strict=True), 1):
        side, data = _SIDES.get(str(one.get("direction")).lower()), one.get("data")
        if str(one.get("kind")).lower() == "close":
            close = {"code": one.get("code"), "reason": one.get("reason") or ""}
            yield Entry(t_ms, conn, "server", "close", close)
        elif side and isinstance(data, dict):
            # A cassette does not number its connections, and leaves out the client's closes.
            conn += used and side == "client" and "setup" in fields(data)
            used = True
            yield Entry(t_ms, conn, side, None, data)
        else:
            yield gap(
                f"interaction {position} is damaged: it is neither a message nor a close", t_ms
            )


def _times(interactions: list[Json]) -> Iterator[float | None]:
    """One with no time takes that of the one before. So does one whose clock has started again."""
    seconds = [number(one.get("at")) for one in interactions]
    latest, offset = next((at for at in seconds if at is not None), None), 0.0
    for at in seconds:
        if at is not None and latest is not None:
            offset = max(offset, latest - at)
            latest = at + offset
        yield None if latest is None else round(latest * 1000, 3)


IMPORTER = Importer(
    "cassette",
    "pydantic-ai's YAML cassettes",
    _read,
    shared_suffixes=(".yaml", ".yml"),
    marks=(b"setupComplete", b"model: models/gemini"),
)
