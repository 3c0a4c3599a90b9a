from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import click
import duckdb

from tracekit.bucket.cache import as_bucket
from tracekit.cli import options
from tracekit.cli.output import print_json
from tracekit.cli.progress import Shown
from tracekit.index import cluster, database, upkeep
from tracekit.index.connection import one_line_errors
from tracekit.index.refresh import Runner, on_this_machine
from tracekit.index.shipped import Shipped
from tracekit.query.selection import Selection
from tracekit.text import counted

_TOTALS = "SELECT count(*), coalesce(sum(events), 0) FROM"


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

    In a bucket, it remakes the rows of kept calls that have none, or that other rules or settings
    made, stores them for everyone, and merges small files.

    \b
    Example:
      tracekit index --dir traces
    """
    run = partial(cluster.run, address) if address else on_this_machine
    done = None
    if bucket := as_bucket(traces.place):
        with Shown() as shown, ExitStack() as held, one_line_errors(bucket):
            shipped = Shipped(bucket, shown, run, held, traces="outdated")
            [(count, events)] = shipped.db.sql(f"{_TOTALS} shipped.private_calls").fetchall()
            done = upkeep.maintain(shipped, shown)
    else:
        with indexed(traces, run) as (db, shown):
            [(count, events)] = db.sql(f"{_TOTALS} sessions").fetchall()
    if output == "json":
        found = {"traces": count, "events": events, "read": shown.read, "skipped": shown.bad}
        print_json(found | (done._asdict() if done else {}))
        return
    click.echo(
        f"The index has {counted(count, 'trace')} and {counted(events, 'event')}: "
        f"{shown.read:,} read now, {len(shown.bad):,} skipped."
    )
    if done and any(done):
        stored, merged = counted(done.stored, "call"), counted(done.merged, "file")
        click.echo(f"Stored the rows of {stored}, and merged {merged}.")
