"""What a frame on the caller's socket says, whatever its dialect."""

from enum import StrEnum
from typing import Any, NamedTuple

import orjson


class Fault(StrEnum):
    """Why a phone network does not take a frame as it was meant."""

    BINARY = "binary"
    NOT_JSON = "not_json"
    UNKNOWN_EVENT = "unknown_event"
    WRONG_STREAM = "wrong_stream"
    MISSING_FIELD = "missing_field"
    EXTRA_FIELD = "extra_field"  # the frame is still obeyed
    BAD_PAYLOAD = "bad_payload"
    FILE_HEADER = "file_header"
    WRONG_FORMAT = "wrong_format"
    QUEUE_FULL = "queue_full"


class Meaning(NamedTuple):
    """`kind` is audio, flush or mark; or else routine, stop or other, as in `CallerMessage`."""

    kind: str
    audio: bytes = b""
    name: Any = None  # a mark's, which is the app's own text
    fault: Fault | None = None

    @property
    def obeyed(self) -> bool:
        return self.fault in (None, Fault.EXTRA_FIELD)


ROUTINE, OTHER, FLUSH = Meaning("routine"), Meaning("other"), Meaning("flush")


def parsed(frame: str | bytes) -> Any:
    """None unless it is JSON."""
    try:
        return orjson.loads(frame)
    except orjson.JSONDecodeError:
        return None


def at_path(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def holds(message: Any, part: Any) -> bool:
    """Whether a message has all that `part` has."""
    if isinstance(part, dict):
        return isinstance(message, dict) and all(
            key in message and holds(message[key], value) for key, value in part.items()
        )
    return bool(message == part)
