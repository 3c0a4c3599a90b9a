"""Stand-ins for hashed fields that tracekit does not know, such as a word's offset.

The SDK's types say what each one is, so that a client gets a value that it can parse.
"""

import base64
from collections.abc import Iterator
from enum import Enum
from typing import Any, get_args

from tracekit.protocol.shape import fold
from tracekit.replay.player.placeholders import Filler
from tracekit.trace.redaction.redactor import TOKEN

_BY_ENDING = {
    "offset": "0s",
    "languagecode": "en-US",
    "mimetype": "application/octet-stream",
    "uri": "https://example.com/",
    "url": "https://example.com/",
}


def restored(value: Any, path: tuple[str, ...]) -> Any:
    """`path` leads from the top of a server message. None stands for a field to leave out."""
    if isinstance(value, dict):
        children = ((key, restored(child, (*path, key))) for key, child in value.items())
        return {Filler().restored(key): child for key, child in children if child is not None}
    if isinstance(value, list):
        return [child for item in value if (child := restored(item, path)) is not None]
    if not (isinstance(value, str) and (token := TOKEN.fullmatch(value))):
        return Filler().restored(value)
    kind = _type_at(path)
    if kind and issubclass(kind, Enum):
        alike = [one.value for one in kind if len(one.value) == int(token["length"])]
        return alike[0] if alike else None
    if kind in (int, float):
        return 0  # an index, a count or a score, and within the bounds of each
    if kind is bytes:
        return base64.b64encode(token["digest"].encode()).decode()
    endings = (text for ending, text in _BY_ENDING.items() if fold(path[-1]).endswith(ending))
    return (token["kind"] != "number" and next(endings, None)) or Filler().restored(value)


def _type_at(path: tuple[str, ...]) -> type | None:
    from google.genai import types  # slow, and most traces never need it

    kind: Any = types.LiveServerMessage
    for key in path:
        known = {fold(name): field for name, field in getattr(kind, "model_fields", {}).items()}
        if fold(key) not in known:
            return None
        kind = next(_classes(known[fold(key)].annotation), None)
    return kind if isinstance(kind, type) else None


def _classes(annotation: Any) -> Iterator[Any]:
    """What is inside `Optional[list[...]]`."""
    if not (inner := get_args(annotation)):
        yield annotation
    for one in inner:
        yield from _classes(one)
