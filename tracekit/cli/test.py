from collections import Counter
from pathlib import Path
from typing import Literal

import click

from tracekit.cli import options
from tracekit.cli.client_options import (
    ClientUnderTest,
    client_under_test,
    html_option,
    strict_option,
    write_page,
)
from tracekit.cli.output import print_json, print_table, say
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.replay.harness.runner import clock_used
from tracekit.replay.harness.stopping import run
from tracekit.replay.judge.verdict import Result, Verdict
from tracekit.replay.script.scenarios import BUILT_IN, find_scenarios, without
from tracekit.replay.script.steps import Script
from tracekit.report.ci import Case, junit
from tracekit.report.diagnostics import as_json
from tracekit.text import plain

_COLOURS = {
    Result.PASS: "green",
    Result.FAIL: "red",
    Result.NOT_CHECKED: "yellow",
    Result.NOT_APPLICABLE: "white",
}
_OUTCOMES: dict[Result, Literal["pass", "failure", "skipped"]] = {
    Result.PASS: "pass",
    Result.FAIL: "failure",
    Result.NOT_CHECKED: "skipped",
    Result.NOT_APPLICABLE: "skipped",
}


@click.command("test", context_settings={"allow_interspersed_args": False})
@client_under_test
@click.option(
    "--scenario",
    "chosen",
    multiple=True,
    metavar="NAME",
    help="A built-in scenario, a file or a folder. Repeatable. [default: all built in]",
)
@click.option("--skip", multiple=True, metavar="NAME", help="Leave this one out. Repeatable.")
@click.option("--list", "listing", is_flag=True, help="Describe the scenarios and run nothing.")
@strict_option
@click.option("--keep-all", is_flag=True, help="Keep the traces of clean passes too.")
@click.option(
    "--jobs",
    type=click.IntRange(1, 64),
    default=1,
    metavar="N",
    help="Run this many clients at once. [default: 1]",
)
@options.output_format("junit")
@html_option
def command(
    client: ClientUnderTest,
    chosen: tuple[str, ...],
    skip: tuple[str, ...],
    listing: bool,
    strict: bool,
    keep_all: bool,
    jobs: int,
    output: str,
    page: Path | None,
) -> None:
    """Run a client once for each awkward order of events, offline and with a dummy key.

    The client must take its base URL from the environment, as Google's SDKs do. The trace of
    each scenario with a failure or a finding is kept. If nothing could be checked, it exits 2.

    \b
    Example:
      tracekit test --tool refund --args '{"invoice_id": "INV-1"}' -- python -m samples.agent
    """
    scenarios = without(skip, [one for name in chosen or BUILT_IN for one in find_scenarios(name)])
    if listing:
        _describe(scenarios, output)
        return

    async def play() -> tuple[list[Verdict], str]:
        async with client.tester(f"The client will really run {client.tool_names}.") as tester:
            verdicts = await tester.run_all(scenarios, client.folder.absolute(), jobs, keep_all)
            return verdicts, clock_used(tester.runner.why_real_time)

    verdicts, clock = run(play())
    cases = [
        _as_case(verdict, strict, client.command("test", "--scenario", scenario.source))
        for scenario, verdict in zip(scenarios, verdicts, strict=True)
    ]
    if output == "json":
        print_json({"scenarios": list(map(_as_json, verdicts))})
    elif output == "junit":
        click.echo(junit("tracekit test", cases))
    else:
        _print(verdicts, clock)
    write_page(page, "tracekit test", cases, clock)
    if failed := next((case for case in cases if case.outcome == "failure"), None):
        say(f"To run one again: {failed.rerun}")
        raise SystemExit(1)
    if not any(verdict.result is Result.PASS for verdict in verdicts):
        raise TracekitError(f"nothing was checked. {verdicts[0].reason}")
    say(f"To search other orders of events: {client.command('explore')}")


def _describe(scenarios: list[Script], output: str) -> None:
    rows = [(scenario.name, scenario.description) for scenario in scenarios]
    if output == "json":
        print_json([{"name": name, "description": description} for name, description in rows])
    else:
        print_table(("scenario", "what happens"), rows)


def _print(verdicts: list[Verdict], clock: str) -> None:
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
        for path in verdict.outcome.traces if verdict.result is not Result.FAIL else ():
            click.echo(f"{'':{width}}  Trace: {plain(str(path))}")
    counts = Counter(verdict.result for verdict in verdicts)
    passed, failed, skipped, _ = (counts[result] for result in Result)
    click.secho(f"\n{passed} passed, {failed} failed, {skipped} not checked.", bold=True)
    click.echo(plain(clock))


def _as_json(verdict: Verdict) -> Json:
    return {
        "name": verdict.scenario,
        "result": verdict.result.value,
        "reason": verdict.reason or None,
        "findings": list(map(as_json, verdict.findings)),
        "warnings": list(dict.fromkeys(finding.rule for finding in verdict.warnings)),
        "traces": list(map(str, verdict.outcome.traces)),
    }


def _as_case(verdict: Verdict, strict: bool, rerun: str) -> Case:
    result = Result.FAIL if strict and verdict.result is Result.NOT_CHECKED else verdict.result
    details = verdict.details() if verdict.result is Result.FAIL else ""
    traces = verdict.outcome.traces
    return Case(verdict.scenario, _OUTCOMES[result], verdict.reason, details, traces, rerun)
