"""Sizes well above real use, and JSON parsing within them.

Readers refuse input past a limit. The recorder notes a gap and goes on.
"""

import gc
import json
import re
from typing import Any

import orjson

MIB = 1 << 20
FRAME_BYTES = 16 * MIB
LOG_LINE_BYTES = FRAME_BYTES + 4096  # the largest frame, and its envelope
LINE_BYTES = 64 * MIB  # of a trace: room for the largest frame, in clear and sealed
DEPTH = 100
DOCUMENT_BYTES = 256 * MIB  # a HAR file, which has to be parsed whole
UNZIPPED_BYTES = 4096 * MIB
UNZIPPED_RATIO = 200  # applies past UNZIPPED_FREE_BYTES
UNZIPPED_FREE_BYTES = 32 * MIB
DAMAGED_LINES = 1000
TAGS = 100
TAG_CHARACTERS = 1000

_SURROGATE = re.compile("[\ud800-\udfff]")


class OverLimit(ValueError):
    """Input is past a limit. The message never quotes it."""


def loads(data: bytes | str, depth: int = DEPTH) -> Any:
    """Parse JSON that is shallow enough to be walked recursively."""
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep() from None
        try:
            value = _lenient(data)
        except RecursionError:
            raise _too_deep() from None
        except ValueError:
            raise error from None
    if len(data) > 2 * depth:
        check_depth(value, depth)
    return value


def _lenient(data: bytes | str) -> Any:
    """Python's own `json`, and so the SDK, writes NaN, Infinity and lone surrogates.

    JSON has none of them. The first two become those words as text, and the last U+FFFD.
    """
    value = json.loads(data if isinstance(data, str) else data.decode(), parse_constant=str)
    return orjson.loads(encodable(json.dumps(value, ensure_ascii=False)))


def encodable(text: str) -> str:
    """`text` without lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def check_depth(value: object, depth: int = DEPTH) -> None:
    """For plain lists and dictionaries, whose children `get_referents` lists at the speed of C."""
    level = [value]
    for _ in range(depth + 1):
        if not (level := gc.get_referents(*level)):
            return
    if any(isinstance(node, dict | list) for node in level):
        raise _too_deep()


def _too_deep() -> OverLimit:
    return OverLimit(f"JSON is nested more than {DEPTH} deep")
