"""A recorded server frame as the object that the SDK hands to an app."""

import warnings
from typing import Any

from google.genai.types import LiveServerMessage
from pydantic import ValidationError

from tracekit.protocol.shape import MESSAGE, Json, Leaf, Shape, respell
from tracekit.protocol.values import count
from tracekit.trace.limits import FRAME_BYTES

# The SDK's own names for these.
_RENAMED = {
    "type": "voiceActivityType",
    "candidatesTokenCount": "responseTokenCount",
    "candidatesTokensDetails": "responseTokensDetails",
}


def sdk_message(frame: Json) -> LiveServerMessage:
    """Redacted audio is silence of the same length. What the SDK has no place for is left out."""
    fields = _restored(frame, MESSAGE)
    content = fields.get("serverContent") or {}
    if "interactionStatus" in fields and isinstance(content, dict):
        fields["serverContent"] = {"interactionStatus": fields.pop("interactionStatus"), **content}
    with warnings.catch_warnings(action="ignore"):  # one for each enum value that is new to it
        while True:
            try:
                return LiveServerMessage.model_validate(fields)
            except ValidationError as error:
                # Removing a list's item moves the others, so only unknown keys go together.
                problems = error.errors()
                unknown = [one for one in problems if one["type"] == "extra_forbidden"]
                for problem in unknown or problems[:1]:
                    _drop(fields, problem["loc"])


def _restored(value: Any, place: "Shape | None") -> Any:
    """Always a copy: bodies are shared between events, and the user's code may change this one."""
    if isinstance(value, list):
        return [_restored(item, place) for item in value]
    if not isinstance(value, dict):
        return value
    if place is Leaf.BLOB:
        return bytes(min(count(value.get("bytes")) or 0, FRAME_BYTES))
    if not isinstance(place, dict):
        return {key: _restored(child, None) for key, child in value.items()}
    respelled = ((respell(key), child) for key, child in value.items())
    return {_RENAMED.get(key, key): _restored(child, place.get(key)) for key, child in respelled}


def _drop(fields: Any, location: tuple[int | str, ...]) -> None:
    """Remove the deepest thing on the way to `location` that is there."""
    holder, last = None, None
    for key in location:
        try:
            holder, last, fields = (fields, key, fields[key])
        except (LookupError, TypeError):
            break
        if not isinstance(fields, dict | list):
            break
    if holder is None:
        fields.clear()
    else:
        del holder[last]
