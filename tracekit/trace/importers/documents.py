"""Files that have to be parsed whole."""

from pathlib import Path
from typing import Any

import orjson

from tracekit.errors import TracekitError
from tracekit.trace import limits, lines


def whole_file(path: Path, what: str, largest: int) -> bytes:
    data = bytearray()
    for block in lines.blocks(path, longest=limits.DOCUMENT_BYTES):
        data += block
        if len(data) > largest:
            raise limits.OverLimit(f"{what} is over {largest // limits.MIB} MiB")
    return bytes(data)


def json_document(path: Path, what: str) -> Any:
    try:
        return orjson.loads(lines.clean(whole_file(path, what, limits.DOCUMENT_BYTES)))
    except orjson.JSONDecodeError as error:
        raise TracekitError(f"{path}: line {error.lineno}: not valid JSON ({error.msg})") from None
