"""Any file that tracekit can read, as a header and a stream of events."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.runs import Run, expand
from tracekit.protocol.shape import Json
from tracekit.protocol.values import string
from tracekit.settings import StrPath
from tracekit.trace import conversation, keys, limits, lines
from tracekit.trace.conversation import TraceReader
from tracekit.trace.format.sealing import Seal, can_seal, public_seal_key
from tracekit.trace.header import FORMAT, Header, read_header
from tracekit.trace.importers import registry
from tracekit.trace.redaction.printable import PrintableReasons
from tracekit.trace.redaction.redactor import Redactor
from tracekit.trace.writers import writer_is_alive

_TRACE_LINE = re.compile(rb'\n\{"trace_id":"[^"]*","seq":\d.*,"link":"[0-9a-f]{32}"\}\r?$', re.M)


class HeaderLost(TracekitError):
    """The file has the lines of a trace, and does not start with its header."""


class Source:
    """A trace, or an importable file that is read in place."""

    def __init__(
        self,
        path: Path,
        header: Header,
        entries: Callable[[], Iterator[Entry]] | None = None,
        seal_of: Callable[[Path], Seal | None] | None = None,
        alone: bool = False,
    ) -> None:
        self.path, self.trace_id = path, header.trace_id
        self._written_header, self._entries = header, entries
        self._seal_of, self._alone = seal_of, alone

    @cached_property
    def header(self) -> Header:
        """With the tags that were added during the call, which takes a quick pass over it."""
        header = self._written_header
        if (header.version or 1) == 1:
            return header
        tags = dict(header.tags)
        for path in [self.path] if self._alone else conversation.files(self.path):
            tags |= conversation.tags_in(path)
        return replace(header, tags=tags)

    @property
    def is_trace(self) -> bool:
        """Whether tracekit wrote it. Anything else is not redacted."""
        return self._entries is None

    @property
    def unsealed(self) -> bool:
        return self._seal_of is not None

    def reader(self) -> TraceReader:
        """For a trace: a reader that can follow it as it grows."""
        return TraceReader(self.path, self._seal_of, self._alone, writer_is_alive)

    def entries(self) -> Iterator[Entry]:
        """For an importable file: its entries as they are."""
        try:
            yield from self._entries() if self._entries else ()
        except limits.OverLimit as error:
            raise TracekitError(f"{self.path}: {error}") from None

    def events(self, redactor: Redactor | None = None) -> Iterator[Event]:
        """Every event. Give a redactor if those of an importable file will be stored."""
        return expand(self.events_and_runs(redactor))

    def events_and_runs(self, redactor: Redactor | None = None) -> Iterator[Event | Run]:
        """Like `events`, but routine frames that are stored as runs stay runs."""
        if self.is_trace:
            return chain.from_iterable(self._batches())
        entries = map(redactor.entry if redactor else _close_masked(), self.entries())
        events = (parse(seq, entry) for seq, entry in enumerate(entries, 1))
        return map(PrintableReasons().of, events)

    def _batches(self) -> Iterator[list[Event | Run]]:
        reader = self.reader()
        yield from reader.batches()
        if not reader.finished:
            yield [reader.no_footer()]


def _close_masked() -> Callable[[Entry], Entry]:
    """A close reason may repeat the API key."""
    redactor = Redactor(os.urandom(32), "full")
    return lambda entry: redactor.entry(entry) if entry.name == "close" else entry


def path_id(path: Path) -> str:
    """The trace id of a log that does not name one."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def open_source(
    path: StrPath, key: StrPath | None = None, unseal: bool = False, *, alone: bool = False
) -> Source:
    """The whole conversation that a file belongs to or, with `alone`, only that file.

    With `key`, or with `unseal` and a stored seal key, events hold the sealed originals.
    """
    path = Path(path)
    if path.exists() and not path.is_file():
        raise TracekitError(f"{path}: not a regular file")
    private = keys.read_key("seal", key) if key else None
    path = path if alone else conversation.first(path)
    line = conversation.header_line(path)
    if not (line.get("format") == FORMAT and line.get("event") == "header"):
        if _TRACE_LINE.search(b"\n" + lines.opening(path)):
            problem = "this trace has lost its header, which must be the first line; restore it"
            raise HeaderLost(f"{path}: {problem}")
        return Source(path, *registry.recognise(path, path_id(path)))
    header = read_header(path, line)
    if unseal and not private and "sealed_key" in line and can_seal():
        private = keys.stored_key("seal")
    if not (private and string(line.get("sealed_key"))):
        return Source(path, header, alone=alone)
    if _seal(private, line):
        return Source(path, header, seal_of=partial(_seal_of, private), alone=alone)
    if key or os.environ.get("TRACEKIT_SEAL_KEY"):
        raise TracekitError(
            f"{path}: wrong private key: the trace is sealed to key {header.keys.get('seal')}, "
            f"and this is key {keys.key_id(public_seal_key(private))}"
        )
    return Source(path, header, alone=alone)


def _seal(private: bytes, header: Json) -> Seal | None:
    return Seal.unwrap(str(header.get("trace_id")), str(header.get("sealed_key")), private)


def _seal_of(private: bytes, path: Path) -> Seal | None:
    return _seal(private, conversation.header_line(path))
