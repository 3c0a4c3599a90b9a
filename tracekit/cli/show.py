from dataclasses import asdict

import click

from tracekit.analysis.records import call_record, event_record, state_record, wait_records
from tracekit.cli import options, reports
from tracekit.cli.output import print_json, print_table
from tracekit.errors import TracekitError
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.setup_fields import fields_of
from tracekit.query.selection import Selection
from tracekit.report import sections
from tracekit.report.diagnostics import as_json
from tracekit.report.events import event_line, folded, pretty, run_line, step_and_time
from tracekit.report.feed import Feed
from tracekit.report.scan import Scan
from tracekit.report.setup import setup_line
from tracekit.report.state import state_rows
from tracekit.report.turn_ends import turn_ends
from tracekit.report.waits import waits_table
from tracekit.settings import load_settings
from tracekit.text import plain
from tracekit.trace.source import open_source


@click.command("show")
@click.argument("path")
@click.option("--at", type=int, metavar="SEQ", help="Show the message and the state at this step.")
@click.option("--all", "unfolded", is_flag=True, help="List audio and empty frames one by one.")
@options.key
@options.output_format()
@options.traces
def command(
    path: str, at: int | None, unfolded: bool, key: str | None, output: str, traces: Selection
) -> None:
    """Print a trace: its setup, events, calls, measures, waits, cost and findings.

    \b
    Example:
      tracekit show samples/traces/naive-invoice.jsonl --at 12
    """
    source = open_source(traces.one(path), key, unseal=True)
    scan = Scan(Feed(source), load_settings()).finished()
    if at is not None:
        _show_step(scan, at, output)
    elif output == "json":
        _print_json(scan)
    else:
        _print_trace(scan, unfolded)


def _print_json(scan: Scan) -> None:
    state = scan.analysis.state
    print_json(
        {
            **asdict(scan.analysis.summary()),
            "events": [*map(event_record, scan.source.events())],
            "calls": [call_record(call, state) for call in state.calls],
            "interactions": scan.measures,
            "waits": [*wait_records(scan.analysis.silences())],
            "usage": [
                asdict(charge) | {"estimated": charge.estimated}
                for charge in scan.analysis.meter.charges
            ],
            "findings": [*map(as_json, scan.findings)],
            "assumed": scan.assumed,
        }
    )


def _print_trace(scan: Scan, unfolded: bool) -> None:
    summary, source = scan.analysis.summary(), scan.source
    content = "unsealed" if source.unsealed else source.header.content or "not redacted"
    title = (summary.trace_id, *sections.facts(summary, content), scan.analysis.outcome().words)
    click.secho(plain("  ".join(title)), bold=True)
    setups = (event for event in scan.events if event.kind == p.Setup.kind)
    lines = (setup_line(one, fields_of(one.body), scan.analysis.state) for one in setups)
    for line in dict.fromkeys(lines):
        click.echo(f"Setup  {line}")
    click.secho("\nEvents", bold=True)
    flags: dict[int, str] = {}
    for finding in scan.findings:
        flags[finding.seq] = f"{flags.get(finding.seq, '')}  ✖ {finding.rule}"
    notes = {ended.event.seq: ended.words for ended in turn_ends(scan.events)}
    for row in ([event] for event in scan.events) if unfolded else folded(scan.events, flags):
        click.echo(_row(row, notes.get(row[0].seq), flags.get(row[0].seq)))
    _print_section(sections.calls_table(scan.analysis.state.calls))
    _print_section(sections.measures_table(scan.measures))
    _print_section(waits_table(scan.analysis.silences()))
    _print_section(sections.cost_table(scan.analysis.meter.charges))
    click.echo()
    reports.print_findings(scan.findings)
    reports.print_assumed(scan.assumed)
    click.secho(reports.tally(scan.findings, 1), bold=True)


def _row(events: list[Event], note: str | None, flag: str | None) -> str:
    if len(events) > 1:
        return click.style(f"{step_and_time(events[0])} ⋯ {run_line(events)}", dim=True)
    line = event_line(events[0]) + (click.style(flag, "red") if flag else "")
    return line + (click.style(f"  ({note})", dim=True) if note else "")


def _print_section(table: sections.Table) -> None:
    if table.rows:
        click.echo()
        print_table(table.headings, table.rows)
        if table.note:
            click.secho(table.note, dim=True)


def _show_step(scan: Scan, seq: int, output: str) -> None:
    # From the file again, because a scan keeps no audio.
    event = next((event for event in scan.source.events() if event.seq == seq), None)
    if event is None:
        raise TracekitError(scan.no_such_step(seq))
    index = scan.timeline.index_of(seq)
    state, findings = scan.state_after(index), scan.findings_between(index, index)
    if output == "json":
        step = {"event": event_record(event), "state": state_record(state, event.t_ms)}
        print_json(step | {"findings": [*map(as_json, findings)]})
        return
    click.secho(event_line(event), bold=True)
    for line in pretty(event).split("\n"):
        click.echo("  " + plain(line, 2000))
    rows = [
        (row.name, row.ours.text, f"{row.app.text}{' (wrong)' * row.app.wrong}" or None)
        for row in state_rows(scan, index, index - 1, scan.timeline.times[index])
    ]
    _print_section(sections.Table(("State", "reducer", "your app"), rows))
    _print_section(sections.calls_table(state.calls))
    click.echo()
    # A finding at this step is shown with its cause and its consequences.
    related = dict.fromkeys(map(scan.diagnosis_of, findings))
    reports.print_findings(one for diagnosis in related for one in diagnosis.findings)
