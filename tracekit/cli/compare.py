from dataclasses import asdict
from pathlib import Path

import click

from tracekit.cli import options
from tracekit.cli.index import indexed
from tracekit.cli.output import print_json, print_table
from tracekit.compare.grading import grade
from tracekit.compare.groups import Comparison, Grader, Line, compare
from tracekit.compare.statistics import ENOUGH, Rate, Summary
from tracekit.compare.suite import read_suite
from tracekit.query.selection import Selection
from tracekit.settings import load_settings
from tracekit.text import counted

_NEEDS = {
    "barge_in_stop_ms": "an interruption, and watch(playback_ms=...) or a playback_flushed mark",
    "cost_per_task_usd": "usage reports, and prices for the model",
    "duplicate_side_effects": "tool_started or side_effect marks",
    "right_arguments": "args in the suite, and the digest key that made the traces",
    "right_answer": "an answer in the suite, and output transcripts kept as masked, full or sealed",
}


@click.command("compare")
@click.option("--by", default="model", show_default=True, metavar="NAME", help="model, or a tag.")
@click.option(
    "--suite",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Take only this suite's tasks, and grade their tools, arguments and answers.",
)
@options.key
@options.output_format()
@options.filtered_traces
def command(by: str, suite: Path | None, key: str | None, output: str, traces: Selection) -> None:
    """Compare models, or the values of a tag, on latency, faults and cost.

    \b
    Example:
      tracekit compare --by model
    """
    grading: tuple[set[str], Grader] | None = None
    if suite:
        tasks = read_suite(suite)
        grading = set(tasks), lambda name, paths: grade(tasks[name], traces.local(paths), key)
    with indexed(traces) as (db, _):
        comparison = compare(db, by, load_settings(), grading)
    _print_json(comparison) if output == "json" else _print_text(comparison)


def _print_json(comparison: Comparison) -> None:
    measures = [
        {
            "measure": line.measure.name,
            "groups": {name: asdict(summary) for name, summary in line.groups.items()},
            "verdict": line.verdict,
            "best": line.best,
        }
        for line in comparison.lines
    ]
    print_json(
        {
            "by": comparison.by,
            "tasks": comparison.tasks,
            "synthetic_tasks": comparison.synthetic,
            "unpriced_tokens": comparison.unpriced_tokens,
            "measures": measures,
        }
    )


def _print_text(comparison: Comparison) -> None:
    if comparison.synthetic:
        total = counted(sum(comparison.tasks.values()), "task")
        label = f"SYNTHETIC: {comparison.synthetic:,} of {total} were scripted, not a real model's."
        click.secho(label + "\n", fg="yellow", bold=True)
    width = len(comparison.tasks)
    rows = [["tasks", *(_cell(f"{count:,}") for count in comparison.tasks.values()), ""]]
    unit_is_rate = None
    for line in comparison.lines:
        if unit_is_rate is not (line.measure.unit == "rate"):
            unit_is_rate = line.measure.unit == "rate"
            heading = _cell("n", "count", "rate") if unit_is_rate else _cell("n", "p50", "p95")
            rows += [[""] * (width + 2), ["", *[heading] * width, ""]]
        cells = (_figures(summary, line.measure.unit) for summary in line.groups.values())
        rows.append([line.measure.title, *cells, _verdict(line)])
    print_table([comparison.by, *comparison.tasks, ""], rows)
    if notes := _notes(comparison):
        click.echo("\n" + "\n".join(notes))


def _cell(n: str, middle: str = "", last: str = "") -> str:
    return f"{n:>5} {middle:>9} {last:>9} "


def _figures(summary: Summary, unit: str) -> str:
    n = f"{summary.n:,}"
    if not summary.n:
        return _cell(n, "-", "-")
    if isinstance(summary, Rate):
        return _cell(n, f"{summary.count:,}", f"{summary.rate:.1%}")
    spelling = "${:.4f}" if unit == "usd" else "{:,.0f} ms"
    return _cell(n, spelling.format(summary.p50), spelling.format(summary.p95))


def _verdict(line: Line) -> str:
    return (
        f"best: {line.best}" if line.best else "" if line.verdict == "one group" else line.verdict
    )


def _notes(comparison: Comparison) -> list[str]:
    notes = [
        f"Not checked: {line.measure.title} needs {_NEEDS[line.measure.name]}."
        for line in comparison.lines
        if line.verdict == "not checked" and line.measure.name in _NEEDS
    ]
    if any(line.verdict == "n too small" for line in comparison.lines):
        notes.insert(0, f"n too small to tell: each group needs {ENOUGH} values or more.")
    if comparison.unpriced_tokens:
        notes.append(
            f"Cost leaves out {counted(comparison.unpriced_tokens, 'token')} with no price."
        )
    return notes
