"""`surface.txt` pins what the manual shows, which programs may rely on. All else is free.

To remove a line is to break those programs, and needs an upgrade step in the changelog.
"""

import inspect
import json
import re
from pathlib import Path

import click

import tracekit
from tests.logs import SAMPLES
from tests.manual import PAGES, text
from tracekit.cli import main
from tracekit.index.named import named_queries
from tracekit.index.tables import TABLES
from tracekit.replay.fixture import Server
from tracekit.replay.script.scenarios import BUILT_IN
from tracekit.rules.catalogue import RULES
from tracekit.settings import Settings

PINNED = Path(__file__).with_name("surface.txt")
NAIVE = SAMPLES / "traces" / "naive-invoice.jsonl"


def arguments(name, function):
    yield name
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        place = f" at {position}" if one.kind <= one.POSITIONAL_OR_KEYWORD else ""
        default = "" if one.default is one.empty else f"={one.default!r}"
        yield f"{name}({one.name}{default}{place})"


def library():
    for name in tracekit.__all__:
        value = getattr(tracekit, name)
        yield from arguments(name, value) if inspect.isfunction(value) else [name]
    for owner, thing in ("recording()", tracekit.recording()), ("tracekit_server", Server(None)):
        for name in (name for name in dir(thing) if not name.startswith("_")):
            value = getattr(thing, name)
            yield from arguments(f"{owner}.{name}", value) if value else [f"{owner}.{name}"]


def commands(command=main, name="tracekit"):
    yield name
    for parameter in (one for one in command.params if isinstance(one, click.Option)):
        required = " (required)" * parameter.required
        yield from (f"{name} {flag}{required}" for flag in parameter.opts)
        for choice in getattr(parameter.type, "choices", ()):
            yield f"{name} {parameter.opts[0]} {choice}"
    if isinstance(command, click.Group):
        context = click.Context(command, **main.context_settings)
        for child in command.list_commands(context):
            yield from commands(command.get_command(context, child), f"{name} {child}")


def fields(value, path):
    if isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith((".message", ".fields", ".tags")):
        for key, child in value.items():
            yield f"{path}.{key}"
            yield from fields(child, f"{path}.{key}")


def outputs(cli):
    """Of the commands whose JSON the manual spells out."""
    for name in "check", "why":
        yield from fields(json.loads(cli(name, NAIVE, "--format", "json").stdout), f"json {name}")


def names():
    yield from (f"rule {name}" for name in RULES)
    yield from (f"setting {name}" for name in vars(Settings()))
    yield from (f"scenario {name}" for name in BUILT_IN)
    yield from (f"query {name}" for name in named_queries())
    for table in TABLES:
        yield from (f"sql {table.name}.{column.name} {column.type}" for column in table.columns)


def is_shown(line, manual):
    """Whether the manual has the last name on the line."""
    name = re.findall(r"[\w-]+", re.sub(r"=.*| at \d+\)| \(required\)", "", line))[-1]
    return name in manual or name.replace("_", "-") in manual


def manual_words():
    pages = PAGES.keys() - {"CHANGELOG.md"}
    return {word for page in pages for word in re.findall(r"[\w-]+", text(page))}


def test_nothing_that_is_pinned_has_gone_or_changed(cli):
    today = {*library(), *commands(), *outputs(cli), *names()}
    assert set(PINNED.read_text().splitlines()) - today == set()


def test_only_what_the_manual_shows_is_pinned():
    manual = manual_words()
    assert [line for line in PINNED.read_text().splitlines() if not is_shown(line, manual)] == []


def test_what_load_and_check_return():
    trace, report = tracekit.load(NAIVE), tracekit.check(NAIVE)
    header = trace.header
    assert (header.parent, header.tags["agent"], header.content) == (None, "naive", "hashed")
    assert header.started_at.startswith("2026-") and header.model.endswith("thinking")

    step = trace.steps[26]
    event, state, [finding] = step
    assert (step.event, step.state, step.findings) == (trace.events[26], state, (finding,))
    assert (event.seq, event.conn, event.dir, event.kind) == (27, 1, "app", "state")
    assert (event.body, event.t_ms) == ({"pending": []}, finding.t_ms)
    [call] = state.calls
    assert (state.server, state.open_calls) == ("TOOL_RUNNING", [call])
    assert (call.id, call.name, call.stage, call.outcome) == (
        "call_17",
        "lookup_invoice",
        "EXECUTING",
        None,
    )

    assert (finding.rule, finding.severity) == ("reset-on-turn-complete", "error")
    assert (finding.path, finding.trace_id) == (str(NAIVE), header.trace_id)
    assert (finding.seq, finding.related, finding.inferred) == (27, (18, 26), False)
    assert finding.message and finding.help and finding in report.findings
    assert all(
        one.rule in RULES and one.path == str(NAIVE) and one.reason for one in report.not_checked
    )
