"""The files of a part."""

import tempfile
from pathlib import Path

import duckdb

from tracekit.index import database
from tracekit.index.tables import TABLES, Table


def file_name(table: Table, number: int = 0) -> str:
    return f"{table.name}-{number}.parquet"


def write_parquet(db: duckdb.DuckDBPyConnection, query: str, path: Path) -> None:
    db.execute(f"COPY ({query}) TO {database.literal(path)} (FORMAT parquet)")
    path.chmod(0o600)


def merge(db: duckdb.DuckDBPyConnection, parts: list[Path], keep: list[str], drafts: Path) -> Path:
    """A new draft with the rows that `parts` have for the traces in `keep`."""
    draft = Path(tempfile.mkdtemp(dir=drafts))
    kept = f"SELECT unnest([{', '.join(map(database.literal, keep))}]::VARCHAR[])"
    for table in TABLES:
        if files := [file for part in parts for file in sorted(part.glob(f"{table.name}-*"))]:
            query = f"FROM {database.read_parquet(files)} WHERE path IN ({kept})"
            write_parquet(db, query, draft / file_name(table))
    return draft
