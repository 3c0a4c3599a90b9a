import shlex
from dataclasses import asdict, fields, replace
from pathlib import Path

import click

from tracekit.analysis.run import Analysis, Summary
from tracekit.bucket.cache import as_bucket
from tracekit.cli import options
from tracekit.cli.output import print_json, print_table, say
from tracekit.cli.paths import Batch, nothing_in
from tracekit.lifecycle.outcome import Outcome
from tracekit.query.selection import Selection
from tracekit.settings import Settings, load_settings
from tracekit.text import counted, dollars, duration
from tracekit.trace.source import open_source
from tracekit.trace.writers import is_being_written

_HEADINGS = (
    *("trace", "started (UTC)", "model", "length", "outcome"),
    *("calls", "cost", "errors", "warnings"),
)


@click.command("ls")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@options.output_format()
@options.filtered_traces
def command(paths: tuple[str, ...], output: str, traces: Selection) -> None:
    """List traces, oldest first. Any command takes a prefix of a trace's id as its PATH.

    \b
    Examples:
      tracekit ls traces
      tracekit ls --tag release=1.4 --since 2h --value INV-2041
    """
    batch = Batch(paths, traces)
    selection, sampled_out = batch.selection, set[str]()
    if selection.filters or (selection.only is None and as_bucket(selection.place)):
        found, sampled_out = _from_the_index(batch)
    else:  # which needs no index, and so works on Windows too
        settings = load_settings()
        found = list(batch.each(lambda path: _from_the_file(path, settings)))
    summaries = sorted(found, key=lambda summary: summary.started_at or "")
    if output == "json":
        print_json([asdict(one) | {"kept": one.path not in sampled_out} for one in summaries])
    elif summaries:
        print_table((*_HEADINGS, "tags"), (_row(one, one.path in sampled_out) for one in summaries))
        if sampled_out:
            say(f"* {counted(len(sampled_out), 'call')} sampled out by `ship`, with no trace.")
        kept = [one for one in summaries if one.path not in sampled_out]
        if bad := [one for one in kept if one.outcome not in (Outcome.COMPLETED, None)]:
            say(f"Next: tracekit why {shlex.quote(bad[-1].path)}")
        elif kept:
            say(f"Next: tracekit view {shlex.quote(kept[-1].path)}")
    raise SystemExit(batch.exit_code())


def _from_the_file(path: Path, settings: Settings) -> Summary:
    summary = Analysis(open_source(path), settings).run().summary()
    is_running = summary.outcome == Outcome.CUT_OFF and is_being_written(path)
    return replace(summary, outcome=None) if is_running else summary


def _from_the_index(batch: Batch) -> tuple[list[Summary], set[str]]:
    """Also the paths of those that have no trace."""
    from tracekit.cli.index import indexed

    columns = ", ".join(field.name for field in fields(Summary))
    query = f"""
        SELECT * REPLACE (strftime(started_at, '%Y-%m-%dT%H:%M:%S.%g+00:00') AS started_at)
        FROM (SELECT {columns} FROM sessions) ORDER BY path
    """
    with indexed(batch.selection) as (db, shown):
        summaries = [Summary(*row) for row in db.execute(query).fetchall()]
        dropped = db.execute("SELECT path FROM sessions WHERE NOT kept").fetchall()
    batch.add_skipped(shown)
    if not summaries:
        say(f"tracekit: {nothing_in(batch.selection)}")
    return summaries, {path for (path,) in dropped}


def _row(summary: Summary, sampled_out: bool) -> tuple[object, ...]:
    named_by_id = summary.trace_id in Path(summary.path).name
    return (
        (summary.trace_id if named_by_id else summary.path) + " *" * sampled_out,
        summary.started_at and summary.started_at[:19].replace("T", " "),
        summary.model,
        None if summary.duration_ms is None else duration(summary.duration_ms),
        summary.outcome,
        summary.calls,
        None if summary.cost_usd is None else dollars(summary.cost_usd),
        summary.errors,
        summary.warnings,
        " ".join(f"{name}={value}" for name, value in summary.tags.items()),
    )
