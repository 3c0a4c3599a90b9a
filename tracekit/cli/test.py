from collections import Counter
from dataclasses import replace
from itertools import filterfalse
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
from tracekit.replay.judge.tester import NOT_RUN, Tester
from tracekit.replay.judge.verdict import Result, Verdict
from tracekit.replay.player.observed import Observed
from tracekit.replay.script.scenarios import BUILT_IN, find_scenarios, without
from tracekit.replay.script.steps import Script
from tracekit.replay.script.tools import Tool
from tracekit.report.ci import Case, junit
from tracekit.report.diagnostics import as_json
from tracekit.text import plain

_COLOURS = {
    Result.PASS: "green",
    Result.FAIL: "red",
    Result.NOT_CHECKED: "yellow",
}
_OUTCOMES: dict[Result, Literal["pass", "failure", "skipped"]] = {
    Result.PASS: "pass",
    Result.FAIL: "failure",
    Result.NOT_CHECKED: "skipped",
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
    """Test your app against a local model and a simulated caller, with no key.

    It runs the app, unchanged, once for each scenario, and calls it if it is a server. The trace of
    each scenario with a failure or a finding is kept. If nothing could be checked, it exits 2.

    \b
    Examples:
      tracekit test --caller twilio -- python samples/bridges/bridge.py
      tracekit test --tool refund --args '{"invoice_id": "INV-1"}' -- python -m samples.agent
    """
    scenarios = without(skip, [one for name in chosen or BUILT_IN for one in find_scenarios(name)])
    if listing:
        _describe(scenarios, output)
        return

    async def play() -> tuple[list[Verdict], Tester]:
        async with client.tester(f"The client will really run {client.tool_names}.") as tester:
            return await tester.run_all(scenarios, client.folder.absolute(), jobs, keep_all), tester

    every, tester = run(play())
    clock, met = clock_used(tester.runner.why_real_time), tester.client or Observed()
    clock += f" The caller dialled {met.dialled}." if met.dialled else ""
    if chosen:  # the user expects each of these to be checked
        every = [replace(one, result=Result.NOT_CHECKED) if _moot(one) else one for one in every]
    moot, verdicts = list(filter(_moot, every)), list(filterfalse(_moot, every))
    cases = [
        _as_case(verdict, strict, client.command("test", "--scenario", scenario.source))
        for scenario, verdict in zip(scenarios, every, strict=True)
        if not _moot(verdict)
    ]
    if output == "json":
        print_json(
            {
                "scenarios": list(map(_as_json, verdicts)),
                "not_applicable": [{"name": one.scenario, "reason": one.reason} for one in moot],
            }
        )
    elif output == "junit":
        click.echo(junit("tracekit test", cases))
    else:
        _print(verdicts, moot, clock)
    write_page(page, "tracekit test", cases, clock)
    if met.unheard:
        say(plain(met.unheard))
    if met.declared and not client.tools:
        allowed = replace(client, tools=[Tool(name) for name in met.declared])
        say(f"The client declares {', '.join(met.declared)}. To let tests really run them:")
        say(f"  {allowed.command('test')}")
    if failed := next((case for case in cases if case.outcome == "failure"), None):
        say(f"To run one again: {failed.rerun}")
        raise SystemExit(1)
    if not any(verdict.result is Result.PASS for verdict in verdicts):
        raise TracekitError(f"nothing was checked. {every[0].reason}")
    say(f"To search other orders of events: {client.command('explore')}")


def _moot(verdict: Verdict) -> bool:
    return verdict.result is Result.NOT_APPLICABLE


def _describe(scenarios: list[Script], output: str) -> None:
    rows = [(scenario.name, scenario.description) for scenario in scenarios]
    if output == "json":
        print_json([{"name": name, "description": description} for name, description in rows])
    else:
        print_table(("scenario", "what happens"), rows)


def _print(verdicts: list[Verdict], moot: list[Verdict], clock: str) -> None:
    for verdict in verdicts:
        if verdict.result is Result.FAIL:
            click.secho(f"\n── {plain(verdict.scenario)} ──", bold=True)
            click.echo(verdict.details(colour=True))
    gave_up = any(verdict.reason == NOT_RUN for verdict in verdicts)
    rows = [one for one in verdicts if not gave_up or one.result is not Result.NOT_CHECKED]
    width = max((len(plain(verdict.scenario)) for verdict in rows), default=0)
    click.echo()
    for verdict in rows:
        warned = ", ".join(dict.fromkeys(finding.rule for finding in verdict.warnings))
        reason = verdict.reason or (warned and f"but see: {warned}")
        result = click.style(verdict.result.ljust(11 if reason else 0), _COLOURS[verdict.result])
        click.echo(f"{plain(verdict.scenario):{width}}  {result}  {plain(reason, 200)}".rstrip())
        for path in verdict.outcome.traces if verdict.result is not Result.FAIL else ():
            click.echo(f"{'':{width}}  Trace: {plain(str(path))}")
    counts = Counter(verdict.result for verdict in verdicts)
    passed, failed, skipped, _ = (counts[result] for result in Result)
    click.secho(f"\n{passed} passed, {failed} failed, {skipped} not checked.", bold=True)
    if gave_up:
        click.echo(NOT_RUN)
    if moot:
        reasons = " ".join(dict.fromkeys(one.reason for one in moot))
        click.echo(plain(f"Left out, as they cannot happen here: {len(moot)}. {reasons}"))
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
