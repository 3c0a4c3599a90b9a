"""A recorded server frame as one that a client accepts. What was kept is sent as it was."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from tracekit.protocol import audio, shape
from tracekit.protocol.shape import Json, Leaf, Shape
from tracekit.replay.model import messages
from tracekit.replay.player import other_fields
from tracekit.replay.player.placeholders import Filler
from tracekit.trace import limits
from tracekit.trace.redaction.redactor import MISFIT

_LONGEST_MS = 60_000


class Restorer:
    """For one frame. `calls` has, for each call in it, an id in case it has none, and real args."""

    def __init__(
        self,
        declared: Mapping[str, Json],
        recorded: Mapping[str, Json],
        calls: Iterator[tuple[str | None, Json | None]],
        speaks: bool = False,
    ) -> None:
        """Each tool's parameters, as this client declares them and as the trace has them.

        If it `speaks`, audio is left for the session's voice, which a caller can recognise.
        """
        self._speaks = speaks
        self._declared, self._recorded, self._calls = declared, recorded, calls

    def frame(self, message: Json) -> Json:
        restored: Json = self._value(message, shape.MESSAGE, ())
        return restored

    def _value(self, value: Any, place: "Shape | None", path: tuple[str, ...]) -> Any:
        if place is None:
            return other_fields.restored(value, path)
        if isinstance(value, list) and isinstance(place, dict):
            return [self._value(item, place, path) for item in value]
        if not (isinstance(value, dict) and isinstance(place, dict)):
            return value if place is Leaf.NAME else Filler().restored(value)
        given = {key: child for key, child in shape.fields(value).items() if child != MISFIT}
        given.pop(shape.TEXT_FACTS, None)
        whole: Json = {}
        if place is shape.BLOB and isinstance(given.get("data"), dict):
            whole = {"data": _media(given, self._speaks)}
        elif place is shape.CALL:
            whole = self._call(given)
        rest = {
            key: self._value(child, place.get(key), (*path, key))
            for key, child in given.items()
            if key not in whole
        }
        return {key: child for key, child in rest.items() if child is not None} | whole

    def _call(self, call: Json) -> Json:
        name = str(call.get("name"))
        made: Json = {}
        call_id, real = next(self._calls, (None, None))
        if real is not None:
            made["args"] = real
        elif "args" in call:
            recorded = self._recorded.get(name)
            made["args"] = Filler(self._declared.get(name, recorded), recorded).restored(
                call["args"]
            )
        if not call.get("id") and call_id:
            made["id"] = call_id
        return made


def _media(blob: Json, speaks: bool) -> str | float:
    """A tone of the recorded length and level."""
    measured = audio.measure(blob, audio.MODEL_RATE)
    if speaks and measured.rate:
        return float(min(measured.ms, _LONGEST_MS))
    bits = 13 if measured.db is None else 15 + min(0, measured.db) // 6
    peak = 3 << bits >> 2 if bits > 0 else 0
    return base64.b64encode(messages.tone(min(measured.size, limits.FRAME_BYTES), peak)).decode()
