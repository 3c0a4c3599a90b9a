"""The files of one conversation, read as one trace.

A signed file never changes. What comes later, such as a resumed session, goes to NAME.part2.jsonl
beside NAME.jsonl, and so on. The names say where to look, and the headers confirm it.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from os.path import isfile
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol.event import Event, parse
from tracekit.protocol.runs import Run, expand
from tracekit.protocol.shape import Json
from tracekit.trace import lines
from tracekit.trace.format import envelope
from tracekit.trace.format.reader import FileReader
from tracekit.trace.format.sealing import Seal
from tracekit.trace.header import Predecessor, predecessor_of, strings
from tracekit.trace.redaction.printable import PrintableReasons

_NAME = re.compile(r"(.*?)(?:\.part([2-9]|[1-9][0-9]{1,8}))?\.jsonl(?:\.zst|\.gz)?", re.DOTALL)
_FOOTER = re.compile(rb'"event":"footer","public_key":"[^"]+","signature":"[^"]+","link":"\w+"\}\Z')
_TAGS = b'"event":"tags","tags":'


def name_of(file_name: str) -> str:
    """What the names of a conversation's files share."""
    found = _NAME.fullmatch(file_name)
    return found[1] if found else file_name


def part_name(name: str, part: int) -> str:
    return f"{name}.part{part}.jsonl" if part > 1 else f"{name}.jsonl"


def earlier(path: Path) -> Path | None:
    """The file beside this one that it continues."""
    return next((other for other in _beside(path, -1) if _continues(path, other)), None)


def later(path: Path) -> Path | None:
    return next((other for other in _beside(path, 1) if _continues(other, path)), None)


def first(path: Path) -> Path:
    while found := earlier(path):
        path = found
    return path


def files(path: Path) -> list[Path]:
    """Every file of the conversation that this one belongs to, in order."""
    found = [first(path)]
    while following := later(found[-1]):
        found.append(following)
    return found


def is_signed(path: Path) -> bool:
    """Whether this one file ends in a footer. Whose signature that holds is for `verify` to say."""
    return _FOOTER.search(lines.ending(path)) is not None


def header_line(path: Path) -> Json:
    """Empty if the file has none that can be read."""
    with suppress(TracekitError, ValueError):
        return envelope.parse_line(lines.first_line(path))
    return {}


def tags_in(path: Path) -> dict[str, str]:
    """One file's tags: its header's, and those that were added during the call."""
    tags = strings(header_line(path).get("tags"))
    with suppress(TracekitError, ValueError):  # the reader reports damage, with its line
        for block in lines.blocks(path):
            for raw in block.splitlines() if _TAGS in block else ():
                if _TAGS in raw and "dir" not in (line := envelope.parse_line(raw)):
                    tags |= strings(line.get("tags"))
    return tags


def _beside(path: Path, step: int) -> Iterator[Path]:
    found = _NAME.fullmatch(path.name)
    if found and (part := int(found[2] or 1) + step):
        name = f"{path.parent}/{part_name(found[1], part)}"
        yield from map(Path, filter(isfile, (name, f"{name}.zst", f"{name}.gz")))


def _continues(path: Path, other: Path) -> bool:
    named = predecessor_of(header_line(path))
    return named is not None and named.trace_id == header_line(other).get("trace_id")


class TraceReader:
    """Reads from a file on through the later ones. Each call goes on where the last one stopped."""

    def __init__(
        self,
        path: Path,
        seal_of: Callable[[Path], Seal | None] | None,
        alone: bool,
        writer_is_alive: Callable[[Path], bool | None],
    ) -> None:
        self._writer_is_alive, self._size = writer_is_alive, 0
        self._seal_of, self._alone = seal_of or (lambda _: None), alone
        self._file = FileReader(path, self._seal_of(path))
        self._started = False
        self._printable = PrintableReasons().of
        self._damage: tuple[int, str] | None = None

    @property
    def finished(self) -> bool:
        """Whether the last line read was a footer."""
        return self._file.finished

    @property
    def torn(self) -> bool:
        return self._file.torn

    @property
    def damage(self) -> tuple[int, str] | None:
        """The first bad line, and why."""
        return self._damage or self._file.damage

    def no_footer(self) -> Event:
        """A writer that has gone since the file was read may have signed it first."""
        path = self._file.path
        gone = self._writer_is_alive(path) is False and _size(path) == self._size
        return self._file.no_footer(gone)

    def events(self) -> Iterator[list[Event]]:
        """Like `batches`, with an event for every frame."""
        return (list(expand(batch)) for batch in self.batches())

    def batches(self) -> Iterator[list[Event | Run]]:
        """Run it to its end before calling it again."""
        if not self._started:
            self._started = True
            if named := predecessor_of(header_line(self._file.path)):
                yield _missing(named, 0, None)
        while True:
            # Asked first: once a later file exists, nothing more is added to this one.
            following = None if self._alone else later(self._file.path)
            self._size = _size(self._file.path)
            yield from ([*map(self._printable, batch)] for batch in self._file.batches())
            if following is None:
                return
            done, self._damage = self._file, self.damage
            self._file = FileReader(following, self._seal_of(following))
            if named := predecessor_of(header_line(following)):
                yield _missing(named, done.seq, done.t_ms)


def _size(path: Path) -> int:
    with suppress(OSError):  # reading it gives the error
        return path.stat().st_size
    return 0


def _missing(named: Predecessor, seq: int, t_ms: float | None) -> list[Event | Run]:
    if seq >= named.seq:
        return []
    reason = f"they were in an earlier file, {named.trace_id}, which is cut short or somewhere else"
    return [parse(seq + 1, envelope.gap(reason, t_ms, 0, named.seq - seq))]
