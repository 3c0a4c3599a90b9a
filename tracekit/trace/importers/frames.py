"""A WebSocket payload as an entry."""

from collections.abc import Iterable

import orjson

from tracekit.protocol.event import Entry
from tracekit.protocol.shape import MESSAGE, Json, fields, fold
from tracekit.trace import limits
from tracekit.trace.format import envelope

CLIENT_KEYS = frozenset(
    ("setup", "clientContent", "realtimeInput", "toolResponse", "contextUpdate")
)


class NotLive(ValueError):
    """The file is in a form that tracekit reads, and holds no Gemini Live call."""


def frame_entry(t_ms: float | None, conn: int, direction: str, payload: bytes | str) -> Entry:
    """Raises ValueError with a reason that never quotes the payload."""
    if len(payload) > limits.FRAME_BYTES:
        raise limits.OverLimit(f"a frame is over {limits.FRAME_BYTES // limits.MIB} MiB")
    try:
        message = limits.loads(payload) if payload else {}
    except orjson.JSONDecodeError:
        message = None
    if not isinstance(message, dict):
        raise ValueError(f"a {direction} frame is not a JSON object")
    return Entry(t_ms, conn, direction, None, message)


def frame_or_gap(where: str, t_ms: float | None, conn: int, side: str, payload: bytes) -> Entry:
    try:
        return frame_entry(t_ms, conn, side, payload)
    except limits.OverLimit as error:
        raise limits.OverLimit(f"{where}: {error}") from None
    except ValueError as error:
        return envelope.gap(f"{where} is damaged: {error}", t_ms)


def folded(value: object) -> Json:
    """An object of another tool's, with keys that are compared without case or separators."""
    return {fold(key): child for key, child in value.items()} if isinstance(value, dict) else {}


def is_live(message: object) -> bool:
    given = fields(message)
    # A line of a flat log has an interaction_status too.
    return "event" not in given and not MESSAGE.keys().isdisjoint(given)


def require_live(
    entries: Iterable[Entry], problem: str = "none of its messages is a Gemini Live message"
) -> None:
    """Another API's messages would break no rule, and so would pass for a healthy call."""
    if not any(map(_shows_live, entries)):
        raise NotLive(problem)


def _shows_live(entry: Entry) -> bool:
    # A client whose only frame is malformed is known by the service's answer.
    return is_live(entry.body) if entry.name is None else entry.body.get("code") == 1007
