"""A suite file: for each task, the calls that it should make and what its answer should say.

Any other key belongs to whatever runs the tasks.
"""

from dataclasses import dataclass
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.yaml_file import read_yaml

LARGEST_BYTES = 1 << 20


@dataclass(frozen=True)
class ExpectedCall:
    tool: str
    args: Json | None  # None is "any"
    optional: bool


@dataclass(frozen=True)
class Task:
    calls: tuple[ExpectedCall, ...] | None  # None is "not checked"
    answer: tuple[tuple[str, ...], ...]  # one spelling of each must be said


def read_document(path: Path) -> Json:
    try:
        return _mapping(read_yaml(path, LARGEST_BYTES), "a suite")
    except ValueError as error:
        raise TracekitError(f"{path}: {error}") from None


def read_suite(path: Path) -> dict[str, Task]:
    listed = read_document(path).get("tasks")
    if not isinstance(listed, list) or not listed:
        raise TracekitError(f"{path}: a suite needs a list of `tasks`")
    tasks = {}
    for number, given in enumerate(listed, 1):
        try:
            task = _mapping(given, "a task")
            if (name := _text(task.get("name"), "`name`")) in tasks:
                raise ValueError(f"an earlier task is named {name} too")
            calls = tuple(map(_call, _list(task["calls"]))) if "calls" in task else None
            tasks[name] = Task(calls, tuple(map(_spellings, _list(task.get("answer")))))
        except ValueError as error:
            raise TracekitError(f"{path}: task {number}: {error}") from None
    return tasks


def _mapping(value: object, what: str) -> Json:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a mapping of keys to values")
    return {key.strip().lower(): child for key, child in value.items()}


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: object, what: str) -> str:
    if value is None or value == "":
        raise ValueError(f"{what} is missing")
    # Unquoted, YAML reads 12.50 as 12.5.
    if not isinstance(value, str):
        raise ValueError(f"{what} must be text, and was read as {value!r}; put it in quotes")
    return value.strip()


def _spellings(value: object) -> tuple[str, ...]:
    return tuple(_text(one, "an `answer`") for one in _list(value) or [None])


def _call(value: object) -> ExpectedCall:
    call = _mapping(value, "a call")
    args, optional = call.get("args"), call.get("optional", False)
    if not isinstance(args, dict | None):
        raise ValueError("`args` must be a mapping of names to values")
    if not isinstance(optional, bool):
        raise ValueError("`optional` must be true or false")
    return ExpectedCall(_text(call.get("tool"), "a call's `tool`"), args, optional)
