import shlex
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import click

from tracekit.cli import options
from tracekit.cli.index import indexed
from tracekit.cli.output import print_json, say
from tracekit.cli.paths import Batch, nothing_in
from tracekit.compare import choosing, wording
from tracekit.compare.overall import Overall, Shift
from tracekit.compare.releases import Change, Releases
from tracekit.compare.statistics import ENOUGH, Rate
from tracekit.compare.triage import Group, Triage, triage
from tracekit.compare.wording import compared, percent, trend_bars
from tracekit.errors import TracekitError
from tracekit.index.progress import Progress
from tracekit.protocol.shape import Json
from tracekit.query.history import ever_longer
from tracekit.query.selection import Selection
from tracekit.report.code import label
from tracekit.text import counted, duration, plain

SHOWN = 20
_LONG_HISTORY = 200_000  # calls. With as many, a bucket is not read further back than it has to be


@click.command("triage")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--by",
    metavar="TAG",
    help="Compare the two latest values of this tag, and exit 1 if the later is worse.",
)
@click.option("--baseline", metavar="VALUE", help="The earlier of the two. [default: by traffic]")
@click.option("--candidate", metavar="VALUE", help="The later of the two. [default: by traffic]")
@options.output_format()
@options.filtered_traces
def command(
    paths: tuple[str, ...],
    by: str | None,
    baseline: str | None,
    candidate: str | None,
    output: str,
    traces: Selection,
) -> None:
    """Group the faults and bad outcomes of many calls by cause, the most common first.

    --rule chooses groups here, not calls, so that each share is still of all the calls.

    --by passes over a value with little traffic. It needs 20 calls, and either a fifth of the
    busiest value's or 0.5% of those made while it ran. With fewer, it needs half the busiest's.

    \b
    Examples:
      tracekit triage --since 7d
      tracekit triage --by release --dir s3://acme-traces/voice
    """
    if by is None and (baseline, candidate) != (None, None):
        raise click.UsageError("--baseline and --candidate are values of a tag: add --by release.")
    batch = Batch(paths, replace(traces, filters=replace(traces.filters, rules=())))
    with indexed(batch.selection) as (db, shown):
        if not db.execute("SELECT 1 FROM sessions LIMIT 1").fetchall():
            raise TracekitError(nothing_in(batch.selection))
        history = partial(_starts, batch.selection) if batch.selection.filters else None
        releases = choosing.choose(db, by, baseline, candidate, history) if by else None
        result = triage(db, releases, traces.filters.rules)
    if len(result.versions) > 1:
        say(
            f"tracekit: versions {', '.join(result.versions)} made these rows, and their rules may "
            "differ; `tracekit index` remakes those of kept calls"
        )
    batch.add_skipped(shown)
    print_json(_as_json(result)) if output == "json" else _print_text(result)
    raise SystemExit(batch.exit_code(result.regressed))


def _starts(traces: Selection, by: str, names: list[str]) -> choosing.Starts:
    """From the whole history, since within a rolling deploy either release may come first."""
    found: choosing.Starts = {}
    for db in ever_longer(traces, Progress()):
        found = choosing.starts(db, by, names)
        [(calls, first, last)] = db.execute(
            "SELECT count(*), min(started_at), max(started_at) FROM sessions"
        ).fetchall()
        # One that was there from the first may be older still, but then it is not the later.
        since_the_first = sum(began < first + (last - first) / 4 for began, _ in found.values())
        if calls >= _LONG_HISTORY and since_the_first < 2:
            break
    return found


def _command(group: Group) -> str | None:
    example = group.example
    return f"tracekit view {shlex.quote(example.path)} --at {example.seq}" if example.kept else None


def _as_json(result: Triage) -> Json:
    found: Json = {"calls": result.calls, "sampled_out": result.sampled_out}
    found["outcomes"] = result.outcomes
    if result.releases:
        found |= {name: getattr(result.releases, name) for name in ("by", "before", "after")}
        found["worse"] = result.regressed
        found["overall"] = [
            {"measure": one.name, **_change_json(one.change)} for one in result.overall
        ]
        found["rules"] = [
            {"rule": one.rule, "severity": one.severity, **_change_json(one.change)}
            for one in result.rules
        ]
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
        "shared": [
            {"trait": one.text, "share": one.group.rate, "healthy_share": one.healthy.rate}
            for one in group.shared
        ],
    }
    return found | (_change_json(group.change) if group.change else {})


def _change_json(change: Change | Shift) -> Json:
    before, after = (
        _rate_json(side) if isinstance(side, Rate) else {"p50": side[0], "p95": side[1]}
        for side in (change.before, change.after)
    )
    return {"change": change.verdict, "before": before, "after": after}


def _rate_json(rate: Rate) -> Json:
    return {"calls": rate.count, "share": rate.rate, "interval": rate.interval}


def _print_text(result: Triage) -> None:
    groups = sorted(result.groups, key=lambda one: not (one.change and one.change.is_regression))
    for group in groups[:SHOWN]:
        _print_group(group, result.releases)
    if len(groups) > SHOWN:
        click.echo(f"And {len(groups) - SHOWN:,} smaller groups: see --format json, or use --rule.")
    if result.releases:
        _print_releases(result, result.releases)
    calls = counted(result.calls, "call")
    if result.sampled_out:
        calls += f" ({result.sampled_out:,} of them sampled out, with rows and no trace)"
    if groups:
        summary = f"{counted(len(groups), 'group')}, in {result.affected:,} of {calls}."
    else:
        summary = f"No warning or error in {calls}."
    if releases := result.releases:
        changes = [one.change for part in (groups, result.rules, result.overall) for one in part]
        worse = sum(bool(change and change.is_regression) for change in changes)
        summary += f" {worse or 'None'} new or worse in {releases.by} {releases.after}"
        summary += f" than in {releases.before}."
    click.secho(plain(summary), bold=True)
    if first := next(filter(None, map(_command, groups)), None):
        click.echo(f"Next: {plain(first)}")


def _print_releases(result: Triage, releases: Releases) -> None:
    def with_calls(name: str) -> str:
        return f"{name} ({counted(releases.calls[name], 'call')})"

    chosen = f"Baseline {with_calls(releases.before)}, candidate {with_calls(releases.after)}"
    click.secho(plain(chosen), bold=True)
    if others := releases.passed_over:
        some = ", ".join(map(with_calls, others[:5])) + " and more" * bool(others[5:])
        click.echo(plain(f"  too little traffic to be chosen: {some}; see --candidate"))
    thin = min(releases.before, releases.after, key=releases.calls.__getitem__)
    if releases.calls[thin] < ENOUGH and not result.regressed:
        click.echo(plain(f"  {thin} has too few calls to show any but a gross change"))
    together = [
        Overall(one.rule, f"{one.severity}[{one.rule}], over its {one.groups} groups", one.change)
        for one in result.rules
        if one.change.verdict != "same"
    ]
    for _, title, change in (*result.overall, *together):
        figures = (
            wording.shifted(change, releases)
            if isinstance(change, Shift)
            else compared(change, releases).removesuffix(", which may be chance")
        )
        click.echo(f"  {_verdict(change)} {title}: {plain(figures)}")
    click.echo()


def _verdict(change: Change | Shift) -> str:
    if change.verdict == "same":
        return change.verdict
    return click.style(
        change.verdict.upper(), "red" if change.is_regression else "green", bold=True
    )


def _print_group(group: Group, releases: Releases | None) -> None:
    colour = "red" if group.severity == "error" else "yellow"
    title = click.style(
        f"{'outcome' if group.is_outcome else group.severity}[{group.rule}]", colour, bold=True
    )
    if group.change and group.change.verdict != "same":
        title = f"{_verdict(group.change)} {title}"
    about = "".join(f" {plain(one, 200)}" for one in (group.tool, group.close_reason) if one)
    click.echo(f"{title}{about}: {counted(group.rate.count, 'call')}, {percent(group.rate.rate)}")
    if group.place:
        click.echo(f"  --> {label(group.place)}")
    if group.change and releases:
        click.echo(f"  {plain(compared(group.change, releases))}")
    for trait in group.shared:
        click.echo(f"  in common: {plain(wording.shared(trait), 300)}")
    if group.first_seen and group.last_seen:
        seen = f"{_minute(group.first_seen)} to {_minute(group.last_seen)} UTC"
        click.echo(f"  seen: {seen}  {trend_bars(group.trend)}")
    length = group.example.duration_ms
    shortest = "example" if length is None else f"shortest call ({duration(length)})"
    click.echo(f"  {shortest}: {plain(group.example.message)}")
    click.echo(f"  view: {plain(_command(group) or 'none of these calls was kept')}\n")


def _minute(moment: datetime) -> str:
    return moment.isoformat(" ", "minutes")
