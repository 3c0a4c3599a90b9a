"""The frames that a caller sends, from its dialect's templates.

A string that is just a name, such as `$seq`, becomes that value, with its own type. Within a longer
string a name becomes text.
"""

import binascii
import re
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from tracekit.protocol.caller.dialects import Dialect

NAMES = (
    "audio",
    "seq",
    "seq_text",
    "chunk",
    "chunk_text",
    "ms",
    "ms_text",
    "id",
    "uuid",
    "rate",
    "rate_text",
    "encoding",
)
_NAME = re.compile(r"\$([a-z_]+)")


def names_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from _NAME.findall(template)
    elif isinstance(template, dict | list | tuple):
        for child in template.values() if isinstance(template, dict) else template:
            yield from names_in(child)


class Frames:
    """Counts as it goes, so frames must be sent in the order in which they are made."""

    def __init__(self, dialect: Dialect, number: int) -> None:
        self._dialect = dialect
        mic, named = dialect.mic, dialect.network.encodings if dialect.network else {}
        self._values: dict[str, Any] = {
            "id": f"{number:032x}",
            "uuid": f"00000000-0000-4000-8000-{number:012x}",
            "rate": mic.rate,
            "encoding": named.get(mic.encoding, mic.encoding),
            "seq": 0,
            "chunk": 0,
            "ms": 0,
        }
        self._audio = self._filler(dialect.send)

    def audio(self, data: bytes) -> str | bytes:
        dialect, values = self._dialect, self._values
        if dialect.send is None:
            return dialect.prefix + data
        values["audio"] = binascii.b2a_base64(data, newline=False).decode()
        values["seq"] += 1
        values["chunk"] += 1
        frame = _text(self._audio())
        values["ms"] += round(dialect.mic.ms(len(data)))
        return frame

    def message(self, template: Any, name: Any = None) -> str:
        """`name` is a mark's."""
        self._values["name"] = name
        self._values["seq"] += any(one.startswith("seq") for one in names_in(template))
        return _text(self._filler(template)())

    def _filler(self, template: Any) -> Callable[[], Any]:
        """Worked out once, since audio goes fifty times a second."""
        if not any(names_in(template)):
            return lambda: template
        if isinstance(template, dict):
            children = [(key, self._filler(child)) for key, child in template.items()]
            return lambda: {key: fill() for key, fill in children}
        if isinstance(template, list):
            fills = [*map(self._filler, template)]
            return lambda: [fill() for fill in fills]
        values = self._values
        if whole := _NAME.fullmatch(template):
            name = whole[1].removesuffix("_text")
            return (lambda: values[name]) if name == whole[1] else lambda: str(values[name])
        return lambda: _NAME.sub(lambda one: str(values[one[1].removesuffix("_text")]), template)


def _text(frame: Any) -> str:
    """A string is sent as it is, and anything else as JSON."""
    return frame if isinstance(frame, str) else orjson.dumps(frame).decode()
