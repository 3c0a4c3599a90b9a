"""A suite file: for each task, the calls that it should make and what its answer should say.

Any other key belongs to whatever runs the tasks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json

LARGEST_BYTES = 1 << 20
MOST_VALUES = 100_000  # aliases let a small file stand for a huge one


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
    with path.open("rb") as file:
        data = file.read(LARGEST_BYTES + 1)
    try:
        if len(data) > LARGEST_BYTES:
            raise ValueError("it is over 1 MiB")
        return _mapping(_as_json(yaml.safe_load(data), count()), "a suite")
    except RecursionError:
        raise TracekitError(f"{path}: it is nested too deeply") from None
    except (yaml.YAMLError, ValueError) as error:
        raise TracekitError(f"{path}: {' '.join(str(error).split())}") from None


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


def _as_json(value: object, seen: Iterator[int]) -> Any:
    if next(seen) > MOST_VALUES:
        raise ValueError(f"it has over {MOST_VALUES:,} values")
    if isinstance(value, dict):
        return {str(key): _as_json(child, seen) for key, child in value.items()}
    if isinstance(value, list):
        return [_as_json(child, seen) for child in value]
    if isinstance(value, date):  # YAML reads an unquoted 2027-03-05 as one, and a tool gets text
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes | set) or (isinstance(value, int) and abs(value) >= 2**63):
        raise ValueError("it has a value that JSON cannot hold; put it in quotes")
    return value


def _mapping(value: object, what: str) -> Json:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a mapping of keys to values")
    return {key.strip().lower(): child for key, child in value.items()}


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: object, what: str) -> str:
    if value is None or value == "":
        raise ValueError(f"{what} is missing")
    # Unquoted, YAML reads no as false, 12.50 as 12.5 and 10:30 as 630.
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
