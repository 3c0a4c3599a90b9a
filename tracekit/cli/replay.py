import math
import shlex
from dataclasses import asdict, replace
from pathlib import Path

import click

from tracekit.analysis.run import Report, validate
from tracekit.capture.recorder.options import Options
from tracekit.cli import options, reports
from tracekit.cli.output import print_json, say
from tracekit.cli.recording import ready_to_record
from tracekit.errors import TracekitError
from tracekit.replay.harness.command import play_to_anyone, run
from tracekit.replay.harness.outcome import Outcome, failing, is_clients
from tracekit.replay.harness.runner import Runner
from tracekit.replay.harness.supervision import Job
from tracekit.replay.recorded.player import RecordingPlayer
from tracekit.replay.recorded.steps import read_plan
from tracekit.replay.server.deadlines import TIMEOUT
from tracekit.report.diagnostics import as_json, counts
from tracekit.settings import FAIL_LEVELS, load_settings
from tracekit.text import plain
from tracekit.trace.folder import resolve_one
from tracekit.trace.source import open_source


def _positive(_context: object, option: click.Parameter, given: float) -> float:
    if not 0 < given < math.inf:
        raise TracekitError(f"{option.opts[0]} must be a number above 0")
    return given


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
@click.option("--yes", is_flag=True, help="Let the client run every tool that the trace calls.")
@click.option(
    "--speed",
    default=1.0,
    callback=_positive,
    help="Divide the recorded gaps by this. [default: 1]",
)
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
@options.key
@options.output_format()
@options.folder
def command(
    trace: str,
    argv: tuple[str, ...],
    allowed: tuple[str, ...],
    yes: bool,
    speed: float,
    timeout: float,
    ignore: tuple[str, ...],
    fail_on: str | None,
    key: str | None,
    output: str,
    folder: Path,
) -> None:
    """Serve a recorded conversation to a client, then record and check the rerun.

    The client really runs the tools that the trace calls. With no COMMAND, this prints the
    variables to start a client with, and waits for it.

    \b
    Example:
      tracekit replay samples/traces/naive-invoice.jsonl --yes -- python -m samples.agent
    """
    standing = load_settings()
    settings = replace(standing, ignore=(*standing.ignore, *ignore))
    validate(settings)
    source = open_source(resolve_one(trace, folder), key, unseal=True)
    plan = read_plan(source)
    _consent(plan.tools, allowed, yes)
    if source.unsealed:
        say("The client will get the sealed originals.")
    tags = (("replay", source.header.trace_id), ("synthetic", "true"))
    chosen = replace(ready_to_record(folder, None, None, None), tags=tags)
    script = RecordingPlayer(plan, speed, None if argv else math.inf)
    if argv:
        outcome = run(_to_command(script, argv, chosen, timeout))
    else:
        outcome = run(play_to_anyone(Job(script, chosen, timeout, settings.models), _announce))
    for note in outcome.observed or ():
        say(note)
    report = outcome.report(settings)
    if output == "json":
        _print_json(outcome, report)
    else:
        _print(source.path, outcome, report)
    raise SystemExit(int(bool(outcome.problem or failing(report, fail_on or settings.fail_on))))


async def _to_command(
    script: RecordingPlayer, argv: tuple[str, ...], chosen: Options, timeout: float
) -> Outcome:
    async with Runner(argv, replace(chosen, tags=()), timeout, quiet=False) as runner:
        return await runner.run(script, chosen.folder, chosen.tags)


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


def _print_json(outcome: Outcome, report: Report) -> None:
    print_json(
        {
            "stopped": outcome.problem,
            "traces": list(map(str, outcome.traces)),
            "findings": [as_json(one) | {"client": is_clients(one)} for one in report.findings],
            "not_checked": list(map(asdict, report.not_checked)),
        }
    )


def _print(original: Path, outcome: Outcome, report: Report) -> None:
    reports.print_findings(report.findings)
    reports.print_not_checked(report.not_checked, len(outcome.traces))
    for path in outcome.traces:
        click.echo(f"Rerun: {plain(str(path))}")
    for path in outcome.traces[:1]:
        click.echo(f"Compare: {plain(shlex.join(['tracekit', 'diff', str(original), str(path)]))}")
    if outcome.traces:
        own = list(filter(is_clients, report.findings))
        others = [finding for finding in report.findings if not is_clients(finding)]
        rest = f" Not the client's doing: {counts(others)}." if others else ""
        click.secho(f"The client: {counts(own)}.{rest}", bold=True)
    if outcome.problem:
        click.secho(f"The replay stopped. {plain(outcome.problem)}", fg="red", bold=True)
    if outcome.help:
        click.echo(f"  help: {outcome.help}")
