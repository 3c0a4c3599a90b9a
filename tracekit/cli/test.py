from collections import Counter
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import click

from tracekit.analysis.run import validate
from tracekit.cli import options, reports
from tracekit.cli.output import print_json, print_table, say
from tracekit.cli.recording import ready_to_record
from tracekit.cli.replay import timeout_option
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.replay.harness.command import run
from tracekit.replay.harness.trials import Trials
from tracekit.replay.scenario import BUILT_IN, Scenario, find_scenarios
from tracekit.replay.scenarios.allowed_tools import Tool
from tracekit.replay.scenarios.verdict import Result, Verdict
from tracekit.report.diagnostics import as_json
from tracekit.settings import load_settings
from tracekit.text import plain
from tracekit.trace import limits

_COLOURS = {Result.PASS: "green", Result.FAIL: "red", Result.NOT_CHECKED: "yellow"}
_JUNIT: dict[Result, Literal["pass", "failure", "skipped"]] = {
    Result.PASS: "pass",
    Result.FAIL: "failure",
    Result.NOT_CHECKED: "skipped",
}


def _objects(_context: object, option: click.Parameter, given: tuple[str, ...]) -> list[Json]:
    expected = f"""{option.opts[0]} must be a JSON object, such as '{{"invoice_id": "INV-1"}}'"""
    try:
        parsed = [limits.loads(text) for text in given]
    except ValueError as error:
        raise TracekitError(f"{expected}: {error}") from None
    if not all(isinstance(one, dict) for one in parsed):
        raise TracekitError(expected)
    return parsed


@click.command("test", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, metavar="-- COMMAND...")
@click.option(
    "--tool",
    "names",
    multiple=True,
    metavar="NAME",
    help="A tool that the client will really run. Repeatable. No other is called.",
)
@click.option(
    "--args",
    multiple=True,
    metavar="JSON",
    callback=_objects,
    help="Its arguments, one for each --tool. [default: placeholders that fit its schema]",
)
@click.option(
    "--failing-args",
    multiple=True,
    metavar="JSON",
    callback=_objects,
    help="Arguments that make it fail, for tool-failure.",
)
@click.option(
    "--scenario",
    "chosen",
    multiple=True,
    metavar="NAME",
    help="A built-in scenario, a file or a folder. Repeatable. [default: all built in]",
)
@click.option("--list", "listing", is_flag=True, help="Describe the scenarios and run nothing.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 64),
    default=1,
    metavar="N",
    help="Run this many clients at once. [default: 1]",
)
@timeout_option
@options.output_format("junit")
@options.folder
def command(
    argv: tuple[str, ...],
    names: tuple[str, ...],
    args: list[Json],
    failing_args: list[Json],
    chosen: tuple[str, ...],
    listing: bool,
    jobs: int,
    timeout: float,
    output: str,
    folder: Path,
) -> None:
    """Run a client once for each awkward order of events, offline and with a dummy key.

    The client must take its base URL from the environment, as Google's SDKs do. The trace of
    each failure is kept.

    \b
    Example:
      tracekit test --tool refund --args '{"invoice_id": "INV-1"}' -- python -m samples.agent
    """
    scenarios = [scenario for name in chosen or BUILT_IN for scenario in find_scenarios(name)]
    if listing:
        return _describe(scenarios, output)
    if not argv:
        raise TracekitError("give the client's command: tracekit test --tool NAME -- COMMAND")
    if max(len(args), len(failing_args)) > len(names):
        raise TracekitError("each --args and --failing-args needs a --tool of its own")
    tools = [Tool(name.strip(), *rest) for name, *rest in zip_longest(names, args, failing_args)]
    settings = load_settings()
    validate(settings)
    trials = Trials(argv, tools, ready_to_record(folder, None, None, None), settings, timeout)
    if tools:
        say(f"The client will really run {', '.join(tool.name for tool in tools)}.")
    verdicts = run(trials.run(scenarios, jobs, say))
    if output == "json":
        print_json({"scenarios": list(map(_as_json, verdicts))})
    elif output == "junit":
        click.echo(reports.junit("tracekit test", list(map(_as_case, verdicts))))
    else:
        _print(verdicts)
    raise SystemExit(int(any(verdict.result is Result.FAIL for verdict in verdicts)))


def _describe(scenarios: list[Scenario], output: str) -> None:
    rows = [(scenario.name, scenario.description) for scenario in scenarios]
    if output == "json":
        print_json([{"name": name, "description": description} for name, description in rows])
    else:
        print_table(("scenario", "what happens"), rows)


def _print(verdicts: list[Verdict]) -> None:
    for verdict in verdicts:
        if verdict.result is Result.FAIL:
            click.secho(f"\n── {plain(verdict.scenario)} ──", bold=True)
            click.echo(verdict.details(colour=True))
    width = max(len(plain(verdict.scenario)) for verdict in verdicts)
    click.echo()
    for verdict in verdicts:
        warned = ", ".join(dict.fromkeys(finding.rule for finding in verdict.warnings))
        reason = verdict.reason or (warned and f"but see: {warned}")
        result = click.style(verdict.result.ljust(11 if reason else 0), _COLOURS[verdict.result])
        click.echo(f"{plain(verdict.scenario):{width}}  {result}  {plain(reason, 200)}".rstrip())
    counts = Counter(verdict.result for verdict in verdicts)
    passed, failed, skipped = (counts[result] for result in Result)
    click.secho(f"\n{passed} passed, {failed} failed, {skipped} not checked.", bold=True)


def _as_json(verdict: Verdict) -> Json:
    return {
        "name": verdict.scenario,
        "result": verdict.result.value,
        "reason": verdict.reason or None,
        "findings": list(map(as_json, verdict.findings)),
        "warnings": list(dict.fromkeys(finding.rule for finding in verdict.warnings)),
        "traces": list(map(str, verdict.outcome.traces)),
    }


def _as_case(verdict: Verdict) -> reports.Case:
    details = verdict.details() if verdict.result is Result.FAIL else ""
    return reports.Case(verdict.scenario, _JUNIT[verdict.result], verdict.reason, details)
