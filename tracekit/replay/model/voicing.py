"""Puts a session's voice into the frames that it sends, so that a caller can recognise them."""

import base64
from contextlib import suppress

from tracekit.protocol.shape import Json, fields, items
from tracekit.replay.caller import Voice


def voiced(message: Json, voice: Voice) -> Json:
    """A copy with audio in place of each length that `messages.speech` left for it."""
    content = fields(message.get("serverContent"))
    turn = fields(content.get("modelTurn"))
    if parts := [_part(part, voice) for part in items(turn.get("parts"))]:
        message = message | {"serverContent": content | {"modelTurn": turn | {"parts": parts}}}
    if content.get("interrupted"):
        voice.interrupted()
    return message


def _part(part: object, voice: Voice) -> object:
    blob = fields(fields(part).get("inlineData"))
    data = blob.get("data")
    if isinstance(data, float):
        said = base64.b64encode(voice.say(data)).decode()
        return fields(part) | {"inlineData": blob | {"data": said}}
    if isinstance(data, str) and str(blob.get("mimeType")).startswith("audio/pcm"):
        with suppress(ValueError):  # a scenario may send anything
            voice.said(base64.b64decode(data))
    return part
