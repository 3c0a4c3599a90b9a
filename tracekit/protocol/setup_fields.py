"""A setup as a flat table of its settings, so that they can be named and compared one by one."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from tracekit.protocol import values
from tracekit.protocol.shape import Json, fields, items

Path: TypeAlias = tuple[str, ...]
Fields: TypeAlias = dict[Path, Any]

FUNCTIONS = ("tools", "functionDeclarations")  # followed by a function's name
GENERATION = ("generationConfig",)
SPEECH = (*GENERATION, "speechConfig")
VOICE = (*SPEECH, "voiceConfig", "prebuiltVoiceConfig", "voiceName")
LANGUAGE = (*SPEECH, "languageCode")
THINKING = (*GENERATION, "thinkingConfig")
DETECTION = ("realtimeInputConfig", "automaticActivityDetection")
PAUSE = (*DETECTION, "silenceDurationMs")
INSTRUCTION = ("systemInstruction",)
HANDLE = ("sessionResumption", "handle")

_DEEPEST = 8
_SNAKE = re.compile(r"(?<=[a-z0-9])_([a-z])")


def fields_of(message: Json) -> Fields:
    """Those of a setup frame, with keys as the server spells them.

    An object is there as `{}`, before its own fields. Lists and a tool's schemas are single
    values, and the system instruction is the list of its texts.
    """
    return dict(_walk((), fields(message).get("setup")))


def built_in_tools(setup: Fields) -> list[str]:
    return [path[1] for path in setup if path[0] == "tools" and len(path) == 2]


def label(path: Path) -> str:
    if path[:2] == FUNCTIONS and len(path) > 2:
        return f"the tool {path[2]}" if len(path) == 3 else f"{'.'.join(path[3:])} of {path[2]}"
    return f"the {path[1]} tool" if path[0] == "tools" and len(path) == 2 else ".".join(path)


def _keyed(value: object) -> Iterator[tuple[str, Any]]:
    for key, child in fields(value).items():
        if child is not None:
            yield _SNAKE.sub(lambda match: match[1].upper(), key), child


def _walk(parent: Path, value: object) -> Iterator[tuple[Path, Any]]:
    for key, child in _keyed(value):
        path = (*parent, key)
        if path == ("tools",):
            yield from _tools(child)
        elif path == INSTRUCTION:
            parts = (part for one in items(child) for part in items(fields(one).get("parts", one)))
            yield path, [fields(part).get("text", part) for part in parts]
        elif isinstance(child, dict) and len(path) < _DEEPEST:
            yield path, {}
            yield from _walk(path, child)
        else:
            yield path, child


def _tools(tools: object) -> Iterator[tuple[Path, Any]]:
    for key, child in (pair for tool in items(tools) for pair in _keyed(tool)):
        if key != FUNCTIONS[1]:
            yield from _walk(("tools",), {key: child})
            continue
        for declaration in map(dict, map(_keyed, items(child))):
            path = (*FUNCTIONS, values.string(declaration.pop("name", None)) or "(unnamed)")
            yield path, {}
            yield from (((*path, name), value) for name, value in declaration.items())
