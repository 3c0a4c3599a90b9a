import shlex
from dataclasses import asdict, replace

import click

from tracekit.analysis.batch import check_files
from tracekit.analysis.run import Report, validate
from tracekit.cli import options, reports
from tracekit.cli.output import print_json
from tracekit.cli.paths import Batch
from tracekit.errors import TracekitError
from tracekit.query.selection import Selection
from tracekit.report import ci
from tracekit.report.diagnostics import as_json
from tracekit.settings import FAIL_LEVELS, load_settings


def _thresholds(_context: object, _parameter: object, given: tuple[str, ...]) -> dict[str, float]:
    try:
        return {rule: float(ms) for rule, ms in (pair.split("=") for pair in given)}
    except ValueError:
        raise click.BadParameter("expected RULE=MILLISECONDS, such as slow-call=5000") from None


@click.command("check")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--select", multiple=True, metavar="RULES", callback=options.rule_names, help="Run only these."
)
@click.option(
    "--ignore", multiple=True, metavar="RULES", callback=options.rule_names, help="Skip these."
)
@click.option(
    "--threshold",
    multiple=True,
    metavar="RULE=MS",
    callback=_thresholds,
    help="Change a rule's threshold. Repeatable.",
)
@click.option(
    "--fail-on",
    type=click.Choice(FAIL_LEVELS, case_sensitive=False),
    help="Exit 1 on a finding of this severity or above. [default: error]",
)
@click.option(
    "--reducer",
    metavar="MODULE:FUNCTION",
    help="Also replay the server's messages through your own handler, and report where it errs.",
)
@click.option(
    "--verbose",
    "-v",
    is_flag=True,
    help="List the rules not checked, and what each needs.",
)
@options.output_format("junit", "github")
@options.filtered_traces
def command(
    paths: tuple[str, ...],
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    threshold: dict[str, float],
    fail_on: str | None,
    reducer: str | None,
    verbose: bool,
    output: str,
    traces: Selection,
) -> None:
    """Find faults in traces.

    A PATH is a trace, a folder, a trace id prefix or an importable file.

    \b
    Example:
      tracekit check traces --ignore slow-call --fail-on warning
    """
    standing = load_settings()
    settings = replace(
        standing,
        select=select or standing.select,
        ignore=ignore + (() if select else standing.ignore),
        thresholds={**standing.thresholds, **threshold},
        fail_on=fail_on or standing.fail_on,
    )
    validate(settings)
    batch = Batch(paths, traces)
    view_flags = "" if reducer is None else f" --reducer {shlex.quote(reducer)}"
    checked: dict[str, Report] = {}
    for path, report in check_files(batch.files, settings, reducer):
        if isinstance(report, TracekitError):
            batch.failed(str(path), report)
            continue
        checked[str(path)] = report
        if output == "text":
            reports.print_findings(report.findings, view_flags)
    _conclude(checked, batch, output, settings.fail_on, verbose)


def _conclude(
    checked: dict[str, Report], batch: Batch, output: str, fail_on: str, verbose: bool
) -> None:
    whole = Report.joined([*checked.values()])
    if output == "json":
        print_json(
            {
                "findings": [*map(as_json, whole.findings)],
                "not_checked": [*map(asdict, whole.not_checked)],
                "assumed": [*map(asdict, whole.assumed)],
            }
        )
    elif output == "junit":
        cases = [ci.trace_case(path, one.findings, fail_on) for path, one in checked.items()]
        cases += (ci.Case(path, "error", problem) for path, problem in batch.problems)
        click.echo(ci.junit("tracekit check", cases))
    elif output == "github":
        for annotation in ci.github_annotations(whole.findings):
            click.echo(annotation)
    elif checked:
        reports.print_not_checked(whole.not_checked, len(checked), verbose)
        reports.print_assumed(whole.assumed)
        click.secho(reports.tally(whole.findings, len(checked)), bold=True)
    raise SystemExit(batch.exit_code(any(ci.fails(one, fail_on) for one in whole.findings)))
