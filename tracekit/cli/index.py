from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import click
import duckdb

from tracekit.cli import options
from tracekit.cli.output import print_json
from tracekit.cli.progress import Shown
from tracekit.index import cluster, database
from tracekit.index.refresh import Runner
from tracekit.query.selection import Selection
from tracekit.text import counted


@contextmanager
def indexed(
    traces: Selection, run: Runner | None = None
) -> Iterator[tuple[duckdb.DuckDBPyConnection, Shown]]:
    """The index, up to date. An error of DuckDB's inside the block becomes one line."""
    with Shown() as shown:
        db = traces.connect(shown, run)
    try:
        yield db, shown
    except duckdb.Error as error:
        raise database.failure(error) from None
    except RuntimeError as error:  # how DuckDB 1 passes on Ctrl-C
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        db.interrupt()  # after Ctrl-C a query may still run, and closing would wait for it
        db.close()


@click.command("index")
@click.option(
    "--cluster",
    "address",
    metavar="ADDRESS",
    help="Use this Dask scheduler. Its workers read the bucket, or the folder at the same path.",
)
@options.output_format()
@options.traces
def command(address: str | None, output: str, traces: Selection) -> None:
    """Bring the SQL index up to date.

    `sql`, `compare` and `export` do this by themselves. Run it ahead of them on a large folder.

    \b
    Example:
      tracekit index --dir traces
    """
    run = partial(cluster.run, address) if address else None
    with indexed(traces, run) as (db, shown):
        [(count, events)] = db.sql(
            "SELECT count(*), coalesce(sum(events), 0) FROM sessions"
        ).fetchall()
    if output == "json":
        print_json({"traces": count, "events": events, "read": shown.read, "skipped": shown.bad})
    else:
        click.echo(
            f"The index has {counted(count, 'trace')} and {counted(events, 'event')}: "
            f"{shown.read:,} read now, {len(shown.bad):,} skipped."
        )
