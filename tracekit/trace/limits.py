"""Sizes well above real use. Readers refuse past them; the recorder notes a gap and goes on."""

from typing import Any

import orjson

MIB = 1 << 20
FRAME_BYTES = 16 * MIB
LINE_BYTES = 64 * MIB  # room for the largest frame, in clear and sealed
DEPTH = 100
DOCUMENT_BYTES = 256 * MIB  # a HAR file, which has to be parsed whole
UNZIPPED_BYTES = 4096 * MIB
UNZIPPED_RATIO = 200  # applies past UNZIPPED_FREE_BYTES
UNZIPPED_FREE_BYTES = 32 * MIB
DAMAGED_LINES = 1000


class OverLimit(ValueError):
    """Input is past a limit. The message never quotes it."""


def loads(data: bytes | str, depth: int = DEPTH) -> Any:
    """Parse JSON that is shallow enough to be walked recursively."""
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep() from None
        raise
    if len(data) > 2 * depth:
        check_depth(value, depth)
    return value


def check_depth(value: object, depth: int = DEPTH) -> None:
    level = [value]
    for _ in range(depth + 1):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> OverLimit:
    return OverLimit(f"JSON is nested more than {DEPTH} deep")
