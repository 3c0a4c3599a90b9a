"""What an importer is, and what it is shown of a file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json
from tracekit.trace import limits, lines
from tracekit.trace.header import Header
from tracekit.trace.importers import json_lines

Evidence: TypeAlias = Literal["client", "server", "speech"]

_FIRST_LINES = 50


class Unrecognised(TracekitError):
    """The file is nothing that tracekit reads, as opposed to a trace with a problem."""


class Log(NamedTuple):
    header: Header
    entries: Callable[[], Iterator[Entry]]


class Candidate:
    """A file whose form is not known yet. Only as much of it is read as is asked for."""

    def __init__(self, path: Path, trace_id: str) -> None:
        self.path = path
        self.trace_id = trace_id  # for a file that does not name one
        self.opening = lines.opening(path)
        self.problem: str | None = None  # with the first line that is not a JSON object

    @cached_property
    def records(self) -> list[Json]:
        """The first lines that are JSON objects, with their own keys in snake case."""
        records = []
        for number, line in islice(lines.numbered(self.path), _FIRST_LINES):
            try:
                records.append(json_lines.record(line))
            except limits.OverLimit as error:
                raise TracekitError(f"{self.path}: line {number}: {error}") from None
            except ValueError as error:
                self.problem = self.problem or f"line {number} is {error}"
        return records

    @property
    def about(self) -> Json:
        """The header line of a log, or else what its first line says of the whole."""
        first = self.records[0] if self.records else {}
        return first if json_lines.is_header(first) else {"trace_id": first.get("trace_id")}


@dataclass(frozen=True)
class Importer:
    name: str  # stored as the trace's source
    title: str  # as a refusal lists it
    read: Callable[[Candidate], Log | None]  # None if the file is in another form
    suffixes: tuple[str, ...] = ()  # in a folder, files named like this are read
    # For suffixes that other files have too: bytes that only this form has near its start.
    shared_suffixes: tuple[str, ...] = ()
    marks: tuple[bytes, ...] = ()
    shows: tuple[Evidence, ...] = ("speech",)  # even when no event of that sort occurred
    by_line: bool = False  # asked last, since a document on one line can be very long
