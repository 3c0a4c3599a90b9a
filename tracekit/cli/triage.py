import shlex
from dataclasses import replace
from datetime import UTC, datetime

import click

from tracekit.cli import options
from tracekit.cli.index import indexed
from tracekit.cli.output import print_json
from tracekit.cli.paths import Batch, nothing_in
from tracekit.compare.releases import Releases
from tracekit.compare.statistics import Rate
from tracekit.compare.triage import Group, Triage, triage
from tracekit.compare.wording import compared, percent, trend_bars
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.query.selection import Selection
from tracekit.report.code import label
from tracekit.text import counted, duration, plain

SHOWN = 20


@click.command("triage")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--by",
    metavar="TAG",
    help="Compare the two latest values of this tag, and exit 1 on a new or worse error.",
)
@options.output_format()
@options.filtered_traces
def command(paths: tuple[str, ...], by: str | None, output: str, traces: Selection) -> None:
    """Group the warnings and errors of many calls by cause, the most common first.

    --rule chooses groups here, not calls, so that each share is still of all the calls.

    \b
    Examples:
      tracekit triage --since 7d
      tracekit triage --by release --dir s3://acme-traces/voice
    """
    batch = Batch(paths, replace(traces, filters=replace(traces.filters, rules=())))
    with indexed(batch.selection) as (db, shown):
        if db.execute("FROM sessions UNION ALL FROM sampled_out() LIMIT 1").fetchone() is None:
            raise TracekitError(nothing_in(batch.selection))
        result = triage(db, by, traces.filters.rules)
    batch.add_skipped(shown)
    print_json(_as_json(result)) if output == "json" else _print_text(result)
    raise SystemExit(batch.exit_code(result.regressed))


def _command(group: Group) -> str | None:
    example = group.example
    return f"tracekit view {shlex.quote(example.path)} --at {example.seq}" if example.kept else None


def _as_json(result: Triage) -> Json:
    found: Json = {"calls": result.calls, "sampled_out": result.sampled_out}
    if result.releases:
        found |= {name: getattr(result.releases, name) for name in ("by", "before", "after")}
    return found | {"groups": list(map(_group_json, result.groups))}


def _group_json(group: Group) -> Json:
    example, place = group.example, group.place
    found = {
        "rule": group.rule,
        "severity": group.severity,
        "tool": group.tool,
        "at": [dict(zip(("file", "line", "function"), place, strict=False))] if place else [],
        "close_reason": group.close_reason,
        **_rate_json(group.rate),
        "first_seen": group.first_seen and group.first_seen.replace(tzinfo=UTC),
        "last_seen": group.last_seen and group.last_seen.replace(tzinfo=UTC),
        "trend": group.trend,
        "message": example.message,
        "example": example.path if example.kept else None,
        "trace_id": example.trace_id,
        "seq": example.seq,
        "command": _command(group),
    }
    if change := group.change:
        found["change"] = change.verdict
        found |= {"before": _rate_json(change.before), "after": _rate_json(change.after)}
    return found


def _rate_json(rate: Rate) -> Json:
    return {"calls": rate.count, "share": rate.rate, "interval": rate.interval}


def _print_text(result: Triage) -> None:
    groups = sorted(result.groups, key=lambda one: not (one.change and one.change.is_regression))
    for group in groups[:SHOWN]:
        _print_group(group, result.releases)
    if len(groups) > SHOWN:
        click.echo(f"And {len(groups) - SHOWN:,} smaller groups: see --format json, or use --rule.")
    calls = counted(result.calls, "call")
    if result.sampled_out:
        calls += f" ({result.sampled_out:,} of them counted by `ship`, and not kept)"
    if groups:
        summary = f"{counted(len(groups), 'group')}, in {result.affected:,} of {calls}."
    else:
        summary = f"No warning or error in {calls}."
    if releases := result.releases:
        worse = sum(bool(one.change and one.change.is_regression) for one in groups)
        summary += f" {worse or 'None'} new or worse in {releases.by} {releases.after}"
        summary += f" than in {releases.before}."
    click.secho(plain(summary), bold=True)
    if first := next(filter(None, map(_command, groups)), None):
        click.echo(f"Next: {plain(first)}")


def _print_group(group: Group, releases: Releases | None) -> None:
    colour = "red" if group.severity == "error" else "yellow"
    title = click.style(f"{group.severity}[{group.rule}]", colour, bold=True)
    if group.change and group.change.verdict != "same":
        colour = "red" if group.change.is_regression else "green"
        title = f"{click.style(group.change.verdict.upper(), colour, bold=True)} {title}"
    about = "".join(f" {plain(one, 200)}" for one in (group.tool, group.close_reason) if one)
    click.echo(f"{title}{about}: {counted(group.rate.count, 'call')}, {percent(group.rate.rate)}")
    if group.place:
        click.echo(f"  --> {label(group.place)}")
    if group.change and releases:
        click.echo(f"  {plain(compared(group.change, releases))}")
    if group.first_seen and group.last_seen:
        seen = f"{_minute(group.first_seen)} to {_minute(group.last_seen)} UTC"
        click.echo(f"  seen: {seen}  {trend_bars(group.trend)}")
    length = group.example.duration_ms
    shortest = "example" if length is None else f"shortest call ({duration(length)})"
    click.echo(f"  {shortest}: {plain(group.example.message)}")
    click.echo(f"  view: {plain(_command(group) or 'none of these calls was kept')}\n")


def _minute(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")
