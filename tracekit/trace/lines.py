"""A file as blocks of whole lines, unzipped if need be, within the limits."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.trace import limits

_BLOCK = 1 << 17


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except OSError as error:
        raise TracekitError(f"{path}: {error.strerror or error}") from None
    except (EOFError, zlib.error) as error:
        raise TracekitError(f"{path}: damaged gzip data ({error})") from None


def blocks(path: Path, offset: int = 0, longest: int = limits.LINE_BYTES) -> Iterator[bytes]:
    """Only the last block can end without a newline. A byte-order mark is left in."""
    with _opened(path) as file:
        most = float("inf")
        if isinstance(file, gzip.GzipFile):
            by_ratio = max(limits.UNZIPPED_FREE_BYTES, limits.UNZIPPED_RATIO * path.stat().st_size)
            most = min(limits.UNZIPPED_BYTES, by_ratio)
        if offset:
            file.seek(offset)
        while block := file.read(_BLOCK):
            if not block.endswith(b"\n"):
                rest = file.readline(int(min(longest, most)) + 1)
                block += rest
                if len(rest) > longest:
                    raise TracekitError(f"{path}: a line is over {longest // limits.MIB} MiB")
            offset += len(block)
            if offset > most:
                raise TracekitError(
                    f"{path}: unzips to over {most // limits.MIB} MiB, the limit for its size; "
                    "if that is expected, unzip it first"
                )
            yield block
            if not block.endswith(b"\n"):
                return  # the file may be growing, and what comes next is half a line


def numbered(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, stripped, with its number."""
    number = 0
    for block in blocks(path):
        if block.isspace():
            number += block.count(b"\n")
            continue
        for line in io.BytesIO(block):
            number += 1
            if stripped := clean(line):
                yield number, stripped


def clean(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def opening(path: Path) -> bytes:
    """The start of the file, enough to tell its format."""
    with _opened(path) as file:
        return clean(file.read(_BLOCK))
