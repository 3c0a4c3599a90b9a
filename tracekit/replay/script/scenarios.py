"""Finds, reads and writes scenario files: the built-in ones, and the user's own."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema
import orjson

from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.replay.script.notation import read_steps, step_lines
from tracekit.replay.script.schemas import typed
from tracekit.replay.script.steps import Script
from tracekit.rules import catalogue
from tracekit.settings import StrPath
from tracekit.trace import limits
from tracekit.yaml_file import as_flow, read_yaml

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
    "older-call-cancelled",
    "late-cancellation",
    "interrupted-call",
    "shared-frame",
    "newest-handle",
    "call-after-go-away",
    "undeclared-tool",
    "long-reply",
    "several-parts",
    "second-turn",
    "speaks-at-once",
    "caller-hangs-up",
    "line-is-cut",
    "hangs-up-at-once",
    "second-caller",
    "slow-caller",
    "go-away-mid-reply",
    "model-is-gone",
)

_HERE = Path(__file__).parent
SUFFIXES = (".yaml", ".yml", ".json")
_WORDS = ("await", "turn", "handle", "hang_up", "only")
_LARGEST = limits.MIB // 4


def find_scenarios(given: StrPath) -> list[Script]:
    """By a built-in name, a file, or a folder of files."""
    name, path = spelled_name(str(given)), Path(given)
    if name in BUILT_IN:
        return [_built_in(name)]
    if path.is_file():
        return [load_scenario(path)]
    if path.is_dir():
        if files := sorted(file for file in path.iterdir() if file.suffix.lower() in SUFFIXES):
            return list(map(load_scenario, files))
        raise TracekitError(f"{path}: no scenarios ({', '.join(SUFFIXES)}) in this folder")
    close = difflib.get_close_matches(name, BUILT_IN, n=1)
    hint = f"did you mean {close[0]}?" if close else "`tracekit test --list` lists them"
    raise TracekitError(f"{given}: no such scenario or file; {hint}")


@cache
def _built_in(name: str) -> Script:
    return replace(load_scenario(_HERE / "built_in" / f"{name}.yaml"), source=name)


def spelled_name(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def is_named(scenario: Script, name: str) -> bool:
    return spelled_name(name) == spelled_name(scenario.name) or Path(name) == Path(scenario.source)


def without(skip: Sequence[str], scenarios: Sequence[Script]) -> list[Script]:
    """A name that skips nothing is a mistake, unless it is a built-in one."""
    names = [name for given in skip for name in given.split(",") if name.strip()]
    for name in names:
        if not (spelled_name(name) in BUILT_IN or any(is_named(one, name) for one in scenarios)):
            close = difflib.get_close_matches(name, [one.name for one in scenarios], n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise TracekitError(f"--skip {name}: no such scenario{hint}")
    if left := [one for one in scenarios if not any(is_named(one, name) for name in names)]:
        return left
    raise TracekitError("--skip leaves no scenario to run")


def load_scenario(path: Path) -> Script:
    try:
        document = typed(_document(path), _schema(), _schema(), guess=False)
        _validate(document)
        return Script(
            name=path.stem,
            source=str(path),
            description=document["description"].strip(),
            steps=read_steps(document["steps"]),
            needs=tuple(document.get("needs", ())),
            tools_optional=document.get("tools_optional", False),
            fails_on=frozenset(catalogue.named(one).name for one in document.get("fails_on", ())),
            injects=frozenset(catalogue.named(one).name for one in document.get("injects", ())),
        )
    except (ValueError, TracekitError) as error:
        raise TracekitError(f"{path}: {error}") from None


def as_yaml(scenario: Script) -> str:
    """A file that `load_scenario` reads back, with one step on each line."""
    lines = [f"description: {as_flow(scenario.description)}"]
    lists = {"needs": scenario.needs, "fails_on": scenario.fails_on, "injects": scenario.injects}
    lines += (f"{key}: {as_flow(sorted(names))}" for key, names in lists.items() if names)
    return "\n".join([*lines, "steps:", *step_lines(scenario.steps), ""])


def _document(path: Path) -> Any:
    if path.suffix.lower() != ".json":
        document = read_yaml(path, _LARGEST, undecided=True)
    elif path.stat().st_size > _LARGEST:
        raise ValueError(f"it is over {_LARGEST // 1024} KiB")
    else:
        document = limits.loads(path.read_text(encoding="utf-8-sig"))
    if isinstance(document, dict):
        document = _keys(document)
        if isinstance(document.get("steps"), list):
            steps = document["steps"]
            document["steps"] = [_keys(one) if isinstance(one, dict) else one for one in steps]
    return document


def _spelled(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _keys(table: Json) -> Json:
    spelled = {_spelled(key): value for key, value in table.items()}
    if isinstance(spelled.get("expect"), dict):  # one level: the fields below are the user's
        spelled["expect"] = {_spelled(key): value for key, value in spelled["expect"].items()}
    return spelled | {key: str(spelled[key]).lower() for key in _WORDS if key in spelled}


@cache
def _schema() -> Json:
    schema: Json = orjson.loads((_HERE / "scenario.schema.json").read_bytes())
    return schema


def _validate(document: Any) -> None:
    if not isinstance(document, dict):
        raise ValueError("expected a description and steps")
    errors = list(jsonschema.Draft202012Validator(_schema()).iter_errors(document))
    if errors:
        error = next((one for one in errors if one.validator != "oneOf"), errors[0])
        place = list(error.absolute_path)
        if place[:1] == ["steps"] and len(place) > 1:
            place[:2] = [f"step {int(place[1]) + 1}"]
        problem = error.message[:200]
        if error.validator in ("oneOf", "anyOf"):
            choices = ", ".join(one["required"][0] for one in error.validator_value)
            how = "exactly one of" if error.validator == "oneOf" else "it to go with one of"
            problem = f"expected {how} {choices}"
        raise ValueError(": ".join(map(str, [*place, problem])))
