"""Reads a YAML file as JSON values. Scenarios, suites and cassettes all come through here."""

from datetime import date
from pathlib import Path
from typing import Any

import yaml

from tracekit.trace.limits import DEPTH


def read_yaml(path: Path, largest_bytes: int, most_values: int = 100_000) -> Any:
    """Raises ValueError with a reason that does not name the file."""
    with path.open("rb") as file:
        data = file.read(largest_bytes + 1)
    if len(data) > largest_bytes:
        size = f"{largest_bytes >> 20} MiB" if largest_bytes >> 20 else f"{largest_bytes >> 10} KiB"
        raise ValueError(f"it is over {size}")
    return parse_yaml(data, most_values)


def parse_yaml(data: bytes, most_values: int = 100_000) -> Any:
    try:
        loader = _CountingLoader(data.decode("utf-8-sig"), most_values)
        return _as_json(loader.get_single_data(), 0)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(f"line {line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None


class _CountingLoader(yaml.SafeLoader):
    """Counts the values before any is built, because a few aliases can stand for gigabytes."""

    def __init__(self, text: str, most_values: int) -> None:
        super().__init__(text)
        self._most, self._values = most_values, 0
        self._sizes: dict[str | None, int] = {}  # by anchor
        self._enclosing: list[tuple[str | None, int]] = []

    def get_event(self) -> yaml.Event:
        event: yaml.Event = super().get_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, before = self._enclosing.pop()
            self._sizes[anchor] = self._values - before
        elif isinstance(event, yaml.AliasEvent):
            self._values += self._sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.NodeEvent):
            if isinstance(event, yaml.CollectionStartEvent):
                self._enclosing.append((event.anchor, self._values))
            self._values += 1
        if self._values > self._most:
            raise ValueError(f"it has over {self._most:,} values, with its aliases written out")
        _check_depth(len(self._enclosing))
        return event


def _check_depth(depth: int) -> None:
    if depth > DEPTH:
        raise ValueError(f"it is nested more than {DEPTH} deep")


def _as_json(value: object, depth: int) -> Any:
    _check_depth(depth)  # an alias can name the value that holds it
    if isinstance(value, dict):
        return {_key(key): _as_json(child, depth + 1) for key, child in value.items()}
    if isinstance(value, list):
        return [_as_json(child, depth + 1) for child in value]
    if isinstance(value, date):  # YAML reads an unquoted 2027-03-05 as one, and a tool gets text
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes | set | tuple) or (isinstance(value, int) and abs(value) >= 2**63):
        raise ValueError("it has a value that JSON cannot hold; put it in quotes")
    return value


def _key(key: object) -> str:
    return str(key).lower() if isinstance(key, bool) else str(_as_json(key, 0))
