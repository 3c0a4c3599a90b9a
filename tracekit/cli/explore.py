import secrets
from dataclasses import replace
from pathlib import Path

import click

from tracekit.cli import options
from tracekit.cli.client_options import (
    ClientUnderTest,
    client_under_test,
    html_option,
    strict_option,
    write_page,
)
from tracekit.cli.output import print_json, say
from tracekit.errors import TracekitError
from tracekit.replay.explore.recorded import read_call
from tracekit.replay.explore.search import OUT, RUNS, Brief, explore
from tracekit.replay.explore.summary import Exploration
from tracekit.replay.harness.stopping import run
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.report.ci import Case, junit
from tracekit.settings import load_settings
from tracekit.trace.folder import resolve_one
from tracekit.trace.source import open_source


@click.command("explore", context_settings={"allow_interspersed_args": False})
@client_under_test
@click.option(
    "--runs",
    type=click.IntRange(1, 10**7),
    default=RUNS,
    metavar="N",
    help=f"How many orders to try. [default: {RUNS}]",
)
@click.option("--seed", type=int, metavar="N", help="Repeat an earlier search. [default: random]")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default=OUT,
    metavar="DIR",
    help=f"Where each fault is saved as a scenario, and tried first next time. [default: ./{OUT}]",
)
@click.option("--from", "trace", metavar="TRACE", help="Try this call, and the orders near it.")
@click.option(
    "--scenario",
    "chosen",
    multiple=True,
    metavar="NAME",
    help="Also try this scenario, file or folder first. Repeatable.",
)
@click.option(
    "--skip",
    multiple=True,
    metavar="NAME",
    help="Leave out a saved scenario, or do not report this rule or problem. Repeatable.",
)
@strict_option
@click.option(
    "--jobs",
    type=click.IntRange(1, 64),
    metavar="N",
    help="Run this many clients at once. [default: one for each core; four in real time]",
)
@options.output_format("junit")
@html_option
def command(
    client: ClientUnderTest,
    runs: int,
    seed: int | None,
    out: Path,
    trace: str | None,
    chosen: tuple[str, ...],
    skip: tuple[str, ...],
    strict: bool,
    jobs: int | None,
    output: str,
    page: Path | None,
) -> None:
    """Search the orders of events for one that breaks a client.

    Each fault is shrunk to the fewest steps and saved as a scenario for `tracekit test`. The
    client runs its real tools hundreds of times, so point them at a test backend.

    \b
    Example:
      tracekit explore --runs 20 --tool lookup_invoice -- python -m samples.agent
    """
    source = open_source(resolve_one(trace, client.folder)) if trace else None
    brief = Brief(
        seed=secrets.randbelow(10**6) if seed is None else seed,
        traces=client.folder.absolute(),
        out=out,
        runs=runs,
        jobs=jobs,
        recorded=read_call(source, client.tools, load_settings()) if source else None,
        also=[scenario for name in chosen for scenario in find_scenarios(name)],
        skip=skip,
    )
    notice = (
        f"The client will really run {client.tool_names}, several times in each of {runs} orders. "
        "Point them at a test backend."
    )

    dialect = brief.recorded.dialect if brief.recorded else None
    if dialect and dialect.network and not (client.caller or load_settings().caller):
        client = replace(client, caller=dialect.name)  # for the commands that run it again

    async def search() -> Exploration:
        async with client.tester(notice, dialect) as tester:
            return await explore(tester, brief)

    found = run(search())
    cases = _cases(found, client, strict)
    if output == "text":
        click.echo(found.text(colour=True))
    else:
        if output == "json":
            print_json(found.as_json())
        else:
            click.echo(junit("tracekit explore", cases))
        say(" ".join(found.summary()))
    write_page(page, "tracekit explore", cases, " ".join(found.summary()))
    if found.failures:
        say(f"To check a fix: {cases[0].rerun}")
    if any(case.outcome == "failure" for case in cases):
        raise SystemExit(1)
    if found.not_checked.total() == found.runs:
        raise TracekitError(f"nothing was checked. {next(iter(found.not_checked))}")


def _cases(found: Exploration, client: ClientUnderTest, strict: bool) -> list[Case]:
    cases = [
        Case(
            Path(one.scenario).stem,
            "failure",
            one.message,
            one.verdict.details(),
            one.verdict.outcome.traces,
            client.command("test", "--scenario", one.scenario),
        )
        for one in found.failures
    ]
    again = client.command("explore", "--seed", found.seed, "--runs", found.runs)
    if not cases and found.not_checked.total() < found.runs:
        cases.append(Case(f"{found.runs} orders", "pass", "No fault was found.", rerun=again))
    gaps = (Case("not checked", "failure" if strict else "skipped", gap) for gap in found.gaps())
    return [*cases, *gaps]
