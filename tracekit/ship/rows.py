"""Sends the records that wait in the journal, and now and then merges the small files."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from tracekit.bucket import layout
from tracekit.bucket.erasures import Erasures
from tracekit.bucket.objects import Denied, ObjectStore, StoreError
from tracekit.errors import TracekitError
from tracekit.index import database, row_files
from tracekit.index.merging import Merger
from tracekit.index.progress import Progress
from tracekit.ship.journal import Journal

# A shipper shares its machine with calls, so its merges are small. `index` makes larger files.
MERGED_SIZE = 8 << 20
FEWEST_MERGED = 16
_LONGEST_JOB_S = 600


class RowSender:
    def __init__(self, store: ObjectStore, erasures: Erasures, progress: Progress) -> None:
        self._store, self._erasures, self._progress = store, erasures, progress
        self._days: set[str] = set()  # those that have had a file since the last merge

    def send(self, journal: Journal) -> None:
        """A day that the store refuses does not hold up the others."""
        denied = None
        for day in journal.unsent_days():
            try:
                self._send(journal, day)
            except Denied as error:
                denied = error
        if denied:
            raise denied

    def merge(self, near: Path | None) -> None:
        """If the store lets it list and delete. Nothing depends on this."""
        days, self._days = sorted(self._days), set()
        for day in days:
            with suppress(TracekitError, OSError), _scratch(near) as scratch:
                folder = f"{day}/{layout.ROWS}"
                files = [one for one in self._store.under(folder) if layout.is_rows(one.key)]
                if len(files) >= FEWEST_MERGED:
                    self._store.delete([f"{folder}/none"])  # or merging would only add files
                    merger = Merger(self._store, self._erasures, self._progress, scratch)
                    merger.merge(day, files, MERGED_SIZE, FEWEST_MERGED)

    def _send(self, journal: Journal, day: str) -> None:
        for waiting in journal.unsent(day):
            self._erasures.catch_up(day)
            records = {
                call: one for call, one in waiting.items() if not self._erasures.has(day, call[0])
            }
            if not records:
                continue
            with _scratch(journal.folder) as scratch, database.for_writing() as db:
                path = scratch / "rows"
                bad = row_files.write_lines(db, [[one] for one in records.values()], path)
                for name, _ in (call for number, call in enumerate(records) if number in bad):
                    self._progress.skipped(name, "its rows do not fit the tables")
                if len(bad) < len(records):
                    Merger(self._store, self._erasures, self._progress, scratch).add(day, path)
            self._days.add(day)


@contextmanager
def _scratch(near: Path | None) -> Iterator[Path]:
    """In the trace folder if it can be, since a container may have nowhere else to write."""
    for left_by_a_kill in near.glob("scratch-*") if near else ():
        with suppress(OSError):
            if time.time() - left_by_a_kill.stat().st_mtime > _LONGEST_JOB_S:
                shutil.rmtree(left_by_a_kill)
    try:
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=near) as scratch:
            yield Path(scratch)
    except (OSError, duckdb.Error) as error:  # like an outage, it may pass
        raise StoreError(f"cannot make a file of rows: {error}") from None
