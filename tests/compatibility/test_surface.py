"""`surface.txt` is everything that a program may rely on. Add lines to it; never change one."""

import inspect
import json
from pathlib import Path

import click

import tracekit
from tests.logs import SAMPLES
from tracekit.cli import main
from tracekit.index.named import named_queries
from tracekit.index.tables import TABLES
from tracekit.replay.fixture import Server
from tracekit.replay.scenario import BUILT_IN
from tracekit.rules.catalogue import RULES
from tracekit.settings import Settings

PINNED = Path(__file__).with_name("surface.txt")
NAIVE, CORRECT = (SAMPLES / "traces" / f"{agent}-invoice.jsonl" for agent in ("naive", "correct"))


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
    for parameter in command.params:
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
    for name, *given in [
        *(("check", NAIVE), ("ls", NAIVE), ("show", NAIVE), ("show", NAIVE, "--at", 27)),
        *(("verify", NAIVE), ("diff", NAIVE, CORRECT), ("rules",), ("keygen",)),
    ]:
        yield from fields(json.loads(cli(name, *given, "--format", "json").stdout), f"json {name}")


def names():
    yield from (f"rule {name}" for name in RULES)
    yield from (f"setting {name}" for name in vars(Settings()))
    yield from (f"scenario {name}" for name in BUILT_IN)
    yield from (f"query {name}" for name in named_queries())
    for table in TABLES:
        yield from (f"sql {table.name}.{column.name} {column.type}" for column in table.columns)


def test_the_surface_is_the_pinned_one(cli):
    today, pinned = {*library(), *commands(), *outputs(cli), *names()}, PINNED.read_text()
    assert set(pinned.splitlines()) - today == set(), "a released name is gone or has changed"
    assert today - set(pinned.splitlines()) == set(), "add these only if they can stay for ever"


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
