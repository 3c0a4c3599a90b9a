"""Reads YAML 1.2 as JSON values. Scenarios, suites and cassettes all come through here."""

import io
import warnings
from pathlib import Path
from typing import Any, Self

import orjson
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.scanner import Scanner

_DEPTH = 100
_TAG = "tag:yaml.org,2002:"
_TOO_DEEP = f"it is nested more than {_DEPTH} deep"
_BOOLEAN_WORDS = {"yes": True, "on": True, "no": False, "off": False}


class Unquoted(str):
    """A value with no quotes that may be meant as text or as `value`: 02134, 1.10 or NO."""

    value: float | bool

    @classmethod
    def of(cls, text: str, value: float | bool) -> Self:
        made = cls(text)
        made.value = value
        return made


def read_yaml(path: Path, largest_bytes: int, *, undecided: bool = False) -> Any:
    """Raises ValueError with a reason that does not name the file.

    With `undecided`, a value that can be read in two ways is an `Unquoted`.
    """
    with path.open("rb") as file:
        data = file.read(largest_bytes + 1)
    if len(data) > largest_bytes:
        size = f"{largest_bytes >> 20} MiB" if largest_bytes >> 20 else f"{largest_bytes >> 10} KiB"
        raise ValueError(f"it is over {size}")
    return parse_yaml(data, undecided=undecided)


def parse_yaml(data: bytes, most_values: int = 100_000, *, undecided: bool = False) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _Scanner
    try:
        with warnings.catch_warnings(action="ignore"):  # of an anchor that is used twice
            root = yaml.compose(data.decode("utf-8-sig"))
        return root and _Reader(yaml.constructor, most_values, undecided).value(root, 0)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(f"line {line}: {error.problem}") from None
    except YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None


def as_flow(value: object) -> str:
    """On one line, with quotes around any text that could be read as something else."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.version, yaml.default_flow_style, yaml.width = (1, 1), True, 2**30
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"v": orjson.loads(orjson.dumps(value))}, text)  # a copy, so that it has no aliases
    return text.getvalue().partition("{v: ")[2].strip().removesuffix("}")


class _Scanner(Scanner):
    """The library's own takes seconds over a thousand open brackets."""

    def save_possible_simple_key(self) -> None:
        if self.flow_level > _DEPTH:
            raise ValueError(_TOO_DEEP)
        super().save_possible_simple_key()


class _Reader:
    """It counts values as it goes, because a few aliases can stand for gigabytes."""

    def __init__(self, constructor: SafeConstructor, most_values: int, undecided: bool) -> None:
        self._constructor, self._most, self._undecided = constructor, most_values, undecided
        self._values = 0

    def value(self, node: Node, depth: int) -> Any:
        self._values += 1
        if self._values > self._most:
            raise ValueError(f"it has over {self._most:,} values, with its aliases written out")
        if depth > _DEPTH:
            raise ValueError(_TOO_DEEP)
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, depth + 1)
        return [self.value(child, depth + 1) for child in node.value]

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own = {}
        for key, child in node.value:
            value, line = self.value(child, depth), key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                raise ValueError(f"line {line}: a key must be text")
            if key.tag != f"{_TAG}merge":
                own[key.value] = value
                continue
            for table in value if isinstance(value, list) else [value]:
                if not isinstance(table, dict):
                    raise ValueError(f"line {line}: only a mapping can be merged")
                merged = table | merged
        return merged | own

    def _scalar(self, node: ScalarNode) -> Any:
        kind, text = str(node.tag).removeprefix(_TAG), node.value
        if kind in ("str", "timestamp", "value"):  # a tool gets 2027-03-05 as text
            meant = _BOOLEAN_WORDS.get(text.lower()) if self._undecided and not node.style else None
            return text if meant is None else Unquoted.of(text, meant)
        value = self._constructor.construct_object(node)
        too_large = isinstance(value, int) and abs(value) >= 2**63
        if kind not in ("int", "float", "bool", "null") or too_large:
            line = node.start_mark.line + 1
            raise ValueError(f"line {line}: JSON cannot hold this value; put it in quotes")
        respelled = kind in ("int", "float") and str(value) != text
        return Unquoted.of(text, value) if respelled and self._undecided else value
