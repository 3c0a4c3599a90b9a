"""What the shipper has done, in SQLite, which keeps it whole through a kill or a second shipper."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import orjson

from tracekit.bucket import layout
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json

FOLDER = ".tracekit-ship"
_COUNTS_PER_FILE = 2000
_SCHEMA = """
    PRAGMA secure_delete = on;
    CREATE TABLE IF NOT EXISTS traces (
        target, name, stamp, state, healthy, may_resume, events, PRIMARY KEY (target, name)
    );
    CREATE TABLE IF NOT EXISTS counts (
        target, trace_id, day, record, PRIMARY KEY (target, trace_id)
    );
"""


class Note(NamedTuple):
    """About one conversation, for as long as its files have this stamp."""

    stamp: str
    state: Literal["waiting", "shipped", "counted"]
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
        self._path = folder and folder / FOLDER / "journal.sqlite"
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

    def notes(self) -> dict[str, Note]:
        query = f"SELECT name, {', '.join(Note._fields)} FROM traces WHERE target = ?"
        with self._transaction() as db:
            return {name: Note(*note) for name, *note in db.execute(query, [self._target])}

    def write(self, notes: dict[str, Note], counts: Iterable[Json] = ()) -> None:
        with self._transaction() as db:
            db.executemany(
                "REPLACE INTO traces VALUES (?, ?, ?, ?, ?, ?, ?)",
                ((self._target, name, *note) for name, note in notes.items()),
            )
            db.executemany(
                "REPLACE INTO counts VALUES (?, ?, ?, ?)",
                (
                    (
                        self._destination,
                        call["trace_id"],
                        layout.day_of(call["started_at"]),
                        orjson.dumps(call),
                    )
                    for call in counts
                ),
            )

    def forget(self, names: Iterable[str]) -> None:
        with self._transaction() as db:
            db.executemany(
                "DELETE FROM traces WHERE target = ? AND name = ?",
                ((self._target, name) for name in names),
            )

    def unsent_counts(self) -> Iterator[tuple[str, list[Json]]]:
        """A day and some of its calls. They are taken as sent when the next are asked for."""
        query = """
            SELECT day, trace_id, record FROM counts WHERE target = :target
            AND day = (SELECT min(day) FROM counts WHERE target = :target)
            ORDER BY trace_id LIMIT :most
        """
        while True:
            with self._transaction() as db:
                given = {"target": self._destination, "most": _COUNTS_PER_FILE}
                rows = db.execute(query, given).fetchall()
            if not rows:
                return
            yield rows[0][0], [orjson.loads(record) for _, _, record in rows]
            with self._transaction() as db:
                db.executemany(
                    "DELETE FROM counts WHERE target = ? AND trace_id = ? AND record = ?",
                    ((self._destination, *row[1:]) for row in rows),
                )

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            raise JournalError(f"{self._path}: {error}") from None
