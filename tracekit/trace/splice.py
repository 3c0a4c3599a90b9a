"""The trace of a test: what was recorded of the client, with what the player saw put in between.

Either side may have made the recording, and a client that starts afresh makes several. Their lines
are redacted already, so they are copied, with new steps, times and links.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import orjson

from tracekit.protocol.event import Entry
from tracekit.protocol.runs import MIC
from tracekit.protocol.shape import Json
from tracekit.settings import CONTENT_LEVELS
from tracekit.trace import conversation
from tracekit.trace.folder import file_name
from tracekit.trace.format.encoder import Encoder, Privacy
from tracekit.trace.format.sealing import Seal
from tracekit.trace.header import Header, new_trace_id, read_header
from tracekit.trace.keys import Keys

_COLUMNS = ("kinds", "bytes", "db", "data")
_SAME_MS = 1.5  # a header's time is good to a millisecond


class Addition(NamedTuple):
    after: int  # how many events the server had seen by then
    entry: Entry  # its `conn` is the number of an attempt


class Order:
    """Where one connection's events came among all that the server saw."""

    def __init__(self) -> None:
        self.positions: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, what: str, position: int) -> None:
        """`what` is a frame's side, or else the event's name."""
        self.positions[what].append(position)


@dataclass(slots=True)
class _Row:
    """A line of a recording, or one frame of a run."""

    t_ms: float  # since the script started
    file: int
    line: Json
    index: int
    seal: Seal | None
    attempt: int = 0
    position: int = 0  # in the server's order; 0 for what the server never saw

    @property
    def what(self) -> str:
        line = self.line
        if line["event"] == "run":
            return "client" if line["kinds"][self.index] == MIC else "server"
        if line["dir"] not in ("client", "server"):
            return ""
        return str(line["dir"] if "message" in line else line["event"])


@dataclass
class Recordings:
    """The recordings of one run, in the order of time."""

    started_at: datetime
    rows: list[_Row] = field(default_factory=list)
    headers: list[Header] = field(default_factory=list)

    @classmethod
    def read(
        cls, paths: Sequence[Path], started_at: datetime, seal_key: bytes | None = None
    ) -> "Recordings":
        found = cls(started_at)
        for number, path in enumerate(sorted(paths, key=_start_of)):
            found._read(number, path, seal_key)
        found.rows.sort(key=lambda row: row.t_ms + _SAME_MS * row.file)
        return found

    @property
    def setups(self) -> int:
        return sum(row.line["event"] == "setup" for row in self.rows)

    def place(self, orders: Sequence[Order]) -> None:
        """Find each row in the server's order. Its attempts are taken to be the recorded ones."""
        attempts: dict[tuple[int, int], int] = {}
        seen: Counter[tuple[int, str]] = Counter()
        for row in self.rows:
            connection, what = (row.file, row.line["conn"]), row.what
            if what:
                attempts.setdefault(connection, len(attempts) + 1)
            row.attempt = attempts.get(connection, 0)
            if what and row.attempt <= len(orders):
                positions, earlier = (
                    orders[row.attempt - 1].positions[what],
                    seen[row.attempt, what],
                )
                row.position = positions[earlier] if earlier < len(positions) else 0
                seen[row.attempt, what] += 1
        firsts = {file: attempt for (file, _), attempt in reversed(attempts.items())}
        for row in self.rows:  # a signal may come before its connection opens
            connection = row.file, row.line["conn"]
            row.attempt = row.attempt or attempts.get(connection) or firsts.get(row.file, 1)

    def write(
        self,
        attempts: Sequence[int],
        additions: Sequence[Addition],
        folder: Path,
        privacy: Privacy,
        keys: Keys,
        tags: Mapping[str, str],
    ) -> Path:
        """One trace, of these attempts to connect."""
        conns = {attempt: conn for conn, attempt in enumerate(attempts, 1)}
        rows = [row for row in self.rows if row.attempt in conns]
        timed = [one.entry.t_ms or 0 for one in additions if one.entry.dir != "player"]
        origin = min([*timed[:1], *(row.t_ms for row in rows[:1])], default=0)
        own = [self.headers[file] for file in sorted({row.file for row in rows})]
        header = replace(
            own[0] if own else Header("", "proxy"),
            trace_id=new_trace_id(),
            started_at=(self.started_at + timedelta(milliseconds=origin)).isoformat(
                timespec="milliseconds"
            ),
            tags={**tags, **{name: value for one in own for name, value in one.tags.items()}},
        )
        # The app may have chosen another level than the test's, and `ship` goes by the header.
        levels = (one.content or "hashed" for one in own)
        content = max(levels, key=CONTENT_LEVELS.index, default=privacy.content)
        privacy = replace(privacy, content=content)
        writer = _Writer(Encoder(header, privacy, keys), conns, origin)
        lines = [writer.encoder.header()]
        for _, items in groupby(_interleaved(rows, additions), _line_of):
            lines.append(writer.line(list(items)))
        lines.append(writer.encoder.footer(writer.seq + 1, writer.t_ms))
        path = folder / file_name(header)
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(lines)
        return path

    def _read(self, number: int, path: Path, seal_key: bytes | None) -> None:
        start = (_start_of(path) - self.started_at).total_seconds() * 1000
        first = conversation.header_line(path)
        header, seal = read_header(path, first), None
        for file in conversation.files(path):
            *whole, _ = file.read_bytes().split(b"\n")  # a process may die in mid-line
            for line in map(orjson.loads, whole):
                if "conn" in line:
                    times = enumerate(line["times"] if "dir" not in line else [line["t_ms"]])
                    self.rows += (_Row(start + t, number, line, at, seal) for at, t in times)
                    continue
                header = replace(header, tags={**header.tags, **line.get("tags", {})})
                if seal_key and "sealed_key" in line:
                    seal = Seal.unwrap(line["trace_id"], line["sealed_key"], seal_key)
        self.headers.append(header)


def _start_of(path: Path) -> datetime:
    return datetime.fromisoformat(conversation.header_line(path)["started_at"])


def _line_of(item: _Row | Entry) -> object:
    return (item.file, item.line["seq"]) if isinstance(item, _Row) else object()


def _interleaved(rows: list[_Row], additions: Sequence[Addition]) -> Iterator[_Row | Entry]:
    """An addition follows each frame that the server had seen, and each earlier signal."""
    on_the_wire = sorted((row.position, at) for at, row in enumerate(rows) if row.position)
    seen = done = 0
    for after, entry in additions:
        stop, t_ms = done, entry.t_ms or 0
        while seen < len(on_the_wire) and on_the_wire[seen][0] <= after:
            stop, seen = max(stop, on_the_wire[seen][1] + 1), seen + 1
        while stop < len(rows) and not rows[stop].position and rows[stop].t_ms < t_ms + _SAME_MS:
            stop += 1
        yield from rows[done:stop]
        yield entry._replace(t_ms=min(t_ms, rows[stop].t_ms)) if stop < len(rows) else entry
        done = stop
    yield from rows[done:]


class _Writer:
    def __init__(self, encoder: Encoder, conns: Mapping[int, int], origin: float) -> None:
        self.encoder, self.seq, self.t_ms = encoder, 0, 0.0
        self._conns, self._origin = conns, origin
        self._steps: dict[tuple[int, int], int] = {}  # the new step of each recorded one

    def line(self, items: list[_Row | Entry]) -> bytes:
        first = items[0]
        if isinstance(first, _Row):
            return self._copied([row for row in items if isinstance(row, _Row)])
        self.seq += 1
        t_ms, body = self._time(first.t_ms or 0), first.body
        if first.dir != "player" and (late := round(t_ms + self._origin - (first.t_ms or 0))) > 0:
            body = body | {"ago_ms": body.get("ago_ms", 0) + late}
        conn = max((own for one, own in self._conns.items() if one <= first.conn), default=0)
        return self.encoder.single(self.seq, first._replace(t_ms=t_ms, conn=conn, body=body))

    def _copied(self, rows: list[_Row]) -> bytes:
        first, seq = rows[0], self.seq + 1
        line, old = dict(first.line), first.line["seq"]
        sealed = line.pop("sealed", None)
        original = first.seal.open(old, sealed) if first.seal and sealed else None
        times = list(map(self._time, map(attrgetter("t_ms"), rows)))
        self._steps.update(((row.file, old + row.index), seq + at) for at, row in enumerate(rows))
        self.seq += len(rows)
        line["conn"] = self._conns[first.attempt]
        if "read" in line:
            line["read"] = self._steps.get((first.file, line["read"]), 0)
        if "dir" not in line:
            part = slice(first.index, first.index + len(rows))
            line |= {key: line[key][part] for key in _COLUMNS if key in line} | {"times": times}
            original = original and orjson.dumps(orjson.loads(original)[part])
        return self.encoder.copy(seq, times[0], line, original)

    def _time(self, t_ms: float) -> float:
        """In the new trace, where time never goes back."""
        self.t_ms = max(self.t_ms, round(t_ms - self._origin, 1))
        return self.t_ms
