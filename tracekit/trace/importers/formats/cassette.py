"""pydantic-ai's YAML WebSocket cassettes. They have both sides, no times, and cut audio short."""

from collections.abc import Iterator
from typing import Any

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import fields
from tracekit.trace import limits
from tracekit.trace.format.envelope import gap
from tracekit.trace.format.header import Header
from tracekit.trace.importers.documents import whole_file
from tracekit.trace.importers.frames import folded, require_live
from tracekit.trace.importers.importer import Candidate, Importer, Log

_SIDES = {"sent": "client", "received": "server"}
_MOST_VALUES = 1_000_000


def _read(file: Candidate) -> Log | None:
    if b"\ninteractions:" not in b"\n" + file.opening.lower():
        return None
    from tracekit.yaml_file import parse_yaml  # PyYAML would slow the start of every command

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
    for number, one in enumerate(map(folded, interactions), 1):
        side, data = _SIDES.get(str(one.get("direction")).lower()), one.get("data")
        if str(one.get("kind")).lower() == "close":
            close = {"code": one.get("code"), "reason": one.get("reason") or ""}
            yield Entry(None, conn, "server", "close", close)
        elif side and isinstance(data, dict):
            # A cassette does not number its connections, and leaves out the client's closes.
            conn += used and side == "client" and "setup" in fields(data)
            used = True
            yield Entry(None, conn, side, None, data)
        else:
            yield gap(f"interaction {number} is damaged: it is neither a message nor a close")


IMPORTER = Importer(
    "cassette",
    "pydantic-ai's YAML cassettes",
    _read,
    shared_suffixes=(".yaml", ".yml"),
    marks=(b"setupComplete", b"model: models/gemini"),
)
