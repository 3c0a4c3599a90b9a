"""Parquet files of records: making one, and getting some onto this machine for DuckDB to read."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import duckdb
import orjson

from tracekit.bucket import layout, room
from tracekit.bucket.cache import Bucket, at_once
from tracekit.bucket.layout import RowsName
from tracekit.bucket.objects import Denied, Object, ObjectStore, StoreError, write_private
from tracekit.errors import TracekitError
from tracekit.index import database, records
from tracekit.index.progress import Progress
from tracekit.index.tables import LISTS, RECORDS, Table, list_name

COLUMNS = RECORDS.columns[:-1]
SCHEMA = layout.digest(ascii([column[:2] for column in COLUMNS]).encode())[:8]
READ_WHOLE = 2 << 20  # bytes. Of a larger file, only the tables that are asked for are fetched
_NEAR = 1 << 16  # a gap that costs less to read than another request does
_ALL = "all"
_DAMAGED = "this file of rows is damaged"


class Vanished(TracekitError):
    """A file was merged, or its calls were erased, after it had been listed."""

    def __init__(self, key: str) -> None:
        super().__init__(f"{key} keeps being replaced while it is read; try again")


class RowFile(NamedTuple):
    """On this machine. Files of counts are turned into one for each folder."""

    path: Path
    folder: str
    schema: str
    objects: tuple[Object, ...]


def write(db: duckdb.DuckDBPyConnection, query: str, path: Path) -> bool:
    """False if there were no rows."""
    options = "FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 2048"
    [(rows,)] = db.execute(f"COPY ({query}) TO {database.literal(path)} ({options})").fetchall()
    path.chmod(0o600)
    return bool(rows)


def write_lines(
    db: duckdb.DuckDBPyConnection, groups: Sequence[list[bytes]], path: Path
) -> set[int]:
    """From records as JSON. Gives the numbers of the groups that it left out, as malformed."""
    scratch = path.with_suffix(".json")

    def fits(chosen: Iterable[list[bytes]]) -> bool:
        lines = [line for group in chosen for line in group]
        write_private(scratch, b"\n".join(lines))
        longest = max(map(len, lines), default=0)
        try:
            write(db, f"FROM {database.read_json(scratch, COLUMNS, longest)}", path)
        except (duckdb.InvalidInputException, duckdb.ConversionException):
            return False
        finally:
            scratch.unlink()
        return True

    def misfits(start: int, end: int) -> set[int]:
        if fits(groups[start:end]):
            return set()
        middle = (start + end) // 2
        return misfits(start, middle) | misfits(middle, end) if middle > start else {start}

    if bad := misfits(0, len(groups)):
        fits(group for number, group in enumerate(groups) if number not in bad)
    return bad


def download(
    store: ObjectStore, objects: Sequence[Object], into: Path, progress: Progress
) -> list[RowFile]:
    """Whole, and past the cache."""

    def fetch(one: Object) -> Path:
        write_private(path := _place(into, one), _whole(store, one))
        return path

    return _gather(objects, fetch, into, f"{store.url}/", progress)


def cached(
    bucket: Bucket, tables: Collection[Table], into: Path, progress: Progress
) -> list[RowFile]:
    """All that were listed, with at least these tables in them.

    They are links to the cache's copies, so a reader keeps them through a merge or a trim.
    """
    lists = {list_name(table) for table in LISTS if table in tables}

    def fetch(one: Object) -> Path:
        copy, link = _copy(bucket, one, lists), _place(into, one)
        try:
            os.link(copy, link)
        except FileNotFoundError:
            raise Vanished(one.key) from None
        except OSError:  # not every file system has links
            shutil.copy(copy, link)
        return link

    return _gather(bucket.row_files, fetch, into, bucket.prefix, progress)


def _gather(
    objects: Sequence[Object],
    fetch: Callable[[Object], Path],
    into: Path,
    prefix: str,
    progress: Progress,
) -> list[RowFile]:
    """One that is damaged or refused is named, and does not stop the others."""

    def attempt(one: Object) -> Path | str:
        try:
            return fetch(one)
        except TracekitError as error:
            if isinstance(error, Vanished | StoreError) and not isinstance(error, Denied):
                raise
            return str(error)

    files, counts = [], defaultdict[str, dict[Object, list[bytes]]](dict)
    for done, (one, got) in enumerate(zip(objects, at_once(attempt, objects), strict=True), 1):
        progress.fetched(done, len(objects))
        if isinstance(got, str):
            progress.skipped(prefix + one.key, got)
        elif layout.is_rows(one.key):
            name = RowsName.of(one.key)
            files.append(RowFile(got, name.folder, name.schema, (one,)))
        else:
            try:
                stored_at = {"stored_at": one.modified_ns / 1e9}
                made = [record | stored_at for record in records.from_counts(got.read_bytes())]
                counts[layout.folder_of(one.key)][one] = list(map(orjson.dumps, made))
            except TracekitError as error:
                progress.skipped(prefix + one.key, str(error))
    for folder, lines in counts.items():
        path = into / f"counts-{layout.digest(folder.encode())}.parquet"
        with database.for_writing() as db:
            bad = write_lines(db, list(lines.values()), path)
        for one in (one for number, one in enumerate(lines) if number in bad):
            progress.skipped(prefix + one.key, "this file of sampled-out calls is damaged")
        good = tuple(one for number, one in enumerate(lines) if number not in bad)
        files.append(RowFile(path, folder, SCHEMA, good))
    return files


def _place(folder: Path, one: Object) -> Path:
    return folder / f"{layout.digest(one.key.encode())}.parquet"


def _whole(store: ObjectStore, one: Object) -> bytes:
    if (data := store.read(one.key)) is None:
        raise Vanished(one.key)
    if layout.is_rows(one.key) and layout.digest(data) != RowsName.of(one.key).digest:
        raise TracekitError(_DAMAGED)
    return data


def _copy(bucket: Bucket, one: Object, lists: set[str]) -> Path:
    """A copy's name ends with the tables that it has."""
    stem = bucket.cache / "rows" / one.key
    whole = one.size <= READ_WHOLE or len(lists) == len(LISTS) or not layout.is_rows(one.key)
    wanted = stem.with_name(
        "+".join([stem.name, *([_ALL] if whole else ["calls", *sorted(lists)])])
    )
    for copy in [wanted] if one.size <= READ_WHOLE else stem.parent.glob(f"{stem.name}+*"):
        has = set(copy.name.split("+"))
        with suppress(FileNotFoundError):
            if (_ALL in has or lists <= has) and copy.stat().st_size == one.size:
                room.touch(copy)
                return copy
    stem.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if whole:
        write_private(wanted, _whole(bucket.store, one))
    else:
        _copy_in_part(bucket.store, one, lists, wanted)
    return wanted


def _copy_in_part(store: ObjectStore, one: Object, lists: set[str], path: Path) -> None:
    """The file as it is, with holes in place of the other tables."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix=f".{path.name}-", dir=path.parent) as draft:

        def fill(start: int, end: int) -> bytes:
            if not 0 <= start < end <= one.size:
                raise TracekitError(_DAMAGED)
            if (data := store.read_range(one.key, start, end)) is None:
                raise Vanished(one.key)
            os.pwrite(draft.fileno(), data, start)
            return data

        os.pwrite(draft.fileno(), b"PAR1", 0)
        footer = int.from_bytes(fill(one.size - 8, one.size)[:4], "little")
        fill(one.size - 8 - footer, one.size - 8)
        for start, end in _ranges(Path(draft.name), lists):
            fill(start, end)
        with suppress(FileExistsError):
            os.link(draft.name, path)


def _ranges(path: Path, lists: set[str]) -> Iterator[tuple[int, int]]:
    query = f"""
        WITH wanted AS (
            FROM parquet_metadata({database.pattern(path)})
            WHERE NOT regexp_matches(path_in_schema, '^\\w+_rows\\b')
                OR regexp_extract(path_in_schema, '^\\w+') IN {database.one_of(lists)}
        )
        SELECT least(nullif(dictionary_page_offset, 0), data_page_offset), total_compressed_size
        FROM wanted
        UNION ALL SELECT bloom_filter_offset, bloom_filter_length FROM wanted
        WHERE bloom_filter_length > 0 ORDER BY ALL
    """
    try:
        with database.for_writing() as db:
            chunks = db.execute(query).fetchall()
    except duckdb.Error:
        raise TracekitError(_DAMAGED) from None
    start = end = chunks[0][0]
    for offset, size in chunks:
        if offset > end + _NEAR:
            yield start, end
            start = offset
        end = max(end, offset + size)
    yield start, end
