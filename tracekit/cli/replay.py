import math
import shlex
from dataclasses import asdict, replace
from pathlib import Path

import click

from tracekit.analysis.run import validate
from tracekit.cli import options, reports
from tracekit.cli.calling import call_option, caller_option, each_route
from tracekit.cli.output import print_json, say
from tracekit.cli.recording import ready_to_record
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.query.selection import Selection
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.harness.app import calling
from tracekit.replay.harness.command import play_to_anyone
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.runner import Runner, clock_used
from tracekit.replay.harness.stopping import run
from tracekit.replay.judge.findings import is_clients
from tracekit.replay.judge.recurrence import Status
from tracekit.replay.judge.replay import Replay, Rerun, recurrence_lines
from tracekit.replay.player.observed import Directions
from tracekit.report.diagnostics import as_json, counts
from tracekit.settings import FAIL_LEVELS, load_settings
from tracekit.text import plain
from tracekit.trace import limits
from tracekit.trace.source import open_source

_COLOURS: dict[Status | None, str] = {
    Status.STILL_THERE: "red",
    Status.GONE: "green",
    Status.NOT_REPRODUCED: "yellow",
}


def _positive(_context: object, option: click.Parameter, given: float) -> float:
    if not 0 < given < math.inf:
        raise TracekitError(f"{option.opts[0]} must be a number above 0")
    return given


def json_objects(_context: object, option: click.Parameter, given: tuple[str, ...]) -> list[Json]:
    expected = f"""{option.opts[0]} must be a JSON object, such as '{{"invoice_id": "INV-1"}}'"""
    try:
        parsed = [limits.loads(text) for text in given]
    except ValueError as error:
        raise TracekitError(f"{expected}: {error}") from None
    if not all(isinstance(one, dict) for one in parsed):
        raise TracekitError(expected)
    return parsed


timeout_option = click.option(
    "--timeout",
    default=TIMEOUT,
    metavar="SECONDS",
    callback=_positive,
    help=f"How long to wait for each thing that the client has to do. [default: {TIMEOUT:g}]",
)


@click.command("replay")
@click.argument("trace", metavar="TRACE")
@click.argument("argv", nargs=-1, metavar="[-- COMMAND...]")
@click.option(
    "--tool", "allowed", multiple=True, metavar="NAME", help="Let the client run this. Repeatable."
)
@click.option(
    "--args",
    multiple=True,
    metavar="JSON",
    callback=json_objects,
    help="Real arguments for its calls, one for each --tool. [default: placeholders]",
)
@click.option("--yes", is_flag=True, help="Let the client run every tool that the trace calls.")
@click.option(
    "--speed",
    default=1.0,
    callback=_positive,
    help="Divide the recorded gaps by this. [default: 1]",
)
@call_option
@caller_option
@timeout_option
@click.option(
    "--ignore",
    multiple=True,
    metavar="RULES",
    callback=options.rule_names,
    help="Skip these rules.",
)
@click.option(
    "--fail-on",
    type=click.Choice(FAIL_LEVELS, case_sensitive=False),
    help="Exit 1 on a finding of the client's of this severity or above. [default: error]",
)
@click.option(
    "--strict", is_flag=True, help="Exit 1 unless each of the trace's faults is shown to be gone."
)
@options.key
@options.output_format()
@options.traces
def command(
    trace: str,
    argv: tuple[str, ...],
    allowed: tuple[str, ...],
    args: list[Json],
    yes: bool,
    speed: float,
    call: str | None,
    caller: str | None,
    timeout: float,
    ignore: tuple[str, ...],
    fail_on: str | None,
    strict: bool,
    key: str | None,
    output: str,
    traces: Selection,
) -> None:
    """Serve a recorded conversation to a client, then record and check the rerun.

    Each finding of the trace is then still there, gone, or not reproduced. It exits 1 if one of
    the client's errors or warnings is still there. The client really runs the tools that the
    trace calls. With no COMMAND, this prints the variables to start a client with, and waits for
    it.

    \b
    Example:
      tracekit replay samples/traces/naive-invoice.jsonl --yes -- python -m samples.agent
    """
    standing = load_settings()
    settings = replace(standing, ignore=(*standing.ignore, *ignore))
    validate(settings)
    source = open_source(traces.one(trace), key, unseal=True)
    replay = Replay(source, settings, speed, _by_tool(allowed, args))
    _consent(replay.recording.tools, allowed, yes)
    if source.unsealed:
        say("The client will get the sealed originals.")
    folder = traces.place if isinstance(traces.place, Path) else Path("traces")
    chosen = ready_to_record(folder, None, None, None)
    tags = (("replay", source.trace_id), ("synthetic", "true"))
    if argv:
        directions = calling(call, caller, recorded=replay.recording.script.dialect)
        runner = Runner(argv, chosen, timeout, quiet=False)
        with each_route(
            lambda flags: shlex.join(["tracekit", "replay", trace, *flags, "--", *argv]), caller
        ):
            rerun = run(_to_command(replay, runner, directions, chosen.folder, tags))
    elif call or caller:
        raise TracekitError("only an app that tracekit starts can be called: give its command")
    else:
        attempt, tagged = replay.only_attempt(), replace(chosen, tags=(*chosen.tags, *tags))
        job = Job(attempt.script, Directions(first_wait=math.inf), tagged, timeout, settings.models)
        rerun = replay.judge(attempt, run(play_to_anyone(job, _announce)))
    for note in rerun.outcome.observed.remarks:
        say(note)
    if output == "json":
        print_json(_as_json(rerun))
    else:
        _print(source.path, rerun)
    raise SystemExit(int(rerun.fails(fail_on or settings.fail_on, strict)))


async def _to_command(
    replay: Replay,
    starting: Runner,
    directions: Directions,
    folder: Path,
    tags: tuple[tuple[str, str], ...],
) -> Rerun:
    async with starting as runner:
        return await replay.run(
            lambda script, real: runner.run(script, directions, folder, tags, real_clock=real),
            say,
        )


def _by_tool(names: tuple[str, ...], args: list[Json]) -> dict[str, list[Json]]:
    if len(args) > len(names) or any("," in name for name in names[: len(args)]):
        raise TracekitError("each --args needs a --tool of its own")
    given: dict[str, list[Json]] = {}
    for name, one in zip(names, args, strict=False):
        given.setdefault(name.strip(), []).append(one)
    return given


def _consent(tools: list[str], allowed: tuple[str, ...], yes: bool) -> None:
    named = {name.strip() for names in allowed for name in names.split(",")}
    if not yes and (missing := [tool for tool in tools if tool not in named]):
        flags = shlex.join(word for tool in missing for word in ("--tool", tool))
        listed = ", ".join(tools)
        raise TracekitError(f"the client would really run {listed}; allow it with {flags} or --yes")
    if tools:
        say(f"The client will really run {', '.join(tools)}.")


def _announce(variables: dict[str, str]) -> None:
    say("Waiting for a client. Start it with these variables:")
    for name, value in variables.items():
        say(f"  export {name}={shlex.quote(value)}")


def _as_json(rerun: Rerun) -> Json:
    outcome, report = rerun.outcome, rerun.report
    return {
        "stopped": rerun.stopped,
        "traces": list(map(str, outcome.traces)),
        "findings": [as_json(one) | {"client": is_clients(one)} for one in report.findings],
        "not_checked": list(map(asdict, report.not_checked)),
        "original": [
            {
                "rule": one.finding.rule,
                "seq": one.finding.seq,
                "client": is_clients(one.finding),
                "status": one.status.value,
                "departed_at": one.departure and one.departure.seq,
                "reason": one.departure and one.departure.how,
                "remedy": one.departure and one.departure.remedy,
            }
            for one in rerun.originals
        ],
        "clock": "virtual" if outcome.virtual else "real",
    }


def _print(original: Path, rerun: Rerun) -> None:
    outcome, report = rerun.outcome, rerun.report
    reports.print_findings(report.findings)
    reports.print_not_checked(report.not_checked, len(outcome.traces))
    reports.print_assumed(report.assumed)
    if rerun.originals:
        click.secho("The findings of the original:", bold=True)
    for status, text in recurrence_lines(rerun.originals):
        label = click.style((status or "").ljust(len(Status.NOT_REPRODUCED)), _COLOURS.get(status))
        click.echo(f"  {label}  {text}")
    click.echo(clock_used(outcome.why_real_time))
    for path in outcome.traces:
        click.echo(f"Rerun: {plain(str(path))}")
    if outcome.traces:
        own = list(filter(is_clients, report.findings))
        others = [finding for finding in report.findings if not is_clients(finding)]
        rest = f" Not the client's doing: {counts(others)}." if others else ""
        unknown = sum(one.status is Status.NOT_REPRODUCED for one in rerun.unsettled)
        rest += f" Not reproduced, so not shown to be fixed: {unknown}." if unknown else ""
        click.secho(f"The client: {counts(own)}.{rest}", bold=True)
    if rerun.stopped:
        click.secho(f"The replay stopped. {plain(rerun.stopped)}", fg="red", bold=True)
    for path in outcome.traces[:1]:
        click.echo(f"Compare: {plain(shlex.join(['tracekit', 'diff', str(original), str(path)]))}")
