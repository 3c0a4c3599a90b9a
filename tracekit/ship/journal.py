"""What the shipper has done, in SQLite, which keeps it whole through a kill or a second shipper."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, cast

import orjson

from tracekit.bucket import layout
from tracekit.errors import TracekitError
from tracekit.index import records
from tracekit.index.rows import Row

FOLDER = ".tracekit-ship"
_RECORDS_PER_FILE = 500
_SCHEMA = """
    PRAGMA secure_delete = on;
    CREATE TABLE IF NOT EXISTS traces (
        target, name, stamp, state, healthy, may_resume, events, PRIMARY KEY (target, name)
    );
    CREATE TABLE IF NOT EXISTS records (
        target, day, call, part, record, PRIMARY KEY (target, day, call, part)
    );
    CREATE TABLE IF NOT EXISTS counts (target, trace_id, day, record);
"""


class Note(NamedTuple):
    """About one conversation, for as long as its files have this stamp."""

    stamp: str
    state: Literal["waiting", "shipped", "counted", "erased"]
    healthy: bool
    may_resume: bool
    events: int  # those that the metrics have seen


class JournalError(TracekitError):
    pass


class Journal:
    def __init__(self, folder: Path | None, destination: str, sample: float) -> None:
        """With no folder it remembers nothing, which costs only another look at each trace."""
        # With another sample, every trace is looked at again.
        self._destination, self._target = destination, f"{destination} {sample}"
        self.folder = folder and folder / FOLDER
        self._path = self.folder and self.folder / "journal.sqlite"
        try:
            if self._path:
                self._path.parent.mkdir(mode=0o700, exist_ok=True)
                if not self._path.exists():
                    self._path.with_name(".gitignore").write_text("*\n")
                    self._path.touch(mode=0o600)
            self._db = sqlite3.connect(self._path or ":memory:", timeout=10)
        except (OSError, sqlite3.Error) as error:
            raise JournalError(f"{self._path}: {error}") from None
        with self._transaction() as db:
            db.executescript(_SCHEMA)
            # What a release from before there were records had yet to send.
            for target, count in db.execute("SELECT target, record FROM counts").fetchall():
                self._add(db, target, [records.from_count(orjson.loads(count))])
                db.execute("DELETE FROM counts WHERE record = ?", [count])

    def notes(self) -> dict[str, Note]:
        query = f"SELECT name, {', '.join(Note._fields)} FROM traces WHERE target = ?"
        with self._transaction() as db:
            return {name: Note(*note) for name, *note in db.execute(query, [self._target])}

    def write(self, notes: dict[str, Note], made: Iterable[Row] = ()) -> None:
        with self._transaction() as db:
            db.executemany(
                "REPLACE INTO traces VALUES (?, ?, ?, ?, ?, ?, ?)",
                ((self._target, name, *note) for name, note in notes.items()),
            )
            self._add(db, self._destination, made)

    def forget(self, names: Iterable[str]) -> None:
        with self._transaction() as db:
            db.executemany(
                "DELETE FROM traces WHERE target = ? AND name = ?",
                ((self._target, name) for name in names),
            )

    def withdraw(self, key: str) -> None:
        """The unsent records of the call that has this key."""
        with self._transaction() as db:
            query = "DELETE FROM records WHERE target = ? AND day = ? AND call = ?"
            db.execute(query, [self._destination, *layout.call_of(key)])

    def unsent_days(self) -> list[str]:
        with self._transaction() as db:
            query = "SELECT DISTINCT day FROM records WHERE target = ? ORDER BY day"
            return [day for (day,) in db.execute(query, [self._destination])]

    def unsent(self, day: str) -> Iterator[dict[tuple[str, int], bytes]]:
        """Some records, by call and part. They are taken as sent when the next are asked for."""
        where, given = "WHERE target = ? AND day = ?", (self._destination, day)
        while True:
            with self._transaction() as db:
                query = (
                    f"SELECT call, part, record FROM records {where} ORDER BY call, part LIMIT ?"
                )
                rows = db.execute(query, (*given, _RECORDS_PER_FILE)).fetchall()
            if not rows:
                return
            yield {(call, part): record for call, part, record in rows}
            with self._transaction() as db:
                query = f"DELETE FROM records {where} AND call = ? AND part = ? AND record = ?"
                db.executemany(query, ((*given, *row) for row in rows))

    def close(self) -> None:
        self._db.close()

    def _add(self, db: sqlite3.Connection, target: str, made: Iterable[Row]) -> None:
        for record in made:
            day = layout.day_of(cast(str | None, record["started_at"]))
            row = target, day, record["call"], record["first_part"], orjson.dumps(record)
            db.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", row)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            raise JournalError(f"{self._path}: {error}") from None
