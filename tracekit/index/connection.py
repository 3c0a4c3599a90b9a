"""`tracekit.connect`: a DuckDB connection with a view for each table."""

import os
import tempfile
import warnings
import weakref
from contextlib import ExitStack
from pathlib import Path

import duckdb

from tracekit.analysis.loaded import finish_writing
from tracekit.errors import TracekitError
from tracekit.index import database, workers
from tracekit.index.refresh import Progress, Runner, prefix, refresh
from tracekit.index.store import FOLDER, Snapshot, Store, trace_name
from tracekit.index.tables import TABLES, Table
from tracekit.settings import StrPath, trace_dir
from tracekit.text import plain
from tracekit.trace.folder import require_folder, walk


class _Warn(Progress):
    def skipped(self, path: Path, why: str) -> None:
        warnings.warn(plain(f"tracekit skipped {path}: {why}"), stacklevel=5)


def connect(dir: StrPath | None = None) -> duckdb.DuckDBPyConnection:
    """Index what is new in the trace folder, and return a DuckDB connection over all of it.

    The connection sees the traces as they are now. Connect again to see later ones.
    """
    finish_writing()
    return open_index(trace_dir(dir), _Warn())


def open_index(
    folder: Path, progress: Progress, run: Runner = workers.run, only: list[Path] | None = None
) -> duckdb.DuckDBPyConnection:
    """With `only`, an index of just those files, wherever they are."""
    if only is not None:
        folder = Path()
    require_folder(folder)
    root = folder.resolve() / FOLDER
    if trace_name(root) != str(root):
        raise TracekitError(f"{folder}: DuckDB cannot open a folder whose path is not UTF-8")
    with ExitStack() as held:
        if only is not None or not os.access(root if root.exists() else folder, os.W_OK):
            # With no place of its own, as on a read-only mount, it lasts for one connection.
            root = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="tracekit-")))
        store = Store(root)
        try:
            with store.locked(progress.waiting):
                snapshot = refresh(
                    store, folder, walk(folder) if only is None else only, progress, run
                )
                lease, spill = store.lease()
                held.enter_context(lease)
            db = database.database(spill)
            db.execute("".join(_view(table, folder, store, snapshot) for table in TABLES))
        except OSError as error:
            raise TracekitError(f"cannot index {folder}: {error.strerror or error}") from None
        except duckdb.Error as error:
            raise TracekitError(f"{database.failure(error)}; delete {root} to rebuild it") from None
        weakref.finalize(db, held.pop_all().close)
    return db


def _view(table: Table, folder: Path, store: Store, snapshot: Snapshot) -> str:
    files = [
        store.root / part.name / name
        for part in snapshot.parts
        for name in part.files
        if name.startswith(f"{table.name}-")
    ]
    if files:
        # Stored paths are relative to the folder. Shown ones are as `check` shows them.
        start = database.literal(trace_name(prefix(folder)))
        rows = f"SELECT * REPLACE ({start} || path AS path) FROM {database.read_parquet(files)}"
    else:
        nulls = (f'NULL::{column.type} AS "{column.name}"' for column in table.columns)
        rows = f"SELECT {', '.join(nulls)} WHERE false"
    comments = (
        f'COMMENT ON COLUMN {table.name}."{column.name}" IS {database.literal(column.comment)};'
        for column in table.columns
    )
    return (
        f"CREATE VIEW {table.name} AS {rows};"
        f"COMMENT ON VIEW {table.name} IS {database.literal(table.comment)};{''.join(comments)}"
    )
