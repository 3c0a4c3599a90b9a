"""A bucket's tables, as views in the schema `shipped` over its files of rows.

A trace that no record covers, such as one that an earlier release shipped, is read here and gives
a record like any other. Of a call's records the best is taken. If the rest of a call came after its
trace had been sampled out, that has a record of its own, which is added to the first.
"""

import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

import duckdb
import orjson

from tracekit._version import __version__
from tracekit.bucket import layout, room
from tracekit.bucket.cache import Bucket
from tracekit.index import database, listing, records, row_files
from tracekit.index.database import literal, one_of
from tracekit.index.merging import not_erased
from tracekit.index.parts import Parts
from tracekit.index.progress import Progress
from tracekit.index.refresh import Runner
from tracekit.index.row_files import RowFile, Vanished
from tracekit.index.store import Store
from tracekit.index.tables import CALLS, EVENTS, FAULTS, LISTS, RECORDS, Column, Table, list_name
from tracekit.settings import load_settings
from tracekit.text import counted
from tracekit.trace import keys

MADE_HERE = 2**62  # the generation of a record that this machine made
_TRIES = 8
_HEAD = RECORDS.columns[: -1 - len(LISTS)]
_IDS = (Column("record", "UBIGINT", ""), Column("file", "VARCHAR", ""))
_FOLDER = Column("folder", "VARCHAR", "With its slash")
_LISTED = (
    Column("key", "VARCHAR", ""),
    Column("call", "VARCHAR", ""),
    Column("part", "BIGINT", ""),
)
_CALL_ID = 'md5_number(folder || "call")'
_VERSION = "regexp_extract_all({}, '[0-9]{{1,9}}')[:3]::BIGINT[]".format

# How a column of a call's first record, and that of the records of its rest, become one.
_SUMMED = (
    *("events", "interactions", "calls", "reconnects_tried", "reconnects_succeeded", "tokens"),
    *("unpriced_tokens", "estimated_tokens", "cost_usd", "errors", "warnings"),
)
_FOLDED = {
    **dict.fromkeys(_SUMMED, ("sum({0})", "coalesce({0} + {1}, {0}, {1})")),
    "tags": (
        "arg_max({0}, first_part)",
        "CASE WHEN {1} IS NULL THEN {0} ELSE map_concat({0}, {1}) END",
    ),
    "outcome": ("arg_max(nullif({0}, 'completed'), first_part)", "coalesce({1}, {0})"),
    "finished": ("arg_max({0}, first_part)", "coalesce({1}, {0})"),
    "duration_ms": ("max(last_ms)", "{0} + coalesce({1} - last_ms, 0)"),
    "searchable": ("bool_and({0})", "{0} AND coalesce({1}, true)"),
    "connection_ms": ("max({0})", "greatest({0}, {1})"),
    "traits": ("flatten(list({0}))", "list_distinct(list_concat({0}, {1}))"),
}


class _Source(NamedTuple):
    """Files with the same columns."""

    query: str
    columns: set[str] | None  # None if they are today's


class Shipped:
    """`traces` says which are read: those with no record, also those whose record other rules or
    settings made, or none. With none there is only `shipped.records`."""

    def __init__(
        self,
        bucket: Bucket,
        progress: Progress,
        run: Runner,
        held: ExitStack,
        traces: Literal["uncovered", "outdated", "none"] = "uncovered",
    ) -> None:
        self.bucket, self._progress, self._run, self._held = bucket, progress, run, held
        self._traces = traces
        self.files: list[RowFile] = []
        self._made_here: list[_Source] = []
        self._loaded: set[Table] = set()
        self._is_narrowed = False
        self._lock = threading.RLock()
        bucket.stored  # noqa: B018 (first, since after an erasure it empties the cache)
        for url in sorted(filter(layout.is_trace, bucket.store.unreachable)):
            progress.skipped(url, "a key with // or /./ in it cannot be read; rename all such keys")
        self.db = database.database(self._scratch() / "spill")
        self.db.execute("SET python_scan_all_frames = true; CREATE SCHEMA shipped")
        self._define(self.db, EVENTS, None)
        self._read_rows({CALLS, FAULTS}, choose_again=True)
        if bucket.index.is_dir():
            self._parts("index", [])  # which drops the events of traces that have gone

    def load(self, tables: set[Table]) -> None:
        with self._lock:
            if tables - self._loaded - {EVENTS}:
                self._read_rows(self._loaded | tables - {EVENTS}, choose_again=False)
                self._note_bare_calls()
            if EVENTS in tables - self._loaded:
                self._read_events()

    def narrow(self) -> None:
        """Leaves only the calls whose `path` the caller has put in `shipped.chosen`."""
        self._is_narrowed = True
        self._narrow(self.db)

    def _scratch(self) -> Path:
        cache = self.bucket.cache
        folder = tempfile.mkdtemp(prefix=f"{cache.name}-", dir=room.enter(cache.parent))
        self._held.callback(shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def _read_rows(self, tables: set[Table], choose_again: bool) -> None:
        for tries_left in reversed(range(_TRIES)):
            try:
                self.files = row_files.cached(self.bucket, tables, self._scratch(), self._progress)
                break
            except Vanished:
                if not tries_left:
                    raise
                self.bucket.list_again()
                self.bucket.stored  # noqa: B018
                choose_again = True
        with self.db.cursor() as db:
            sources = list(self._sources(db))
            self._define_records(db, sources)
            if self._traces == "none":
                return
            if choose_again:
                self._made_here = self._read_uncovered(db)
            sources += self._made_here
            self._define_records(db, sources)
            if choose_again:
                self._choose_records(db)
            for table in LISTS:
                self._define(db, table, self._rows(table, sources) if table in tables else None)
        self._loaded |= tables

    def _sources(self, db: duckdb.DuckDBPyConnection) -> Iterator[_Source]:
        alike = defaultdict(list)
        for file in self.files:
            alike[file.folder, file.schema].append(file.path)
        for (folder, schema), paths in alike.items():
            query = _numbered(paths, "parse_filename(filename)", literal(layout.inside(folder, "")))
            yield _Source(query, None if schema == row_files.SCHEMA else {*db.sql(query).columns})

    def _define_records(self, db: duckdb.DuckDBPyConnection, sources: list[_Source]) -> None:
        """`shipped.records` has every record, with none of its lists."""
        columns = (*_IDS, _FOLDER, *_HEAD)
        queries = (
            f"SELECT {database.names(_among(columns, one.columns))} FROM ({one.query})"
            for one in sources
        )
        db.execute(f"CREATE OR REPLACE VIEW shipped.records AS {_union(columns, *queries)}")

    def _read_uncovered(self, db: duckdb.DuckDBPyConnection) -> list[_Source]:
        self._list_traces(db)
        key_id = keys.key_id(keys.ensure_key("digest"))
        # A shipper with no digest key has hashed a `masked` or `full` trace with one of its own.
        usable = f"checked_by IS NOT NULL AND (content = 'hashed' OR key_id = '{key_id}')"
        if self._traces == "outdated":
            usable += f""" AND (made_with = '{records.made_with(load_settings())}'
                OR {_VERSION("checked_by")} > {_VERSION(literal(__version__))})"""
        query = f"""
            SELECT key FROM shipped.traces ANTI JOIN (
                SELECT {_CALL_ID} AS id, first_part, last_part FROM shipped.records WHERE {usable}
            ) known ON traces.id = known.id
                AND known.first_part <= traces.first_part AND known.last_part >= traces.last_part
        """
        uncovered = sorted(key for (key,) in db.execute(query).fetchall())
        files = self._parts("records", uncovered).files(RECORDS)
        if not (files and uncovered):
            return []
        query = _numbered(files, "filename", "regexp_replace(path, '[^/]*$', '')")
        query = f"SELECT * REPLACE ({MADE_HERE} AS generation) FROM ({query})"
        return [_Source(f"{query} WHERE path IN {one_of(uncovered)}", None)]

    def made_here(self) -> str | None:
        """A query for the whole records that this machine has made."""
        return self._made_here[0].query if self._made_here else None

    def _list_traces(self, db: duckdb.DuckDBPyConnection) -> None:
        path = self._scratch() / "traces.json"
        with path.open("wb") as file:
            for key in self.bucket.objects:
                if listing.trace_name(key) != key:
                    self._progress.skipped(listing.trace_name(key), "its name is not UTF-8")
                    continue
                call = layout.inside(*layout.call_of(key))
                line = {"key": key, "call": call, "part": layout.part_of(key)}
                file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        db.execute(f"""
            CREATE OR REPLACE TABLE shipped.traces AS
            SELECT md5_number("call") AS id, min(part) AS first_part, max(part) AS last_part,
                arg_min(key, part) AS key, arg_min(key, part) != "call" || '.jsonl.zst' AS is_odd
            FROM {database.read_json(path, _LISTED)} GROUP BY "call"
        """)
        path.unlink()

    def _parts(self, name: str, only: list[str]) -> Parts:
        store = Store(self.bucket.cache / name)
        with store.locked(self._progress.waiting):
            room.touch(store.root)
            listed = listing.of_bucket(self.bucket)
            how = self._progress, self._run, self._held, dict.fromkeys(only), name == "records"
            return Parts(store, listed, *how)

    def _choose_records(self, db: duckdb.DuckDBPyConnection) -> None:
        """`shipped.current` has those that count. A call's `lead` is the first of its own."""
        wanted = [f"NOT {self.erased()}"]
        for comparison, moment in zip((">=", "<"), self.bucket.window, strict=True):
            if moment:
                wanted.append(f"started_at {comparison} {literal(moment.replace(tzinfo=None))}")
        db.execute(f"""
            CREATE OR REPLACE TABLE shipped.current AS
            SELECT record, lead, key IS NOT NULL AS kept, CASE WHEN is_odd THEN key END AS key
            FROM (
                SELECT record, {_CALL_ID} AS id, first(record) OVER ranked AS lead
                FROM shipped.records WHERE {" AND ".join(wanted)}
                WINDOW ranked AS (PARTITION BY id ORDER BY {records.RANKING}, record)
                QUALIFY {records.CURRENT}
            ) LEFT JOIN shipped.traces USING (id)
        """)
        self._define(db, CALLS, self._calls(db))
        self._narrow(db)

    def erased(self) -> str:
        """A condition on records: that a marker names the call."""
        folders = {layout.folder_of(key) for key in self.bucket.stored if layout.is_marker(key)}
        digests = (one for folder in folders for one in self.bucket.erasures.digests(folder))
        return f"(NOT {not_erased(digests)})"

    def _narrow(self, db: duckdb.DuckDBPyConnection) -> None:
        if self._is_narrowed:
            db.execute(f"""
                DELETE FROM shipped.current WHERE lead NOT IN (
                    SELECT lead FROM shipped.records JOIN shipped.current USING (record)
                    WHERE {self._path()} IN (FROM shipped.chosen)
                )
            """)

    def _path(self) -> str:
        prefix = literal(listing.trace_name(self.bucket.prefix))
        return f"""{prefix} || coalesce(key, folder || "call" || '.jsonl.zst')"""

    def _calls(self, db: duckdb.DuckDBPyConnection) -> str:
        rows = "shipped.records JOIN shipped.current USING (record)"
        values = {column.name: f'"{column.name}"' for column in CALLS.columns}
        if db.execute("FROM shipped.current WHERE record != lead LIMIT 1").fetchall():
            totals = (f"{how[0].format(name)} AS rest_{name}" for name, how in _FOLDED.items())
            db.execute(f"""
                CREATE OR REPLACE TABLE shipped.rests AS SELECT lead, {", ".join(totals)}
                FROM {rows} WHERE record != lead GROUP BY lead
            """)
            rows += " LEFT JOIN shipped.rests USING (lead)"
            values |= {name: how[1].format(name, f"rest_{name}") for name, how in _FOLDED.items()}
        values["path"] = self._path()
        columns = (f'({values[name]})::{kind} AS "{name}"' for name, kind, _ in CALLS.columns)
        return f"SELECT {', '.join(columns)} FROM {rows} WHERE record = lead"

    def _rows(self, table: Table, sources: list[_Source]) -> str:
        queries = (
            f"""SELECT trace_id, path, item.* FROM (
                SELECT trace_id, {self._path()} AS path, unnest({list_name(table)}) AS item
                FROM ({one.query}) JOIN shipped.current USING (record)
            )"""
            for one in sources
            if one.columns is None or list_name(table) in one.columns
        )
        return _union(table.columns, *queries)

    def _note_bare_calls(self) -> None:
        query = f"SELECT count(*) FROM shipped.{CALLS.name} WHERE checked_by IS NULL"
        with self.db.cursor() as db:
            [(bare,)] = db.execute(query).fetchall()
        if bare:
            calls = counted(bare, "call")
            self._progress.note(
                f"an earlier release sampled out {calls}, which only `sessions` has"
            )

    def _read_events(self) -> None:
        with self.db.cursor() as db:
            calls = f"FROM shipped.{CALLS.name}"
            kept = [path for (path,) in db.execute(f"SELECT path {calls} WHERE kept").fetchall()]
            [(others,)] = db.execute(f"SELECT count(*) {calls} WHERE NOT kept").fetchall()
            if others:
                total = counted(len(kept) + others, "call")
                self._progress.note(f"`events` holds only kept calls: {len(kept):,} of {total}")
            start = len(listing.trace_name(self.bucket.prefix))
            events = self._parts("index", [path[start:] for path in kept]).query(EVENTS)
            self._define(db, EVENTS, f"FROM ({events}) WHERE path IN (SELECT path {calls})")
        self._loaded.add(EVENTS)

    def _define(self, db: duckdb.DuckDBPyConnection, table: Table, query: str | None) -> None:
        """With no query it fails when read, so that it cannot pass for an empty table."""
        problem = f"{table.name} has not been fetched; name it in a statement of its own first"
        query = query or database.no_rows(table.columns).replace("false", f"error('{problem}')")
        db.execute(f"CREATE OR REPLACE VIEW shipped.{table.name} AS {query}")


def _numbered(paths: list[Path], file: str, folder: str) -> str:
    """Each record with a number that is its own, whichever copy of its file is read."""
    return f"""
        SELECT xor(hash({file}), file_row_number::UBIGINT) AS record, {file} AS file,
            {folder} AS folder, *
        FROM {database.read_parquet(paths, "filename = true", "file_row_number = true")}
    """


def _among(columns: tuple[Column, ...], names: set[str] | None) -> list[Column]:
    return [column for column in columns if names is None or column.name in names]


def _union(columns: tuple[Column, ...], *queries: str) -> str:
    """With just these columns. One that a file's release did not have is NULL."""
    typed = ", ".join(f'"{name}"::{kind} AS "{name}"' for name, kind, _ in columns)
    every = " UNION ALL BY NAME ".join(f"({one})" for one in (database.no_rows(columns), *queries))
    return f"SELECT {typed} FROM ({every})"
