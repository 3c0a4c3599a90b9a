"""A recorded server frame as one that a client accepts. What was kept is sent as it was."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from tracekit.protocol import audio, shape
from tracekit.protocol.shape import Json, Leaf, Shape
from tracekit.replay.recorded.placeholders import Filler
from tracekit.replay.server import messages
from tracekit.trace import limits
from tracekit.trace.redaction.redactor import MISFIT


class Restorer:
    """For one frame. `call_ids` are for its calls that have none, in order."""

    def __init__(
        self,
        schemas: Mapping[str, Json],
        positions: Mapping[str, int],
        call_ids: Iterator[str],
    ) -> None:
        self._schemas, self._positions, self._call_ids = schemas, positions, call_ids

    def frame(self, message: Json) -> Json:
        restored: Json = self._value(message, shape.MESSAGE)
        return restored

    def _value(self, value: Any, place: "Shape | None") -> Any:
        if isinstance(value, list) and isinstance(place, dict):
            return [self._value(item, place) for item in value]
        if not (isinstance(value, dict) and isinstance(place, dict)):
            return value if place is Leaf.NAME else Filler().restored(value)
        given = {key: child for key, child in shape.fields(value).items() if child != MISFIT}
        if place is shape.BLOB and isinstance(given.get("data"), dict):
            return given | {"data": _media(given)}
        if place is shape.CALL:
            return self._call(given)
        return {key: self._value(child, place.get(key)) for key, child in given.items()}

    def _call(self, call: Json) -> Json:
        if "args" in call:
            filler = Filler(self._schemas.get(str(call.get("name"))), self._positions)
            call["args"] = filler.restored(call["args"])
        if not call.get("id") and (call_id := next(self._call_ids, None)):
            call["id"] = call_id
        return call


def _media(blob: Json) -> str:
    """A tone of the recorded length and level."""
    measured = audio.measure(blob, audio.MODEL_RATE)
    bits = 13 if measured.db is None else 15 + min(0, measured.db) // 6
    peak = 3 << bits >> 2 if bits > 0 else 0
    return base64.b64encode(messages.tone(min(measured.size, limits.FRAME_BYTES), peak)).decode()
