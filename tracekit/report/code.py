"""The lines of the app's code that a finding names.

A place comes from a trace, which may be anyone's. So it can only ever lead to a source file
inside the project that the command was run in.
"""

from pathlib import Path
from typing import NamedTuple

from tracekit.protocol.places import Place, checksum
from tracekit.text import plain

CHANGED = "this file has changed since the call, so the line may have moved"

_SUFFIXES = {".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx"}
_LARGEST = 2_000_000
_WIDEST = 200


class Excerpt(NamedTuple):
    place: Place
    file: Path | None = None  # None if it is not at hand
    lines: tuple[tuple[int, str], ...] = ()  # numbered, and safe to print
    changed: bool = False


def label(place: Place) -> str:
    function = f" in {place.function}" if place.function else ""
    return plain(f"{place.file}:{place.line}{function}", 300)


def project_root() -> Path:
    """The repository that holds the working folder, else the nearest package, else that folder."""
    here = Path.cwd().resolve()
    folders = [one for one in (here, *here.parents) if one == here or one != Path.home()]
    marked = (
        one for name in (".git", "pyproject.toml") for one in folders if (one / name).exists()
    )
    return next(marked, here)


def locate(place: Place) -> Path | None:
    """The place's file, under the working folder or a folder above it in the project."""
    root, here = project_root(), Path.cwd().resolve()
    for base in (one for one in (here, *here.parents) if one.is_relative_to(root)):
        try:
            file = (base / place.file).resolve(strict=True)
        except (OSError, ValueError, RuntimeError):
            continue
        if file.is_relative_to(root) and file.suffix in _SUFFIXES and file.is_file():
            return file
    return None


def excerpt(place: Place, context: int = 0) -> Excerpt:
    """The place's line, with `context` lines on each side."""
    file = locate(place)
    try:
        if file is None or file.stat().st_size > _LARGEST:
            return Excerpt(place)
        source = file.read_bytes()
    except OSError:
        return Excerpt(place)
    lines = source.splitlines()
    exists = 1 <= place.line <= len(lines)
    numbers = range(max(1, place.line - context), min(len(lines), place.line + context) + 1)
    shown = tuple((number, _printable(lines[number - 1])) for number in numbers if exists)
    changed = not exists or place.checksum not in (None, checksum(source))
    return Excerpt(place, file, shown, changed)


def _printable(line: bytes) -> str:
    return plain(line.decode("utf-8-sig", "replace").expandtabs(4).rstrip(), _WIDEST)
