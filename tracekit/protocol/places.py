"""Places in the app's code."""

from typing import NamedTuple


class Place(NamedTuple):
    file: str  # relative, so that it names no home folder
    line: int
    function: str
    checksum: str | None = None  # of the source file when it ran, to notice a later edit
