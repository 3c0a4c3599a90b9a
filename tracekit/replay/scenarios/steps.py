"""A scenario's steps as values. `scenario.schema.json` describes each field."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from tracekit.protocol import parts as p
from tracekit.protocol.messages import server_parts
from tracekit.protocol.shape import Json, items

ACTIONS = (
    "await",
    "caller",
    "say",
    "call",
    "cancel",
    "turn",
    "pause",
    "finish",
    "handle",
    "go_away",
    "close",
    "send",
    "expect",
)


@dataclass(frozen=True)
class Request:
    """One call of a `call` step."""

    label: str
    tool: str | int = 1
    args: Json | str | None = None


@dataclass(frozen=True)
class Step:
    action: str
    value: Any  # a tuple of Request for `call`, and of labels for `cancel`
    only: str | None = None
    seconds: float | None = None
    at_once: bool = False
    extras: tuple[str, ...] = ()  # `with` in the file
    one_frame: bool = False
    as_part: bool = False
    may_cross: bool = False

    def means(self, action: str, *values: object) -> bool:
        return self.action == action and self.value in values

    @property
    def requests(self) -> tuple[Request, ...]:
        return tuple(self.value) if self.action == "call" else ()


def read_steps(written: Iterable[Json]) -> tuple[Step, ...]:
    """From steps that fit the schema. Raises ValueError for what a schema cannot check."""
    steps: list[Step] = []
    labels: set[str] = set()
    for number, options in enumerate(written, 1):
        step = _read(dict(options))
        labels.update(request.label for request in step.requests)
        if unknown := [label for label in _labels_used(step) if label not in labels]:
            raise ValueError(f"step {number}: no earlier step calls {unknown[0]}")
        if step.action == "send" and p.ToolCall in map(type, server_parts(step.value)):
            raise ValueError(
                f"step {number}: use `call`, which runs only tools that the user named"
            )
        steps.append(step)
    return tuple(steps)


def _read(options: Json) -> Step:
    action = next(name for name in ACTIONS if name in options)
    value = options.pop(action)
    if action == "call":
        shared = {key: options.pop(key) for key in ("tool", "args") if key in options}
        own = value if isinstance(value, dict) else dict.fromkeys(items(value))
        value = tuple(Request(label, **(shared | (own[label] or {}))) for label in own)
    elif action == "cancel":
        value = tuple(items(value))
    return Step(action, value, extras=tuple(items(options.pop("with", []))), **options)


def _labels_used(step: Step) -> Iterable[str]:
    if step.action == "expect":
        return [step.value[key] for key in ("call", "no_response") if key in step.value]
    return tuple(step.value) if step.action == "cancel" else ()


def as_written(step: Step) -> Json:
    """The shortest form that `read_steps` reads back as this step."""
    written = {step.action: step.value}
    if step.action == "cancel":
        written["cancel"] = step.value[0] if len(step.value) == 1 else list(step.value)
    elif len(step.requests) == 1:
        written = {"call": step.value[0].label, **_options(step.value[0])}
    elif step.requests:
        written["call"] = {request.label: _options(request) for request in step.requests}
    options = _options(step)
    if options.pop("extras", None):
        options["with"] = list(step.extras)
    return written | options


def _options(value: Step | Request) -> Json:
    """The fields that are not at their defaults."""
    optional = fields(value)[1 if isinstance(value, Request) else 2 :]
    given = ((field, getattr(value, field.name)) for field in optional)
    return {field.name: option for field, option in given if option != field.default}
