"""Prints findings, and what a check skipped or assumed."""

from collections.abc import Iterable, Sequence

import click

from tracekit.analysis.run import Assumed
from tracekit.report import sections
from tracekit.report.diagnostics import counts, render_all
from tracekit.rules.engine.rule import Finding, NotChecked
from tracekit.text import counted


def print_findings(findings: Iterable[Finding], view_flags: str = "") -> None:
    if text := render_all(findings, colour=True, view_flags=view_flags):
        click.echo(text + "\n")


def print_not_checked(skipped: Sequence[NotChecked], traces: int, in_full: bool = False) -> None:
    """In full: each thing that the user could add, with the rules that it would turn on."""
    if not skipped:
        return
    if not in_full:
        rules = counted(len({one.rule for one in skipped}), "rule")
        more = "`tracekit check --verbose` says what to add"
        click.secho(f"Not checked: {rules}, wholly or in part. {more}.", dim=True)
        return
    click.secho("Not checked:", bold=True)
    for group in sections.skipped(skipped):
        where = f" in {group.traces} of {traces}" if group.traces < traces else ""
        click.echo(f"  {group.rules}{where}")
        click.secho(f"    {group.advice}", dim=True)


def print_assumed(assumed: Iterable[Assumed]) -> None:
    if sentences := dict.fromkeys(one.text for one in assumed):
        click.secho("Assumed:", bold=True)
    for sentence in sentences:
        click.echo(f"  {sentence}")


def tally(findings: Sequence[Finding], traces: int) -> str:
    return f"Checked {counted(traces, 'trace')}: {counts(findings)}."
