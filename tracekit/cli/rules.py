import textwrap

import click

from tracekit.cli import options
from tracekit.cli.output import print_json
from tracekit.rules import catalogue
from tracekit.rules.catalogue import Explanation
from tracekit.text import duration

_WIDTH = 100


@click.command("rules")
@click.argument("name", required=False)
@options.output_format()
def command(name: str | None, output: str) -> None:
    """List the rules, or explain one with a bad and a good example.

    \b
    Example:
      tracekit rules reset-on-turn-complete
    """
    if name is not None:
        rule = catalogue.explain(catalogue.named(name))
        print_json(rule) if output == "json" else _explain(rule)
    elif output == "json":
        print_json([*map(catalogue.explain, catalogue.RULES.values())])
    else:
        _list()


def _list() -> None:
    for title, group in catalogue.GROUPS.items():
        click.secho(title, bold=True)
        for rule in map(catalogue.explain, group):
            start = f"  {rule.name:<29} {rule.severity:<8} "
            hanging = " " * len(start)
            click.echo(
                textwrap.fill(rule.summary, _WIDTH, initial_indent=start, subsequent_indent=hanging)
            )
        click.echo()
    click.echo("`tracekit rules NAME` explains one.")


def _explain(rule: Explanation) -> None:
    threshold = f", threshold {duration(rule.threshold_ms)}" if rule.threshold_ms else ""
    click.echo(f"{click.style(rule.name, bold=True)} ({rule.severity}{threshold})")
    for paragraph in (rule.summary, *rule.details, f"Fix: {rule.help}"):
        click.echo("\n" + textwrap.fill(paragraph, _WIDTH))
    for title, colour, code in (("Bad:", "red", rule.bad), ("Good:", "green", rule.good)):
        click.secho(f"\n{title}", fg=colour, bold=True)
        click.echo(textwrap.indent(code, "    "))
