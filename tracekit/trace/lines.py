"""A file as blocks of whole lines, unzipped if need be, within the limits."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tracekit.errors import TracekitError
from tracekit.trace import limits
from tracekit.trace.header import HEADER_START

_BLOCK = 1 << 17
_ENDING = 4096
_BLANK_LINES = 100
_GZIP = b"\x1f\x8b"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts with a frame to skip
_ZSTD_STEP = 512  # bytes, which unzip to 16 MiB at most


class _LongLine(TracekitError):
    pass


class _Zstd(io.RawIOBase):
    """zstandard's own stream reader would take a file that is cut short for a whole one."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._pieces = self._unzipped(file)
        self._piece = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._piece or memoryview(next(self._pieces, b""))
        size = min(len(piece), len(buffer))
        buffer[:size], self._piece = piece[:size], piece[size:]
        return size

    @staticmethod
    def _unzipped(file: io.BufferedIOBase) -> Iterator[bytes]:
        import zstandard  # here, so that a recorder does not load it

        decompressor, rest = zstandard.ZstdDecompressor(), b""
        try:
            while data := rest or file.read(_ZSTD_STEP):
                frame = decompressor.decompressobj()
                while data:
                    if piece := frame.decompress(data):
                        yield piece
                    data = b"" if frame.eof else file.read(_ZSTD_STEP)
                if not frame.eof:
                    raise EOFError("it is cut short")
                rest = frame.unused_data
        except zstandard.ZstdError as error:
            raise EOFError(error) from None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[io.BufferedIOBase, bool]]:
    """The file's content, and whether it is being unzipped."""
    start = b""
    try:
        with path.open("rb") as file:
            start = file.peek(4)
            if start.startswith(_GZIP):
                yield gzip.GzipFile(fileobj=file), True
            elif start.startswith(_ZSTD):
                yield io.BufferedReader(_Zstd(file)), True
            else:
                yield file, False
    except OSError as error:
        raise TracekitError(f"{path}: {error.strerror or error}") from None
    except (EOFError, zlib.error) as error:
        kind = "gzip" if start.startswith(_GZIP) else "zstd"
        raise TracekitError(f"{path}: damaged {kind} data ({error})") from None


def blocks(path: Path, offset: int = 0, longest: int = limits.LINE_BYTES) -> Iterator[bytes]:
    """Only the last block can end without a newline. A byte-order mark is left in."""
    with _opened(path) as (file, zipped):
        most = float("inf")
        if zipped:
            by_ratio = max(limits.UNZIPPED_FREE_BYTES, limits.UNZIPPED_RATIO * path.stat().st_size)
            most = min(limits.UNZIPPED_BYTES, by_ratio)
            for at in range(0, offset, _BLOCK):
                file.read(min(_BLOCK, offset - at))
        elif offset:
            file.seek(offset)
        while block := file.read(_BLOCK):
            if not block.endswith(b"\n"):
                last = block.rfind(b"\n") + 1
                block += file.readline(int(min(longest, most)) + 1)
                if len(block) - last > longest:
                    yield block[:last]
                    raise _LongLine(f"{path}: a line is over {longest // limits.MIB} MiB")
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
    """Each line of a log that is not blank, stripped, with its number."""
    number = 0
    try:
        for block in blocks(path, longest=limits.LOG_LINE_BYTES):
            if block.isspace():
                number += block.count(b"\n")
                continue
            for line in io.BytesIO(block):
                number += 1
                if stripped := clean(line):
                    yield number, stripped
    except _LongLine:
        problem = f"it is over {limits.FRAME_BYTES // limits.MIB} MiB, the limit for a frame"
        raise TracekitError(f"{path}: line {number + 1}: {problem}") from None


def clean(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def opening(path: Path) -> bytes:
    """The start of the file, enough to tell its format."""
    with _opened(path) as (file, _):
        return clean(file.read(_BLOCK))


def first_line(path: Path) -> bytes:
    """The first that is not blank. A long one is cut short, unless it is a trace's header."""
    with _opened(path) as (file, _zipped):
        for _ in range(_BLANK_LINES):
            line = file.readline(_BLOCK)
            if HEADER_START in line[:64] and not line.endswith(b"\n"):
                line += file.readline(limits.LINE_BYTES)
            if line := clean(line):
                return line
    return b""


def ending(path: Path) -> bytes:
    """The end of the file, enough to hold a footer."""
    with _opened(path) as (file, zipped):
        if not zipped:
            file.seek(max(0, path.stat().st_size - _ENDING))
            return file.read().rstrip()
    end = b""
    for block in blocks(path):
        end = (end + block[-_ENDING:])[-_ENDING:]
    return end.rstrip()
