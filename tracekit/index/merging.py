"""Adding, merging and rewriting a folder's files of rows, beside any shippers and readers.

There is no lock. A new file is stored before those that it replaces are deleted, so a kill, or two
merges of the same files, leaves records repeated and never missing.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

from tracekit.bucket import layout
from tracekit.bucket.erasures import Erasures
from tracekit.bucket.layout import RowsName
from tracekit.bucket.objects import Object, ObjectStore
from tracekit.index import database, records, row_files
from tracekit.index.progress import Progress
from tracekit.index.row_files import RowFile, Vanished

_MOST_FILES = 2000  # in one merge


def not_erased(digests: Iterable[str]) -> str:
    """A condition on records."""
    digests = list(digests)
    return f'left(sha256("call"), 16) NOT IN {database.one_of(digests)}' if digests else "true"


class Merger:
    def __init__(
        self,
        store: ObjectStore,
        erasures: Erasures,
        progress: Progress,
        scratch: Path | None = None,
    ) -> None:
        self._store, self._erasures = store, erasures
        self._progress, self._scratch = progress, scratch

    def add(self, folder: str, path: Path, schema: str = row_files.SCHEMA, level: int = 0) -> None:
        """Stores a file that has none of the calls that were known to be erased."""
        times = "strftime({}(started_at), '%H%M%S')".format
        query = f"""
            SELECT coalesce({times("min")}, '000000'), coalesce({times("max")}, '235959')
            FROM {database.read_parquet([path])}
        """
        with database.for_writing() as db:
            [(first, last)] = db.execute(query).fetchall()
        data = path.read_bytes()
        key = RowsName(folder, level, first, last, schema, layout.digest(data)).key
        self._store.write(key, data)
        if self._erasures.catch_up(folder):
            with suppress(Vanished):  # whoever merged it has seen the marker too
                self.rewrite(folder, [Object(key, len(data), time.time_ns())])

    def merge(self, folder: str, objects: Iterable[Object], size: int, fewest: int = 2) -> int:
        """Joins small files, by their times, into ones of about `size` bytes. Gives how many."""
        merged = 0
        for run in _runs([one for one in objects if one.size < size / 2], size):
            if len(run) >= fewest or layout.is_counts(run[0].key):
                with suppress(Vanished):  # someone else is at it
                    merged += self.rewrite(folder, run)
        return merged

    def rewrite_all(self, folder: str, objects: list[Object], size: int) -> None:
        for run in _runs(objects, size):
            self.rewrite(folder, run)

    def rewrite(self, folder: str, objects: Sequence[Object]) -> int:
        """Replaces the files that can be read by one with their current records. Gives how many."""
        self._erasures.catch_up(folder)
        with tempfile.TemporaryDirectory(prefix="tracekit-", dir=self._scratch) as scratch:
            files = row_files.download(self._store, objects, Path(scratch), _Quiet(self._progress))
            levels = (RowsName.of(one.key).level for one in objects if layout.is_rows(one.key))
            level = max(levels, default=0) + 1
            alike = defaultdict(list)  # a later release's files keep their columns
            for file in files:
                alike[file.schema].append(file)
            for schema, group in alike.items():
                path = Path(scratch, f"merged-{schema}")
                try:
                    with database.for_writing() as db:
                        has_rows = row_files.write(db, self._current(folder, group), path)
                except duckdb.Error as error:
                    raise database.failure(error) from None
                if has_rows:
                    self.add(folder, path, schema, level)
        replaced = [one.key for file in files for one in file.objects]
        self._store.delete(replaced)
        return len(replaced)

    def _current(self, folder: str, files: list[RowFile]) -> str:
        read = database.read_parquet(
            (file.path for file in files), "filename = true", "file_row_number = true"
        )
        arrivals = ", ".join(
            f"{database.literal(file.path.name)}: {one.modified_ns / 1e9}"
            for file in files
            for one in file.objects[:1]
        )
        arrived = f"(MAP {{{arrivals}}})[parse_filename(filename)]::DOUBLE"
        place = "parse_filename(filename) || file_row_number"
        dropped = f"""
            SELECT {place} FROM {read}
            WINDOW ranked AS (PARTITION BY "call" ORDER BY {records.RANKING}, {place})
            QUALIFY NOT ({records.CURRENT} AND {not_erased(self._erasures.digests(folder))})
        """
        return f"""
            SELECT * EXCLUDE (filename, file_row_number)
                REPLACE (coalesce(stored_at, {arrived}) AS stored_at)
            FROM {read} WHERE {place} NOT IN ({dropped})
        """


class _Quiet(Progress):
    """Tells only of what is skipped."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def skipped(self, path: Path | str, why: str) -> None:
        self._progress.skipped(path, why)


def _runs(objects: list[Object], size: int) -> Iterator[list[Object]]:
    def order(one: Object) -> tuple[str, str]:
        name = RowsName.of(one.key) if layout.is_rows(one.key) else None
        return (name.schema, name.first) if name else ("", "")

    run: list[Object] = []
    total = 0
    for one in sorted(objects, key=order):
        if run and (total >= size or len(run) >= _MOST_FILES or order(one)[0] != order(run[0])[0]):
            yield run
            run, total = [], 0
        run.append(one)
        total += one.size
    if run:
        yield run
