"""Opening DuckDB, quoting text in a statement, and reading and writing Parquet."""

import glob
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import duckdb
import orjson

from tracekit.errors import TracekitError
from tracekit.index.tables import FRAMES, RECORDS, RUNS, STORED, Column, Table


def database(spill: Path | str, **settings: str | int) -> duckdb.DuckDBPyConnection:
    """In memory. What does not fit goes to `spill`, not to the working folder."""
    fixed = {"autoinstall_known_extensions": "false", "temp_directory": str(spill)}
    db = duckdb.connect(config={**fixed, **settings})
    db.execute("SET enable_progress_bar = false")
    return db


def for_writing() -> duckdb.DuckDBPyConnection:
    """A connection for writing parts, which only streams rows and so needs nowhere to spill."""
    return _writing_database().cursor().execute("SET enable_progress_bar = false")


@cache
def _writing_database() -> duckdb.DuckDBPyConnection:
    """There is a worker for each core, so each keeps to one, and gives back what it frees."""
    return database(
        "",
        threads="1",
        allocator_flush_threshold="4MB",
        allocator_bulk_deallocation_flush_threshold="4MB",
    )


def literal(text: object) -> str:
    """For views and COPY, which take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def one_of(texts: Iterable[str]) -> str:
    """What follows IN. There may be none, or very many."""
    return f"(SELECT unnest({literal(orjson.dumps(list(texts)).decode())}::JSON::VARCHAR[]))"


def pattern(path: Path) -> str:
    """DuckDB reads every file name as a glob."""
    return literal(glob.escape(str(path)))


def read_parquet(paths: Iterable[Path], *options: str) -> str:
    files = f"[{', '.join(map(pattern, paths))}]"
    return f"read_parquet({', '.join((files, 'hive_partitioning = false', *options))})"


def read_json(path: Path, columns: Iterable[Column], longest_line: int = 0) -> str:
    types = ", ".join(f"{literal(column.name)}: {literal(column.type)}" for column in columns)
    return f"""read_json(
        {pattern(path)}, format = 'newline_delimited', columns = {{{types}}},
        maximum_object_size = {max(1 << 21, 2 * longest_line)}, hive_partitioning = false
    )"""


def no_rows(columns: Iterable[Column]) -> str:
    nulls = (f'NULL::{column.type} AS "{column.name}"' for column in columns)
    return f"SELECT {', '.join(nulls)} WHERE false"


def names(columns: Iterable[Column]) -> str:
    return ", ".join(f'"{column.name}"' for column in columns)


def file_of(table: Table, part: Path) -> Path:
    return part / f"{table.name}.parquet"


def write_parquet(db: duckdb.DuckDBPyConnection, query: str, table: Table, part: Path) -> None:
    """A row group is held in memory until it is full, and some rows are hundreds of values."""
    path, rows = file_of(table, part), 2048 if table in (RUNS, RECORDS) else 16_384
    db.execute(f"COPY ({query}) TO {literal(path)} (FORMAT parquet, ROW_GROUP_SIZE {rows})")
    path.chmod(0o600)


def merge(db: duckdb.DuckDBPyConnection, parts: list[Path], keep: list[str], drafts: Path) -> Path:
    """A new draft with the rows that `parts` have for the traces in `keep`."""
    draft, kept = Path(tempfile.mkdtemp(dir=drafts)), one_of(keep)
    for table in STORED:
        if files := [file for part in parts if (file := file_of(table, part)).exists()]:
            query = f"FROM {read_parquet(files)} WHERE path IN {kept}"
            if table is FRAMES:
                if not file_of(RUNS, draft).exists():  # a trace went bad in its first run
                    continue
                used = f"SELECT unnest(frames) FROM {read_parquet([file_of(RUNS, draft)])}"
                query = f"SELECT DISTINCT ON (id) * FROM {read_parquet(files)} WHERE id IN ({used})"
            write_parquet(db, query, table, draft)
    return draft


def failure(error: duckdb.Error) -> TracekitError:
    """DuckDB's message on one line, without its copy of the query."""
    return TracekitError(" ".join(str(error).partition("\nLINE ")[0].split()))
