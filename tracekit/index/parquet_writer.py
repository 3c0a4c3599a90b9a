"""Rows on their way to Parquet. DuckDB loads a file a thousand times faster than it inserts."""

from collections.abc import Iterable
from pathlib import Path

import duckdb
import orjson

from tracekit.index.database import literal, pattern, write_parquet
from tracekit.index.rows import Row, TraceRows
from tracekit.index.tables import EVENTS, Column
from tracekit.lifecycle.state import State

EVENTS_PER_FILE = 50_000  # the most that a worker holds of any trace

_ID = Column("id", "BIGINT", "")
_PLACE = ("trace_id", "path", "server", "interaction")
_REMEMBERED = 2048


class RowFile:
    """Rows in a JSON Lines file."""

    def __init__(self, path: Path, columns: Iterable[Column]) -> None:
        self.count = 0
        self._path, self._columns = path, list(columns)
        self._file = path.open("wb")
        self._longest = 1 << 20

    def add(self, row: Row) -> None:
        line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
        self._file.write(line)
        self._longest = max(self._longest, len(line))
        self.count += 1

    def source(self) -> str:
        """Ends the file, and gives the SQL that reads it."""
        self._file.close()
        types = ", ".join(f"{literal(one.name)}: {literal(one.type)}" for one in self._columns)
        return (
            f"read_json({pattern(self._path)}, format = 'newline_delimited', columns = {{{types}}},"
            f" maximum_object_size = {2 * self._longest}, hive_partitioning = false)"
        )


class EventWriter:
    """Nearly every event is a chunk of audio like many before it, in a state that it does not
    change. So each content and each place is written once, an event is four numbers, and DuckDB
    joins them."""

    def __init__(self, db: duckdb.DuckDBPyConnection, scratch: Path, part: Path) -> None:
        self._db, self._scratch, self._part = db, scratch, part
        self._files = 0
        self._known: dict[int, tuple[int, object]] = {}
        self._steps: list[tuple[int, float | None, int, int]] = []
        self._begin()

    def add(self, trace: TraceRows, name: str) -> None:
        """Runs the trace's analysis."""
        feed, steps = trace.analysis.feed, self._steps
        # How a line is redacted depends on its trace, so only hashed traces share their contents.
        known = self._known if trace.stored_hashed else {}
        state: State | None = None
        place, placed = 0, None
        for event in trace.events:
            after = feed(event)
            if after is not state:
                state = after
                now = (trace.trace_id, name, after.server, after.connection.turn.interaction)
                if now != placed:
                    place, placed = self._places.count, now
                    self._places.add({"id": place, **dict(zip(_PLACE, now, strict=True))})
            # The reader gives equal lines one body. It is kept here, so its id stays its own.
            content = known.get(id(event.body))
            if content is None:
                if len(known) >= _REMEMBERED:
                    known.clear()
                content = known[id(event.body)] = self._contents.count, event.body
                self._contents.add({"id": content[0], **trace.content(event)})
            steps.append((event.seq, event.t_ms, content[0], place))
            if len(steps) >= EVENTS_PER_FILE:
                self.finish()
                self._begin()
                known.clear()
                state = placed = None

    def finish(self) -> None:
        contents, places = self._contents.source(), self._places.source()
        if not self._steps:
            return
        steps = self._scratch / "steps.csv"
        steps.write_bytes(orjson.dumps(self._steps)[2:-2].replace(b"],[", b"\n"))
        self._steps.clear()
        query = f"""
            SELECT {", ".join(f'"{column.name}"' for column in EVENTS.columns)}
            FROM read_csv({pattern(steps)}, auto_detect = false, header = false, nullstr = 'null',
                hive_partitioning = false,
                columns = {{seq: 'BIGINT', t_ms: 'DOUBLE', content: 'BIGINT', place: 'BIGINT'}})
            LEFT JOIN {contents} contents ON contents.id = content
            LEFT JOIN {places} places ON places.id = place
        """
        write_parquet(self._db, query, self._part / f"{EVENTS.stem}{self._files}.parquet")
        self._files += 1

    def _begin(self) -> None:
        place = [column for column in EVENTS.columns if column.name in _PLACE]
        content = [one for one in EVENTS.columns if one.name not in (*_PLACE, "seq", "t_ms")]
        self._places = RowFile(self._scratch / "places.jsonl", [_ID, *place])
        self._contents = RowFile(self._scratch / "contents.jsonl", [_ID, *content])
        self._known.clear()
