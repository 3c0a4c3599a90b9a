import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
import duckdb

from tracekit.cli import complain, options
from tracekit.cli.output import print_json, say
from tracekit.index import cluster, database, workers
from tracekit.index.connection import open_index
from tracekit.index.refresh import Progress, Runner
from tracekit.text import counted

if TYPE_CHECKING:
    from click._termui_impl import ProgressBar

_LOG_EVERY_S = 2


class Shown(Progress):
    """A bar on a terminal. In a log, a line now and then."""

    def __init__(self, bars: ExitStack) -> None:
        self.read = 0
        self.bad: list[dict[str, str]] = []
        self._bars = bars
        self._bar: ProgressBar[int] | None = None
        self._logged = time.monotonic()

    def waiting(self) -> None:
        say("Waiting for another tracekit that is indexing this folder")

    def indexed(self, done: int, total: int) -> None:
        if sys.stderr.isatty():
            self._bar = self._bar or self._bars.enter_context(
                click.progressbar(length=total, label="Indexing", show_pos=True, file=sys.stderr)
            )
            self._bar.update(done - self.read)
        elif time.monotonic() - self._logged > _LOG_EVERY_S:
            say(f"Indexed {done:,} of {counted(total, 'trace')}")
            self._logged = time.monotonic()
        self.read = done
        if done == total:
            self._bars.close()

    def skipped(self, path: Path, why: str) -> None:
        complain(f"skipped {path}: {why}")
        self.bad.append({"path": str(path), "reason": why})


@contextmanager
def indexed(
    folder: Path, run: Runner = workers.run, only: list[Path] | None = None
) -> Iterator[tuple[duckdb.DuckDBPyConnection, Shown]]:
    """The index, up to date. An error of DuckDB's inside the block becomes one line."""
    with ExitStack() as bars:
        db = open_index(folder, shown := Shown(bars), run, only)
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
    help="Use this Dask scheduler. Its workers must see the folder at the same path.",
)
@options.output_format()
@options.folder
def command(address: str | None, output: str, folder: Path) -> None:
    """Bring the SQL index up to date.

    `sql`, `compare` and `export` do this by themselves. Run it ahead of them on a large folder.

    \b
    Example:
      tracekit index --dir traces
    """
    run = partial(cluster.run, address) if address else workers.run
    with indexed(folder, run) as (db, shown):
        [(traces, events)] = db.sql(
            "SELECT count(*), coalesce(sum(events), 0) FROM sessions"
        ).fetchall()
    if output == "json":
        print_json({"traces": traces, "events": events, "read": shown.read, "skipped": shown.bad})
    else:
        click.echo(
            f"The index has {counted(traces, 'trace')} and {counted(events, 'event')}: "
            f"{shown.read:,} read now, {len(shown.bad):,} skipped."
        )
