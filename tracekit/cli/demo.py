import asyncio
import sys
from pathlib import Path

import click

from tracekit.analysis.loaded import check
from tracekit.cli import options, reports
from tracekit.cli.output import print_table, say
from tracekit.demo.calls import record
from tracekit.index.connection import connect
from tracekit.query.selection import Selection
from tracekit.report.diagnostics import counts

_QUESTION = """\
SELECT tags['agent'] AS agent, name AS tool, stage, outcome
FROM tool_calls JOIN sessions USING (trace_id)"""


@click.command("demo")
@options.folder
def command(folder: Path) -> None:
    """Record a broken and a correct agent, and show the difference.

    Both use the real SDK against a scripted server on this machine, so no key is needed. The
    four synthetic traces stay in the trace folder. On a terminal the debugger opens at the end.

    \b
    Example:
      tracekit demo --dir /tmp/demo
    """
    say("Recording two agents against a local server (synthetic calls, no key)...")
    traces = asyncio.run(record(folder))
    paths = {name: folder / path.name for name, path in traces.items()}
    for name, path in paths.items():
        findings = check(path).findings
        agent, task = name.split("-")
        click.secho(f"\nThe {agent} agent, {task} call: {counts(findings)}", bold=True)
        if findings:
            click.echo()
            reports.print_findings(findings)
    click.secho("\nWhat became of each call? With `tracekit sql`:", bold=True)
    click.echo("  " + _QUESTION.replace("\n", "\n  ") + "\n")
    with connect(folder) as db:
        ours = [path.stem.rpartition("-")[2] for path in paths.values()]
        answer = db.execute(f"{_QUESTION} WHERE list_contains(?, trace_id) ORDER BY ALL", [ours])
        print_table([column[0] for column in answer.description], answer.fetchall(), "  ")
    click.echo("\nTo record your own calls: client = tracekit.wrap(genai.Client())")
    if sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty():
        from tracekit.tui.launch import prepare, run

        first = paths["naive-invoice"]
        run(prepare(Selection(folder, only=[first]), [first]))
