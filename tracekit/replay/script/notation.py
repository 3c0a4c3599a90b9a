"""Steps as they are written in a scenario file."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

from tracekit.protocol import parts as p
from tracekit.protocol.messages import server_parts
from tracekit.protocol.shape import Json, items
from tracekit.replay.script import steps as s
from tracekit.yaml_file import as_flow

_KINDS: dict[str, Any] = {kind.key: kind for kind in s.Step.__subclasses__()}


def read_steps(written: Iterable[Json]) -> s.Steps:
    """From steps that fit the schema. Raises ValueError for what a schema cannot check."""
    steps: list[s.Step] = []
    labels: set[str] = set()
    for number, options in enumerate(written, 1):
        step = _read(dict(options))
        labels.update(request.label for request in s.requests_in([step]))
        if unknown := [label for label in labels_used(step) if label not in labels]:
            raise ValueError(f"step {number}: no earlier step calls {unknown[0]}")
        if isinstance(step, s.Send) and p.ToolCall in map(type, server_parts(step.message)):
            raise ValueError(
                f"step {number}: use `call`, which runs only tools that the user named"
            )
        steps.append(step)
    return tuple(steps)


def _read(options: Json) -> s.Step:
    kind = next(_KINDS[key] for key in options if key in _KINDS)
    value = options.pop(kind.key)
    if kind is s.CallTools:
        shared = {key: options.pop(key) for key in ("tool", "args") if key in options}
        own = value if isinstance(value, dict) else dict.fromkeys(items(value))
        value = tuple(s.Request(label, **(shared | (own[label] or {}))) for label in own)
    elif kind is s.Cancel:
        value = tuple(items(value))
    elif kind is s.Await:
        value = s.For(value)
    if "with" in options:
        options["extras"] = tuple(items(options.pop("with")))
    step: s.Step = kind(value, **options)
    return step


def labels_used(step: s.Step) -> Iterable[str]:
    """Those of earlier calls that the step refers to."""
    if isinstance(step, s.Expect):
        return [step.that[key] for key in ("call", "no_response") if key in step.that]
    return step.labels if isinstance(step, s.Cancel) else ()


def step_lines(steps: Iterable[s.Step]) -> Iterator[str]:
    """YAML, with one step on each line."""
    for written in map(as_written, steps):
        yield f"  - {as_flow(written)[1:-1] if len(written) == 1 else as_flow(written)}"


def as_written(step: s.Step) -> Json:
    """The shortest form that `read_steps` reads back as this step."""
    value, options = _value_and_options(step)
    written = {step.key: value}
    match step:
        case s.Cancel(labels=(label,)):
            written = {step.key: label}
        case s.CallTools(requests=(request,)):
            written = {step.key: request.label, **_value_and_options(request)[1]}
        case s.CallTools():
            written = {step.key: dict(map(_value_and_options, step.requests))}
    return written | {"with" if key == "extras" else key: one for key, one in options.items()}


def _value_and_options(written: s.Step | s.Request) -> tuple[Any, Json]:
    """The first field, and the others that are not at their defaults."""
    first, *others = sorted(fields(written), key=lambda field: field.kw_only is True)
    given = ((field, getattr(written, field.name)) for field in others)
    options = {field.name: value for field, value in given if value != field.default}
    return getattr(written, first.name), options
