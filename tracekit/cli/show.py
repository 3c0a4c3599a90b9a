from dataclasses import asdict
from pathlib import Path

import click
import orjson

from tracekit.analysis.records import call_record, event_record, state_record
from tracekit.analysis.run import Analysis
from tracekit.cli import options, reports, sheets
from tracekit.cli.output import print_json
from tracekit.errors import TracekitError
from tracekit.report.diagnostics import as_json, event_line
from tracekit.settings import load_settings
from tracekit.text import plain
from tracekit.trace.folder import resolve_one
from tracekit.trace.source import open_source


@click.command("show")
@click.argument("path")
@click.option("--at", type=int, metavar="SEQ", help="Show the message and the state at this step.")
@click.option("--all", "unfolded", is_flag=True, help="List audio and empty frames one by one.")
@options.key
@options.output_format()
@options.folder
def command(
    path: str, at: int | None, unfolded: bool, key: str | None, output: str, folder: Path
) -> None:
    """Print a trace: its events, calls, measures, cost and findings.

    \b
    Example:
      tracekit show samples/traces/naive-invoice.jsonl --at 12
    """
    source = open_source(resolve_one(path, folder), key, unseal=True)
    settings = load_settings()
    whole = Analysis(source, settings).run()
    if at is not None:
        _show_step(whole, Analysis(source, settings), at, output)
    elif output == "json":
        print_json(
            {
                **asdict(whole.summary()),
                "events": [*map(event_record, source.events())],
                "calls": [call_record(call, whole.state) for call in whole.state.calls],
                "interactions": whole.measures(),
                "usage": whole.meter.charges,
                "findings": [*map(as_json, whole.report().findings)],
            }
        )
    else:
        findings = whole.report().findings
        sheets.print_heading(whole)
        sheets.print_events(source.events(), findings, fold=not unfolded)
        sheets.print_calls(whole.state)
        sheets.print_measures(whole.measures())
        sheets.print_cost(whole.meter.charges)
        click.echo()
        reports.print_findings(findings)
        click.secho(reports.tally(findings, 1), bold=True)


def _show_step(whole: Analysis, part: Analysis, seq: int, output: str) -> None:
    for event in part.source.events():
        state = part.feed(event)
        if event.seq == seq:
            break
    else:
        steps = f"it has steps 1 to {whole.events}" if whole.events else "it has no events"
        raise TracekitError(f"{part.source.path}: there is no step {seq}; {steps}")
    findings = [finding for finding in whole.report().findings if finding.seq == seq]
    if output == "json":
        step = {"event": event_record(event), "state": state_record(state, event.t_ms)}
        print_json(step | {"findings": [*map(as_json, findings)]})
        return
    click.secho(event_line(event), bold=True)
    for line in orjson.dumps(event.body, option=orjson.OPT_INDENT_2).decode().split("\n"):
        click.echo("  " + plain(line, 2000))
    sheets.print_state(state, event.t_ms)
    sheets.print_calls(state)
    click.echo()
    reports.print_findings(findings)
