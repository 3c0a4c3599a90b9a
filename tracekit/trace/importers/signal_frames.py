"""`{"tracekit": {"event": ...}}`: a signal that a client in any language sends as a frame."""

import re

from tracekit.protocol.shape import Json
from tracekit.trace import limits

_SIGNAL = re.compile(rb'\s*\{\s*"tracekit"\s*:')


def is_signal(payload: bytes) -> bool:
    return _SIGNAL.match(payload) is not None


def parse_signal(payload: bytes) -> tuple[str, Json] | None:
    """A signal's name and fields, or None if it is malformed."""
    try:
        body = limits.loads(payload)["tracekit"]
    except ValueError:
        return None
    name = body.pop("event", None) if isinstance(body, dict) else None
    return (name, body) if name and isinstance(name, str) else None
