"""Writes the reference pages from the code: `make docs`."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

import tracekit
from tracekit.cli import COMMANDS, main
from tracekit.index.named import named_queries
from tracekit.index.tables import TABLES
from tracekit.protocol.frameworks import FRAMEWORKS
from tracekit.protocol.profiles import MODELS, Profile
from tracekit.replay.fixture import Server
from tracekit.replay.script.scenarios import BUILT_IN, find_scenarios
from tracekit.rules import catalogue

_NOTE = "<!-- Written by `make docs`. -->"
_SCHEMA = "../schemas/scenario.schema.json"
_THINKING = {
    "required": "Required, above `MINIMAL`",
    "refused": "Refused",
    "switches": "Above `MINIMAL`, turns on extended thinking",
    "free": "",
}


def _table(titles: tuple[str, ...], rows: Iterable[Iterable[str]]) -> str:
    head, *body = (
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
        for row in (titles, *rows)
    )
    return "\n".join([head, "|---" * len(titles) + "|", *body])


def _code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def rules() -> Iterator[str]:
    yield "# Rules"
    yield (
        "`tracekit rules NAME` prints the same. Names are stable, and the times are defaults that "
        "you can [change](checking.md#settings). A call is *open* until it has a final response "
        "or is cancelled."
    )
    groups = {title: [*map(catalogue.explain, group)] for title, group in catalogue.GROUPS.items()}
    rows = (
        (f"[`{rule.name}`](#{rule.name})", rule.severity, rule.summary)
        for group in groups.values()
        for rule in group
    )
    yield _table(("Rule", "Severity", "Fires when"), rows)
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


def scenarios() -> Iterator[str]:
    yield "# Scenarios"
    yield "## Built in"
    scripts = [script for name in BUILT_IN for script in find_scenarios(name)]
    rows = ((_code([one.name]), one.description, _code(one.needs)) for one in scripts)
    yield _table(("Scenario", "What happens", "Needs"), rows)

    schema = json.loads((Path(__file__).parent / _SCHEMA).read_bytes())
    shared = schema["$defs"]
    step = shared["step"]
    actions = [one["required"][0] for one in step["oneOf"]]

    def described(owner: dict[str, Any], keys: Iterable[str]) -> Iterator[tuple[str, str, str]]:
        for key in keys:
            own = owner["properties"][key]
            field = shared.get(own.get("$ref", "").rpartition("/")[2], {}) | own
            choices = field.get("items", field).get("enum", ())
            if "description" in field:
                yield _code([key]), field["description"], _code(choices)

    titles = ("Key", "Meaning", "Values")
    yield "## The file"
    yield f"[An example](explore.md#write-a-scenario), and the [schema]({_SCHEMA}). Beside `steps`:"
    yield _table(titles, described(schema, schema["properties"]))
    yield "## Steps"
    yield _table(titles, described(step, actions))
    yield "### Options of a step"
    yield _table(titles, described(step, (key for key in step["properties"] if key not in actions)))
    yield "### Inside `expect`"
    yield _table(titles, described(shared["expectation"], shared["expectation"]["properties"]))


def models() -> Iterator[str]:
    yield "# Models and frameworks"
    yield "## Models"
    yield (
        "This comes from Google's documentation, recordings and public bug reports. The first row "
        "that matches counts, with any release suffix. Extended thinking also refuses `BLOCKING` "
        "tools and `scheduling`. Any other model is judged by what it does, unless you "
        "[say which it is like](checking.md#settings)."
    )
    titles = ("Model", "Answers", "Tools block by default", "Thinking level", "Does not support")
    yield _table(titles, (_model(pattern, profile) for pattern, profile in MODELS.items()))
    yield "## Frameworks"
    yield "An older release is recorded too, and the rules that need more are not checked."
    rows = (
        (one.title, f"{one.package} {'.'.join(map(str, one.oldest))}")
        for one in FRAMEWORKS.values()
        if one.package
    )
    yield _table(("Framework", "Oldest supported release"), rows)


def _model(pattern: str, profile: Profile) -> Iterator[str]:
    yield _code([pattern.replace(".*", "*").replace("\\", "")])
    if not profile.takes_turns:
        yield "Translates" if profile.speaks else "Transcribes"
    else:
        yield "When it chooses to" if profile.proactive else "All speech, unless proactive"
    yield "Yes" if profile.blocking_default else "No"
    yield _THINKING[profile.thinking_level]
    yield ", ".join(
        f"{feature.name.lower().replace('_', ' ')} ({code or 'ignored'})"
        for feature, code in profile.unsupported.items()
    )


def tables() -> Iterator[str]:
    yield "# SQL tables"
    yield "For [`tracekit sql`](sql.md), whose `--schema` and `--list` print the same."
    for table in TABLES:
        yield from (f"## {table.name}", f"{table.comment}.")
        rows = ((_code([one.name]), _code([one.type]), one.comment) for one in table.columns)
        yield _table(("Column", "Type", "Meaning"), rows)
    yield "## Named queries"
    queries = ((_code([name]), query.title) for name, query in named_queries().items())
    yield _table(("Name", "Answers"), queries)


def api() -> Iterator[str]:
    yield "# Python API"
    yield "Every submodule is private."
    yield "## tracekit"
    public = (name for name in tracekit.__all__ if not name.startswith("_"))
    for name in sorted(public, key=str.swapcase):
        yield from _entry(name, getattr(tracekit, name))
    yield "## A recording"
    yield from _members("rec", type(tracekit.recording()))
    yield "## The pytest fixture"
    yield inspect.getdoc(Server) or ""
    yield from _members("tracekit_server", Server)


def _members(owner: str, kind: type) -> Iterator[str]:
    for name, member in inspect.getmembers(kind):
        if not name.startswith("_"):
            yield from _entry(f"{owner}.{name}", member)


def _entry(name: str, thing: object) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isfunction(thing):
        yield f"`{name}{_untyped(thing)}`"
    if text := inspect.getdoc(thing):
        yield text


def _untyped(function: Callable[..., object]) -> inspect.Signature:
    given = inspect.signature(function).parameters.values()
    return inspect.Signature(
        [one.replace(annotation=one.empty) for one in given if one.name != "self"]
    )


def pages() -> dict[Path, str]:
    return {
        Path(__file__).with_name(f"{page.__name__}.md"): "\n\n".join([_NOTE, *page()]) + "\n"
        for page in (rules, commands, scenarios, models, tables, api)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
