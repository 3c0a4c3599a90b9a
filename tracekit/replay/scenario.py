"""Scenario files: ours in `scenarios/`, and the user's own."""

import difflib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema
import orjson
import yaml

from tracekit.errors import TracekitError
from tracekit.protocol import parts as p
from tracekit.protocol.messages import server_parts
from tracekit.protocol.shape import Json, items
from tracekit.rules import catalogue
from tracekit.settings import StrPath
from tracekit.trace import limits

BUILT_IN = (
    "delayed-success",
    "progress-speech",
    "caller-interrupts",
    "tool-failure",
    "idle-before-result",
    "result-before-idle",
    "duplicate-result",
    "competing-actions",
    "cancelled-call",
    "burst",
    "go-away",
    "dropped-connection",
)

_HERE = Path(__file__).parent
_SUFFIXES = (".yaml", ".yml", ".json")
_ACTIONS = ("await", "say", "call", "cancel", "turn", "pause", "go_away", "close", "send")
_WORDS = ("await", "turn", "only")
_LARGEST = limits.MIB // 4


@dataclass(frozen=True)
class Step:
    action: str
    value: Any
    only: str | None = None
    seconds: float = 0.4
    at_once: bool = False
    tool: str | int = 1
    args: Json | str | None = None


@dataclass(frozen=True)
class Scenario:
    name: str
    description: str
    steps: tuple[Step, ...]
    needs: tuple[str, ...]
    fails_on: frozenset[str]
    injects: frozenset[str]


def find_scenarios(given: StrPath) -> list[Scenario]:
    """By a built-in name, a file, or a folder of files."""
    name, path = str(given).strip().lower().replace("_", "-"), Path(given)
    if name in BUILT_IN:
        return [load_scenario(_HERE / "scenarios" / "built_in" / f"{name}.yaml")]
    if path.is_file():
        return [load_scenario(path)]
    if path.is_dir():
        if files := sorted(file for file in path.iterdir() if file.suffix.lower() in _SUFFIXES):
            return list(map(load_scenario, files))
        raise TracekitError(f"{path}: no scenarios ({', '.join(_SUFFIXES)}) in this folder")
    close = difflib.get_close_matches(name, BUILT_IN, n=1)
    hint = f"did you mean {close[0]}?" if close else "`tracekit test --list` lists them"
    raise TracekitError(f"{given}: no such scenario or file; {hint}")


def load_scenario(path: Path) -> Scenario:
    try:
        document = _document(path)
        _validate(document)
        return Scenario(
            name=path.stem,
            description=document["description"].strip(),
            steps=_steps(document["steps"]),
            needs=tuple(document.get("needs", ())),
            fails_on=frozenset(catalogue.named(one).name for one in document.get("fails_on", ())),
            injects=frozenset(catalogue.named(one).name for one in document.get("injects", ())),
        )
    except (ValueError, TracekitError) as error:
        raise TracekitError(f"{path}: {error}") from None


def _document(path: Path) -> Any:
    if path.stat().st_size > _LARGEST:
        raise ValueError(f"a scenario may be at most {_LARGEST // 1024} KiB")
    text = path.read_text(encoding="utf-8-sig")
    document = limits.loads(text) if path.suffix.lower() == ".json" else _yaml(text)
    if isinstance(document, dict):
        document = _keys(document)
        if isinstance(document.get("steps"), list):
            steps = document["steps"]
            document["steps"] = [_keys(one) if isinstance(one, dict) else one for one in steps]
    return document


def _yaml(text: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent):  # a few of them can stand for gigabytes
                raise ValueError(f"aliases are not supported: write *{event.anchor} out")
            if depth > limits.DEPTH:
                raise ValueError(f"it is nested more than {limits.DEPTH} deep")
        # By way of JSON, so that a date is the text that a tool would get.
        return orjson.loads(orjson.dumps(yaml.safe_load(text), option=orjson.OPT_NON_STR_KEYS))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ValueError(f"line {line}: {error.problem}") from None
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(str(error).partition("\n")[0]) from None


def _keys(table: Json) -> Json:
    spelled = {key.strip().lower().replace("-", "_"): value for key, value in table.items()}
    return spelled | {key: str(spelled[key]).lower() for key in _WORDS if key in spelled}


@cache
def _validator() -> jsonschema.Draft202012Validator:
    return jsonschema.Draft202012Validator(
        orjson.loads((_HERE / "scenario.schema.json").read_bytes())
    )


def _validate(document: Any) -> None:
    if not isinstance(document, dict):
        raise ValueError("expected a description and steps")
    errors = list(_validator().iter_errors(document))
    if errors:
        error = next((one for one in errors if one.validator != "oneOf"), errors[0])
        place = list(error.absolute_path)
        if place[:1] == ["steps"] and len(place) > 1:
            place[:2] = [f"step {int(place[1]) + 1}"]
        problem = error.message[:200]
        if error.validator == "oneOf":
            problem = f"expected exactly one of {', '.join(_ACTIONS)}"
        raise ValueError(": ".join(map(str, [*place, problem])))


def _steps(written: list[Json]) -> tuple[Step, ...]:
    steps: list[Step] = []
    labels: set[str] = set()
    for number, options in enumerate(written, 1):
        action = next(name for name in _ACTIONS if name in options)
        step = Step(action, options.pop(action), **options)
        if action == "call":
            labels.update(items(step.value))
        elif action == "cancel" and step.value not in labels:
            raise ValueError(f"step {number}: no earlier step calls {step.value}")
        elif action == "send" and any(type(one) is p.ToolCall for one in server_parts(step.value)):
            raise ValueError(
                f"step {number}: use `call`, which runs only tools that the user named"
            )
        steps.append(step)
    return tuple(steps)
