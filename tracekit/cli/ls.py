from dataclasses import asdict
from pathlib import Path

import click

from tracekit.analysis.run import Analysis, Summary
from tracekit.cli import options
from tracekit.cli.output import print_json, print_table
from tracekit.cli.paths import Batch
from tracekit.settings import load_settings
from tracekit.text import dollars, duration
from tracekit.trace.source import open_source

_HEADINGS = ("trace", "started (UTC)", "model", "length", "calls", "cost", "errors", "warnings")


@click.command("ls")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@options.output_format()
@options.folder
def command(paths: tuple[str, ...], output: str, folder: Path) -> None:
    """List traces, oldest first. Any command takes a prefix of a trace's id as its PATH.

    \b
    Example:
      tracekit ls traces
    """
    settings, batch = load_settings(), Batch(paths, folder)
    found = batch.each(lambda path: Analysis(open_source(path), settings).run().summary())
    summaries = sorted(found, key=lambda summary: summary.started_at or "")
    if output == "json":
        print_json([*map(asdict, summaries)])
    elif summaries:
        print_table((*_HEADINGS, "tags"), map(_row, summaries))
    raise SystemExit(batch.exit_code())


def _row(summary: Summary) -> tuple[object, ...]:
    named_by_id = summary.trace_id in Path(summary.path).name
    return (
        summary.trace_id if named_by_id else summary.path,
        summary.started_at and summary.started_at[:19].replace("T", " "),
        summary.model,
        None if summary.duration_ms is None else duration(summary.duration_ms),
        summary.calls,
        None if summary.cost_usd is None else dollars(summary.cost_usd),
        summary.errors,
        summary.warnings,
        " ".join(f"{name}={value}" for name, value in summary.tags.items()),
    )
