"""`TABLE/date=YYYY-MM-DD/*.parquet`, the layout that Spark, BigQuery and DuckDB all read."""

from pathlib import Path

import duckdb

from tracekit.index.database import literal
from tracekit.index.tables import TABLES

NO_DATE = "__HIVE_DEFAULT_PARTITION__"  # what those readers take for NULL


def write(db: duckdb.DuckDBPyConnection, folder: Path) -> None:
    """A row's date is the day, in UTC, on which its trace began."""
    folder.mkdir()
    dates = f"SELECT path, coalesce(started_at::DATE::VARCHAR, '{NO_DATE}') AS date FROM sessions"
    for table in TABLES:
        db.execute(
            f"COPY (FROM {table.name} JOIN ({dates}) USING (path))"
            f" TO {literal(folder / table.name)} (FORMAT parquet, PARTITION_BY (date))"
        )
