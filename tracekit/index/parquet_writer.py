"""Rows on their way to Parquet. DuckDB loads a file a thousand times faster than it inserts."""

import hashlib
from pathlib import Path

import duckdb
import orjson

from tracekit.index.database import read_json, write_parquet
from tracekit.index.rows import Row, TraceRows
from tracekit.index.tables import EVENTS, FRAMES, RUNS, STORED, Table
from tracekit.protocol.event import Event
from tracekit.protocol.runs import Run

LONGEST_RUN = 500  # frames, after which a new row starts
_REMEMBERED = 20_000


class RowFile:
    """One table's rows in a JSON Lines file."""

    def __init__(self, table: Table, scratch: Path) -> None:
        self._table, self._path = table, scratch / table.name
        self._file = self._path.open("wb")
        self._longest = 0

    def add(self, row: Row) -> None:
        line = orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE)
        self._file.write(line)
        self._longest = max(self._longest, len(line))

    def finish(self, db: duckdb.DuckDBPyConnection, part: Path) -> None:
        self._file.close()
        if self._longest:
            query = f"FROM {read_json(self._path, self._table.columns, self._longest)}"
            write_parquet(db, query, self._table, part)


class PartWriter:
    """Nearly every event is a chunk of audio like many before it, in a state that it does not
    change. Those are stored as runs: their times, and the id of each one's content."""

    def __init__(self, scratch: Path) -> None:
        self.files = {table.name: RowFile(table, scratch) for table in STORED}
        self._ids: dict[object, int] = {}

    def add_events(self, trace: TraceRows, name: str) -> None:
        """Runs the trace's analysis."""
        # How a frame is redacted depends on its trace, so only hashed traces share their ids.
        ids = self._ids if trace.stored_hashed else {}
        events, runs = self.files[EVENTS.name], self.files[RUNS.name]
        context: Row = {}
        times: list[float | None] = []
        frames: list[int] = []
        first, was = 0, None

        def end_run() -> None:
            if frames:
                runs.add({**context, "seq": first, "times": times, "frames": frames})
                del times[:], frames[:]

        for item, state in trace.steps():
            now = item.conn, state.server, state.connection.turn.interaction
            if now != was or item.seq != first + len(frames) or len(frames) >= LONGEST_RUN:
                end_run()
                first = item.seq
                if now != was:
                    context = dict(zip(("conn", "server", "interaction"), was := now, strict=True))
                    context |= {"trace_id": trace.trace_id, "path": name}
                if len(ids) > _REMEMBERED:
                    ids.clear()
            if isinstance(item, Run):
                times += item.times
                frames += self._ids_of(item, ids, trace)
            else:
                events.add({**context, "seq": item.seq, "t_ms": item.t_ms, **trace.content(item)})
        end_run()

    def _ids_of(self, run: Run, ids: dict[object, int], trace: TraceRows) -> list[int]:
        keys = list(zip(map(run.templates.get, run.kinds), run.sizes, run.levels, strict=True))
        try:
            return list(map(ids.__getitem__, keys))
        except KeyError:
            without_audio = run._replace(data=None)
            for at, key in enumerate(keys):
                if key not in ids:
                    ids[key] = self._store(without_audio.event(at), trace)
            return list(map(ids.__getitem__, keys))

    def _store(self, event: Event, trace: TraceRows) -> int:
        """The id comes from the content, so that it means the same in every part."""
        content = trace.content(event)
        frame = int.from_bytes(hashlib.sha256(orjson.dumps(content)).digest()[:8], signed=True)
        self.files[FRAMES.name].add(content | {"id": frame})
        return frame
