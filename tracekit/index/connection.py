"""`tracekit.connect`: a DuckDB connection with a view for each table."""

import os
import re
import tempfile
import warnings
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import duckdb

from tracekit.analysis.loaded import finish_writing
from tracekit.bucket.cache import Bucket, place_of
from tracekit.errors import TracekitError
from tracekit.index import database, listing
from tracekit.index.progress import Progress
from tracekit.index.refresh import Runner, on_this_machine, refresh
from tracekit.index.store import FOLDER, Part, Store
from tracekit.index.tables import (
    EVENTS,
    FRAMES,
    FUNCTIONS,
    RUNS,
    SAMPLED_OUT,
    SESSIONS,
    TABLES,
    Table,
)
from tracekit.settings import StrPath
from tracekit.text import plain
from tracekit.trace import keys
from tracekit.trace.folder import require_folder

# A statement can reach comments only through one of DuckDB's catalogues, or by exporting it all.
_MAY_READ_COMMENTS = re.compile(r"duckdb_|information_schema|pg_|export", re.IGNORECASE)


class _Warn(Progress):
    def skipped(self, path: Path | str, why: str) -> None:
        warnings.warn(plain(f"tracekit skipped {path}: {why}"), stacklevel=5)


def connect(dir: StrPath | None = None) -> duckdb.DuckDBPyConnection:
    """Index what is new in a trace folder or a bucket, and return a DuckDB connection over it.

    The connection sees the traces as they are now. Connect again to see later ones.
    """
    finish_writing()
    add_comments(db := open_index(place_of(dir), _Warn()))
    return db


def open_index(
    place: Path | Bucket,
    progress: Progress,
    run: Runner = on_this_machine,
    only: list[Path] | None = None,
    choose: Callable[[duckdb.DuckDBPyConnection], str] | None = None,
) -> duckdb.DuckDBPyConnection:
    """With `only`, an index of just those files, wherever they are.

    `choose` gives a query for the `path` and `trace_id` of some calls. The views show only those.
    """
    with ExitStack() as held:
        root = None if only is not None else _root(place)
        # With no place of its own, as on a read-only mount, it lasts for one connection.
        store = Store(
            root or Path(held.enter_context(tempfile.TemporaryDirectory(prefix="tracekit-")))
        )
        try:
            with store.locked(progress.waiting):
                listed = listing.of(place, only)
                snapshot = refresh(store, listed, progress, run)
                lease, spill = store.lease()
                held.enter_context(lease)
            db = database.database(spill)
            rows = _queries(listed.prefix, {store.root / one.name: one for one in snapshot.parts})
            db.execute(_digest_macro())
            db.execute(_views(rows))
            if choose:
                db.execute(f"CREATE TABLE private_chosen AS {choose(db)}")
                narrowed = "FROM ({}) SEMI JOIN private_chosen USING (path, trace_id)".format
                db.execute(_views({table: narrowed(query) for table, query in rows.items()}))
        except OSError as error:
            raise TracekitError(f"cannot index {place}: {error.strerror or error}") from None
        except duckdb.Error as error:
            problem = database.failure(error)
            raise TracekitError(f"{problem}; delete {store.root} to rebuild it") from None
        weakref.finalize(db, held.pop_all().close)
    return db


def _root(place: Path | Bucket) -> Path | None:
    if isinstance(place, Bucket):
        return place.index
    require_folder(place)
    root = place.resolve() / FOLDER
    if listing.trace_name(root) != str(root):
        raise TracekitError(f"{place}: DuckDB cannot open a folder whose path is not UTF-8")
    return root if os.access(root if root.exists() else place, os.W_OK) else None


def _queries(prefix: str, parts: dict[Path, Part]) -> dict[Table, str]:
    """The SQL behind each table."""
    # Stored paths are relative to the folder. Shown ones are as `check` shows them.
    shown = f"* REPLACE ({database.literal(listing.trace_name(prefix))} || path AS path)"

    def stored(table: Table, columns: str = shown) -> str:
        files = (database.file_of(table, folder) for folder in parts)
        if found := [file for file in files if file.name in parts[file.parent].files]:
            return f"SELECT {columns} FROM {database.read_parquet(found)}"
        nulls = (f'NULL::{column.type} AS "{column.name}"' for column in table.columns)
        return f"SELECT {', '.join(nulls)} WHERE false"

    queries = {table: stored(table) for table in (*TABLES, *FUNCTIONS)}
    queries[EVENTS] += f"""
        UNION ALL SELECT {", ".join(f'"{column.name}"' for column in EVENTS.columns)} FROM (
            SELECT * REPLACE (unnest(range(seq, seq + len(times))) AS seq),
                unnest(times) AS t_ms, unnest(frames) AS id
            FROM ({stored(RUNS)})
        ) JOIN ({stored(FRAMES, "DISTINCT ON (id) *")}) USING (id)
    """
    # A shipper that was killed may count a call again, and a call that went on may be kept.
    queries[SAMPLED_OUT] = f"""
        FROM ({queries[SAMPLED_OUT]}) WHERE trace_id NOT IN (
            SELECT regexp_replace(trace_id, '[.]part[0-9]+$', '') FROM ({queries[SESSIONS]})
        ) QUALIFY row_number() OVER (PARTITION BY trace_id ORDER BY events DESC, path) = 1
    """
    return queries


def _views(queries: dict[Table, str]) -> str:
    return ";".join(
        f"CREATE OR REPLACE VIEW {table.name} AS {query}"
        if table in TABLES
        else f"CREATE OR REPLACE MACRO {table.name}() AS TABLE {query}"
        for table, query in queries.items()
    )


def add_comments(db: duckdb.DuckDBPyConnection, only_for: str | None = None) -> None:
    """For a person's own queries. It takes as long as the rest of opening a small index.

    Give `only_for` if that is all the SQL that the connection will run.
    """
    if only_for is not None and not _MAY_READ_COMMENTS.search(only_for):
        return
    for table in TABLES:
        statements = (
            f'COMMENT ON COLUMN {table.name}."{column.name}" IS {database.literal(column.comment)};'
            for column in table.columns
        )
        db.execute(f"COMMENT ON VIEW {table.name} IS {database.literal(table.comment)}")
        db.execute("".join(statements))


def _digest_macro() -> str:
    """`digest(value)`: what `digest_token` gives for a text or a number.

    DuckDB has SHA-256 and no HMAC, and needs NumPy to call Python. So this spells out RFC 2104.
    """
    key = keys.ensure_key("digest").ljust(64, b"\0")
    inner, outer = (bytes(byte ^ pad for byte in key).hex() for pad in (0x36, 0x5C))
    zeros = "[.]0*$|([.].*[1-9])0+$"  # 12.0 is 12, and 12.50 is 12.5
    return f"""
        CREATE MACRO private_token(kind, text) AS '<' || kind || ':' || length(text) || ':' || left(
            sha256(unhex('{outer}' || sha256(unhex('{inner}') || encode(kind || ':' || text)))), 16
        ) || '>';
        CREATE MACRO digest(value) AS CASE
            WHEN regexp_matches(typeof(value), '^(U?[A-Z]*INT(EGER)?|DOUBLE|FLOAT|DECIMAL.*)$')
            THEN private_token('number', regexp_replace(value::VARCHAR, '{zeros}', '\\1'))
            ELSE private_token('text', value::VARCHAR)
        END
    """
