"""A WebSocket payload as an entry."""

import orjson

from tracekit.protocol.event import Entry
from tracekit.trace import limits
from tracekit.trace.format import envelope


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
