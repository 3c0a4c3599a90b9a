from collections import Counter
from statistics import median

import click

from tracekit.analysis.run import Analysis
from tracekit.cli import options
from tracekit.cli.output import print_json, print_table
from tracekit.compare.differences import Difference, first_difference, milestones, same_values
from tracekit.lifecycle.measures import LATENCIES
from tracekit.protocol.shape import Json
from tracekit.query.selection import Selection
from tracekit.report.events import event_line
from tracekit.settings import load_settings
from tracekit.text import dollars, duration, plain
from tracekit.trace.source import open_source
from tracekit.why.differences import differences
from tracekit.why.story import Story


@click.command("diff")
@click.argument("a")
@click.argument("b")
@options.output_format()
@options.traces
def command(a: str, b: str, output: str, traces: Selection) -> None:
    """Show where two traces first part ways, and how their setups, frames and waits differ.

    Ids, words, and small changes in timing or in the chunking of audio are not differences.

    \b
    Example:
      tracekit diff samples/traces/{naive,correct}-invoice.jsonl
    """
    settings = load_settings()
    first, second = (Analysis(open_source(traces.one(one)), settings) for one in (a, b))
    stories = Story(first), Story(second)
    with_args = same_values(first.source.header, second.source.header)
    difference = first_difference(milestones(stories[0]), milestones(stories[1]), with_args)
    contrasts = differences(*stories)
    old, new = (Counter(one.rule for one in run.report().findings) for run in (first, second))
    findings = {rule: {"a": old[rule], "b": new[rule]} for rule in sorted(old | new)}
    before, after = _medians(first), _medians(second)
    measures = {name: {"a": before[name], "b": after[name]} for name in before}
    if output == "json":
        found = difference and _as_json(difference)
        print_json(
            {
                "difference": found,
                "findings": findings,
                "measures": measures,
                "outcome": {"a": first.outcome(), "b": second.outcome()},
                "differences": [
                    {"topic": one.topic, "what": one.what, "a": one.here, "b": one.there}
                    for one in contrasts
                ],
            }
        )
        return
    for name, run in ("A", first), ("B", second):
        click.echo(f"{name}  {plain(str(run.source.path))}  {run.outcome().words}")
    if difference:
        _print_difference(difference)
    elif not contrasts:
        click.secho("\nNo meaningful difference in what happened.", bold=True)
    if contrasts:
        click.echo()
        print_table(("differs in", "", "A", "B"), (one[:4] for one in contrasts))
    if findings:
        click.echo()
        rows = ((rule, *n.values(), _verdict(**n)) for rule, n in findings.items())
        print_table(("finding", "A", "B", ""), rows)
    if known := [_row(name, **pair) for name, pair in measures.items() if any(pair.values())]:
        click.echo()
        print_table(("measure (median)", "A", "B", "change"), known)


def _medians(analysis: Analysis) -> dict[str, float | None]:
    measures, medians = analysis.measures(), {}
    for name in LATENCIES:
        known = [value for one in measures if (value := getattr(one, name)) is not None]
        medians[name] = round(median(known), 1) if known else None
    return medians | {"cost_usd": analysis.summary().cost_usd}


def _as_json(difference: Difference) -> Json:
    marks = {
        name: mark and {"seq": mark.event.seq, "t_ms": mark.event.t_ms, "what": mark.what}
        for name, mark in (("a", difference.first), ("b", difference.second))
    }
    return {"side": difference.side, **marks}


def _print_difference(difference: Difference) -> None:
    click.secho("\nFirst difference:", bold=True)
    for name, mark in (("A", difference.first), ("B", difference.second)):
        click.echo(
            f"  {name}  the {difference.side} {plain(mark.what) if mark else 'does no more'}"
        )
        if mark:
            click.secho(f"   {event_line(mark.event)}", dim=True)


def _verdict(a: int, b: int) -> str:
    return "" if a == b else "gone" if b == 0 else "new" if a == 0 else f"{b - a:+}"


def _row(name: str, a: float | None, b: float | None) -> tuple[str | None, ...]:
    show = dollars if name == "cost_usd" else duration
    change = ""
    if a is not None and b is not None and show(a) != show(b):
        change = ("+" if b > a else "-") + show(abs(b - a))
    label = LATENCIES.get(name, "cost (total)")
    return label, None if a is None else show(a), None if b is None else show(b), change
