import asyncio
import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager, chdir
from pathlib import Path

import click
from google.genai import types

import tracekit
from tracekit.analysis.loaded import check
from tracekit.cli import options, reports
from tracekit.cli.output import print_table, say
from tracekit.cli.recording import ready_to_record
from tracekit.demo.calls import record
from tracekit.demo.search import call_the_bridge, search
from tracekit.errors import TracekitError
from tracekit.export.html.pages import Calls, write_call
from tracekit.replay.harness.stopping import run
from tracekit.report import code
from tracekit.report.causes import diagnose
from tracekit.report.diagnostics import counts
from tracekit.rules.engine.rule import Finding
from tracekit.settings import Settings
from tracekit.text import counted, plain


@click.command("demo")
@options.folder
def command(folder: Path) -> None:
    """Test a phone bridge, record three small agents, and find their faults.

    They use the real SDK against a scripted server on this machine, so no key is needed. The
    synthetic traces and a web page stay in the trace folder.

    \b
    Example:
      tracekit demo --dir /tmp/demo
    """
    if not hasattr(types.LiveServerContent(), "interaction_status"):
        raise TracekitError("the demo's agents need google-genai 2.18 or later: upgrade it")
    recording = ready_to_record(folder, None, None, None)
    _title("1. Test a server. `tracekit test` plays both the caller and Gemini to a Twilio bridge.")
    called = run(call_the_bridge(recording, folder))
    with _beside_the_source(called.findings):
        reports.print_findings(called.findings)

    say("Recording three agents against a local server (synthetic calls, no key)...")
    paths = {name: folder / path.name for name, path in asyncio.run(record(folder)).items()}
    found = {name: check(path).findings for name, path in paths.items()}
    click.echo()
    rows = ((*name.split("-"), counts(findings)) for name, findings in found.items())
    print_table(("agent", "call", "tracekit check"), rows)
    click.echo()

    _title("2. Find the fault. The naive agent takes a finished sentence for a finished task.")
    reports.print_findings(diagnose(found["naive-invoice"])[0].findings)
    _title("3. Name the line. The hasty agent's tool fails where nobody sees it.")
    failed = diagnose(found["hasty-unknown"])[0]
    page, trace = (folder / "demo.html").resolve(), paths["hasty-unknown"].resolve()
    with _beside_the_source(failed.findings):
        reports.print_findings(failed.findings)
        write_call(page, trace, Calls(Settings(), with_content=True))

    _title("4. Search for the next one. `tracekit explore` tries other orders of events.")
    searched = run(search(recording, folder))
    for failure in searched.failures[:1]:
        steps, runs = counted(len(failure.steps), "step"), counted(searched.runs, "order")
        click.echo(f"{failure.rule}, found in {runs} and shrunk to {steps}:")
        click.echo(f"  {plain(failure.message)}\n  scenario: {plain(failure.scenario)}")

    click.echo("\nStep through the calls:  tracekit view " + plain(shlex.quote(str(folder))))
    click.echo("Record your own:         tracekit record -- python agent.py")
    click.secho(f"Open the web page:       {plain(str(page))}", bold=True)


def _beside_the_source(findings: Sequence[Finding]) -> AbstractContextManager[None]:
    """An installed tracekit lies outside the user's project, where no source file is ever read."""
    at_hand = any(code.locate(place) for finding in findings for place in finding.at)
    return chdir(Path.cwd() if at_hand else Path(tracekit.__file__).parents[1])


def _title(text: str) -> None:
    click.secho(f"{text}\n", bold=True)
