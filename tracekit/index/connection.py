"""`tracekit.connect`: a DuckDB connection with a view for each table."""

import os
import re
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast

import duckdb

from tracekit.analysis.loaded import finish_writing
from tracekit.bucket.cache import Bucket, as_bucket, place_of
from tracekit.bucket.layout import Window
from tracekit.errors import TracekitError
from tracekit.index import database, digest, listing
from tracekit.index.on_demand import OnDemand
from tracekit.index.parts import Parts
from tracekit.index.progress import Progress
from tracekit.index.refresh import Runner, on_this_machine
from tracekit.index.shipped import Shipped
from tracekit.index.store import FOLDER, Store
from tracekit.index.tables import CALLS, EVENTS, LISTS, SESSIONS, TABLES, Table
from tracekit.settings import StrPath
from tracekit.text import plain
from tracekit.trace.folder import require_folder

Choose = Callable[[duckdb.DuckDBPyConnection], str | None]

# A statement can reach comments only through one of DuckDB's catalogues, or by exporting it all.
_MAY_READ_COMMENTS = re.compile(r"duckdb_|information_schema|pg_|export", re.IGNORECASE)


class _Warn(Progress):
    def skipped(self, path: Path | str, why: str) -> None:
        warnings.warn(plain(f"tracekit skipped {path}: {why}"), stacklevel=5)

    def note(self, text: str) -> None:
        warnings.warn(f"tracekit: {text}", stacklevel=5)


def connect(dir: StrPath | None = None) -> duckdb.DuckDBPyConnection:
    """Index what is new in a trace folder or a bucket, and return a DuckDB connection over it.

    The connection sees the traces as they are now. Connect again to see later ones.
    """
    finish_writing()
    add_comments(db := open_index(place_of(dir), _Warn()))
    if problem := digest.allow_some_other_keys(db):
        warnings.warn(f"tracekit: {problem}", stacklevel=2)
    return db


def open_index(
    place: Path | Bucket,
    progress: Progress,
    run: Runner = on_this_machine,
    only: list[Path] | None = None,
    choose: Choose | None = None,
    window: Window = Window(),  # noqa: B008
) -> duckdb.DuckDBPyConnection:
    """With `only`, an index of just those files, wherever they are.

    `choose` gives a query for the `path` of some calls, and the views show only those. In a bucket,
    they show only the calls of its window anyway. `window` is that of a folder that `ship` filled.
    """
    bucket = None if only is not None else as_bucket(place, window)
    held = ExitStack()
    with ExitStack() as on_failure, one_line_errors(place):
        on_failure.push(held)
        if bucket:
            shipped = Shipped(bucket, progress, run, held)
            db, inner = _open_bucket(shipped, choose), shipped.db
        else:
            db = inner = _open_folder(place, only, progress, run, held, choose)
        digest.define(db)
        weakref.finalize(inner, held.close)
        on_failure.pop_all()
    return db


@contextmanager
def one_line_errors(place: Path | Bucket) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TracekitError(f"cannot index {place}: {error.strerror or error}") from None
    except duckdb.Error as error:
        index = place.cache if isinstance(place, Bucket) else place / FOLDER
        raise TracekitError(f"{database.failure(error)}; delete {index} to rebuild it") from None


def _open_bucket(shipped: Shipped, choose: Choose | None) -> duckdb.DuckDBPyConnection:
    def load(tables: set[Table]) -> None:
        with one_line_errors(shipped.bucket):
            shipped.load(tables)

    shipped.db.execute(_views({one: f"FROM shipped.{one.name}" for one in (CALLS, EVENTS, *LISTS)}))
    db = cast(duckdb.DuckDBPyConnection, OnDemand(shipped.db, load))
    if choose and (paths := choose(db)):
        db.execute(f"CREATE TABLE shipped.chosen AS {paths}")
        shipped.narrow()
    return db


def _open_folder(
    place: Path | Bucket,
    only: list[Path] | None,
    progress: Progress,
    run: Runner,
    held: ExitStack,
    choose: Choose | None,
) -> duckdb.DuckDBPyConnection:
    root = _root(place) if isinstance(place, Path) and only is None else None
    # With no place of its own, as on a read-only mount, it lasts for one connection.
    store = Store(root or Path(held.enter_context(tempfile.TemporaryDirectory(prefix="tracekit-"))))
    with store.locked(progress.waiting):
        parts = Parts(store, listing.of(place, only), progress, run, held)
    db = database.database(parts.spill)
    rows = {table: parts.query(table) for table in (CALLS, EVENTS, *LISTS)}
    db.execute(_views(rows))
    if choose and (paths := choose(db)):
        db.execute(f"CREATE TABLE private_chosen AS {paths}")
        narrowed = "FROM ({}) SEMI JOIN private_chosen USING (path)".format
        db.execute(_views({table: narrowed(query) for table, query in rows.items()}))
    return db


def _root(place: Path) -> Path | None:
    require_folder(place)
    root = place.resolve() / FOLDER
    if listing.trace_name(root) != str(root):
        raise TracekitError(f"{place}: DuckDB cannot open a folder whose path is not UTF-8")
    return root if os.access(root if root.exists() else place, os.W_OK) else None


def _views(queries: dict[Table, str]) -> str:
    sessions = f"SELECT {database.names(SESSIONS.columns)} FROM ({queries[CALLS]})"
    # `sessions` has every call, so a query that adds the sampled-out ones to it has none to add.
    none = f"CREATE OR REPLACE MACRO sampled_out() AS TABLE {database.no_rows(SESSIONS.columns)};"
    return none + ";".join(
        f"CREATE OR REPLACE VIEW {table.name} AS {query}"
        if table in TABLES
        else f"CREATE OR REPLACE MACRO {table.name}() AS TABLE {query}"
        for table, query in (queries | {SESSIONS: sessions}).items()
    )


def add_comments(db: duckdb.DuckDBPyConnection, only_for: str | None = None) -> None:
    """For a person's own queries. It takes as long as the rest of opening a small index.

    Give `only_for` if that is all the SQL that the connection will run.
    """
    if only_for is not None and not _MAY_READ_COMMENTS.search(only_for):
        return
    db = getattr(db, "__wrapped__", db)  # these name every table, and read none
    for table in TABLES:
        statements = (
            f'COMMENT ON COLUMN {table.name}."{column.name}" IS {database.literal(column.comment)};'
            for column in table.columns
        )
        db.execute(f"COMMENT ON VIEW {table.name} IS {database.literal(table.comment)}")
        db.execute("".join(statements))
