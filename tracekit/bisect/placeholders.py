"""Client frames with their structure and sizes, and none of the call's words or sound."""

import base64
import os
import re
from typing import Any

from tracekit.protocol import audio
from tracekit.protocol.shape import TEXT_FACTS, Json
from tracekit.protocol.values import TOKEN
from tracekit.trace.redaction.redactor import Redactor

_LONGEST = 4 * 1024 * 1024  # of one text or one chunk of audio
_FILLER = " placeholder"
_ONE_PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


class Placeholders:
    """For the frames of one connection. Equal values get equal placeholders, and others differ."""

    def __init__(self) -> None:
        self._redactor = Redactor(os.urandom(32))
        self._numbers: dict[str, int] = {}

    def frame(self, message: Json) -> Json:
        """Every frame is redacted afresh, whatever its trace kept, so one allow-list decides.

        The first filling is for the tokens that a trace holds already, whose sizes would be lost.
        """
        filled: Json = self._filled(self._redactor.frame("client", self._filled(message)))
        return filled

    def _filled(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        if isinstance(value, str):
            whole = TOKEN.fullmatch(value)
            if whole and whole["kind"] in ("number", "json"):
                return 1 if whole["kind"] == "number" else {}
            return TOKEN.sub(self._text, value)
        if not isinstance(value, dict):
            return value
        if isinstance(summary := value.get("data"), dict) and isinstance(summary.get("bytes"), int):
            return _blank(value)
        return {
            TOKEN.sub(self._text, key): self._filled(child)
            for key, child in value.items()
            if key != TEXT_FACTS
        }

    def _text(self, token: re.Match[str]) -> str:
        number = self._numbers.setdefault(token[0], len(self._numbers))
        length = min(int(token["length"]), _LONGEST)
        return (f"{number}x" + _FILLER * (length // len(_FILLER) + 1))[:length]


def _blank(blob: Json) -> Json:
    """Silence of the same size, or a picture of nothing."""
    mime = blob.get("mimeType")
    if str(mime).startswith("image/"):
        return {"mimeType": "image/png", "data": _ONE_PIXEL}
    silence = bytes(min(audio.measure(blob, audio.MIC_RATE).size, _LONGEST))
    return ({"mimeType": mime} if mime else {}) | {"data": base64.b64encode(silence).decode()}
