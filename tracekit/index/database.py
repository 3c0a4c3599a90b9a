"""Opening DuckDB, and text as a part of a statement."""

import glob
from collections.abc import Iterable
from pathlib import Path

import duckdb

from tracekit.errors import TracekitError


def database(spill: Path, **settings: str | int) -> duckdb.DuckDBPyConnection:
    """In memory. What does not fit goes to `spill`, not to the working folder."""
    fixed = {"autoinstall_known_extensions": "false", "temp_directory": str(spill)}
    db = duckdb.connect(config={**fixed, **settings})
    db.execute("SET enable_progress_bar = false")
    return db


def literal(text: object) -> str:
    """For views and COPY, which take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def pattern(path: Path) -> str:
    """DuckDB reads every file name as a glob."""
    return literal(glob.escape(str(path)))


def read_parquet(paths: Iterable[Path]) -> str:
    return f"read_parquet([{', '.join(map(pattern, paths))}], hive_partitioning = false)"


def failure(error: duckdb.Error) -> TracekitError:
    """DuckDB's message on one line, without its copy of the query."""
    return TracekitError(" ".join(str(error).partition("\nLINE ")[0].split()))
