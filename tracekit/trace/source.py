"""Any file that tracekit can read, as a header and a stream of events."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.runs import Run
from tracekit.protocol.shape import Json
from tracekit.protocol.values import string
from tracekit.settings import StrPath
from tracekit.trace import keys, limits, lines
from tracekit.trace.format.header import FORMAT, Header, parse_header
from tracekit.trace.format.reader import TraceReader, read_header
from tracekit.trace.format.sealing import Seal, public_seal_key
from tracekit.trace.importers import flat_log, frame_log, har, json_lines, websocket_log
from tracekit.trace.redaction.redactor import Redactor

_HAR = re.compile(rb'\{\s*"log"\s*:\s*\{|"_webSocketMessages"\s*:', re.IGNORECASE)
_ARRAY = re.compile(rb"\[\s*\{")
_PROBED_LINES = 50


class Unrecognised(TracekitError):
    """The file is nothing that tracekit reads, as opposed to a trace with a problem."""


class Source:
    """A trace, or an importable file that is read in place."""

    def __init__(
        self,
        path: Path,
        header: Header,
        entries: Callable[[], Iterator[Entry]] | None = None,
        seal: Seal | None = None,
    ) -> None:
        self.path, self.header = path, header
        self._entries, self._seal = entries, seal

    @property
    def is_trace(self) -> bool:
        """Whether tracekit wrote it. Anything else is not redacted."""
        return self._entries is None

    @property
    def unsealed(self) -> bool:
        return self._seal is not None

    def reader(self) -> TraceReader:
        """For a trace: a reader that can follow it as it grows."""
        return TraceReader(self.path, self._seal)

    def entries(self) -> Iterator[Entry]:
        """For an importable file: its entries as they are."""
        try:
            yield from self._entries() if self._entries else ()
        except limits.OverLimit as error:
            raise TracekitError(f"{self.path}: {error}") from None

    def events(self, redactor: Redactor | None = None) -> Iterator[Event]:
        """Every event. Give a redactor if those of an importable file will be stored."""
        if self.is_trace:
            return chain.from_iterable(self._batches())
        entries = map(redactor.entry if redactor else _close_masked(), self.entries())
        return (parse(seq, entry) for seq, entry in enumerate(entries, 1))

    def events_and_runs(self, redactor: Redactor | None = None) -> Iterator[Event | Run]:
        """Like `events`, but routine frames that are stored as runs stay runs."""
        return self.events(redactor)

    def _batches(self) -> Iterator[list[Event]]:
        reader = self.reader()
        yield from reader.events()
        if not reader.finished:
            yield [reader.no_footer()]


def _close_masked() -> Callable[[Entry], Entry]:
    """A close reason goes into findings, and from there into CI logs."""
    redactor = Redactor(os.urandom(32))
    return lambda entry: redactor.entry(entry) if entry.name == "close" else entry


def path_id(path: Path) -> str:
    """The trace id of a log that does not name one."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def open_source(path: StrPath, key: StrPath | None = None, unseal: bool = False) -> Source:
    """With `key`, or with `unseal` and a stored seal key, events hold the sealed originals."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise TracekitError(f"{path}: not a regular file")
    opening = lines.opening(path)
    own_id = path_id(path)
    if websocket_log.MARKER.match(opening):
        return Source(path, Header(own_id, "websocket-log"), lambda: websocket_log.entries(path))
    if _HAR.match(opening) or (
        opening[:1] == b"{" and not _probe(opening) and _HAR.search(opening)
    ):
        try:
            started_at, frames = har.read(path)
        except limits.OverLimit as error:
            raise TracekitError(f"{path}: {error}") from None
        return Source(path, Header(own_id, "har", started_at=started_at), lambda: iter(frames))
    records = _first_records(path)
    first = records[0]
    if json_lines.is_header(first) and first.get("format") == FORMAT:
        header = read_header(path, first)
        return Source(path, header, seal=_seal(path, header, first, key, unseal))
    about = first if json_lines.is_header(first) else {"trace_id": first.get("trace_id")}
    if any(_is_frame(line) for line in records) or (len(records) == 1 and about is first):
        return Source(
            path, parse_header(about, own_id, "frame-log"), lambda: frame_log.entries(path)
        )
    if any(json_lines.snake(str(line.get("event"))) in flat_log.EVENTS for line in records):
        about = about | {"model": first.get("model")}
        return Source(path, parse_header(about, own_id, "flat-log"), lambda: flat_log.entries(path))
    raise _foreign(path)


def _probe(opening: bytes) -> bool:
    """Whether the first line is a log line by itself."""
    with suppress(ValueError):
        return not {"dir", "event"}.isdisjoint(json_lines.record(opening.partition(b"\n")[0]))
    return False


def _is_frame(line: Json) -> bool:
    sided = str(line.get("dir")).strip().lower() in ("client", "server", "app")
    flat = json_lines.snake(str(line.get("event"))) in flat_log.EVENTS[1:]
    return sided and ("message" in line or ("event" in line and not flat))


def _first_records(path: Path) -> list[Json]:
    records, problem = [], None
    for number, line in islice(lines.numbered(path), _PROBED_LINES):
        try:
            records.append(json_lines.record(line))
        except limits.OverLimit as error:
            raise TracekitError(f"{path}: line {number}: {error}") from None
        except ValueError as error:
            problem = problem or f"line {number} is {error}"
        if records and (records[0].get("format") == FORMAT or _is_frame(records[-1])):
            break
    if not records and _ARRAY.match(lines.opening(path)):
        problem = "it is a JSON array; `jq -c '.[]'` puts one object on each line"
    if not records:
        raise _foreign(path, problem) if problem else Unrecognised(f"{path}: the file is empty")
    return records


def _foreign(path: Path, problem: str | None = None) -> Unrecognised:
    kinds = "a trace, frame log, flat log, .websocket.log or HAR file in UTF-8"
    return Unrecognised(f"{path}: not {kinds}" + (f": {problem}" if problem else ""))


def _seal(path: Path, header: Header, line: Json, key: StrPath | None, unseal: bool) -> Seal | None:
    wrapped = string(line.get("sealed_key"))
    if wrapped is None or not (key or unseal):
        return None
    private = keys.read_key("seal", key) if key else keys.stored_key("seal")
    seal = Seal.unwrap(header.trace_id, wrapped, private) if private else None
    if private and seal is None and (key or os.environ.get("TRACEKIT_SEAL_KEY")):
        raise TracekitError(
            f"{path}: wrong private key: the trace is sealed to key {header.keys.get('seal')}, "
            f"and this is key {keys.key_id(public_seal_key(private))}"
        )
    return seal
