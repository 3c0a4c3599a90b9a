"""Writes the reference pages from the code: `make docs`."""

from collections.abc import Iterator
from pathlib import Path

import click

from tracekit.cli import COMMANDS, main
from tracekit.rules import catalogue

_NOTE = "<!-- Written by `make docs`. -->"


def rules() -> Iterator[str]:
    yield "# Rules"
    yield (
        "`tracekit rules NAME` prints the same. Names are stable, and the times are defaults that "
        "you can [change](checking.md#settings). A call is *open* until it has a final response "
        "or is cancelled."
    )
    groups = {title: [*map(catalogue.explain, group)] for title, group in catalogue.GROUPS.items()}
    rows = (
        f"| [`{rule.name}`](#{rule.name}) | {rule.severity} | {rule.summary} |"
        for group in groups.values()
        for rule in group
    )
    yield "\n".join(["| Rule | Severity | Fires when |", "|---|---|---|", *rows])
    for title, group in groups.items():
        yield f"## {title}"
        for rule in group:
            yield from (f"### {rule.name}", rule.summary, *rule.details, f"**Fix:** {rule.help}")
            yield f"```py\n# Bad\n{rule.bad}\n\n# Good\n{rule.good}\n```"


def commands() -> Iterator[str]:
    yield "# Commands"
    root = click.Context(main, info_name="tracekit", terminal_width=96, **main.context_settings)
    for title, group in COMMANDS.items():
        yield f"## {title}"
        for name in group:
            yield from _usage(main, root, name)


def _usage(group: click.Group, parent: click.Context, name: str) -> Iterator[str]:
    command = group.get_command(parent, name)
    assert command
    context = click.Context(command, parent, name)
    yield f"### {context.command_path}\n\n```\n{command.get_help(context)}\n```"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from _usage(command, context, child)


def pages() -> dict[Path, str]:
    return {
        Path(__file__).with_name(f"{page.__name__}.md"): "\n\n".join([_NOTE, *page()]) + "\n"
        for page in (rules, commands)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
