"""The `keep` setting: the arguments and results that are stored in clear."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from tracekit.protocol.shape import Json, declarations, fields

_PATH = re.compile(r"(?P<tool>.+?)\.(?P<side>args|response)(?:\.(?P<field>[^.]+)(?:\.[^.]+)*)?")


def malformed(paths: Iterable[str]) -> Iterator[str]:
    """A message for each path that no call can match."""
    for path in paths:
        if not _PATH.fullmatch(path) or re.search(r"\*|\[\d*\]", path):
            form = "TOOL.args.FIELD or TOOL.response.FIELD, with no wildcard or index"
            yield f"keep: {path!r} can match nothing; write {form}"


def check_against(setup: Json, paths: Iterable[str]) -> None:
    """Log each path that no call of this setup's tools can match. A token may hold other tools."""
    if tools := {str(one.get("name")): _parameters(one) for one in declarations(setup)}:
        for message in _undeclared(paths, tools):
            _say_once(message)


def _parameters(declaration: Json) -> Collection[str]:
    """Empty if it does not name them."""
    schema = declaration.get("parameters") or declaration.get("parametersJsonSchema")
    properties = fields(schema).get("properties")
    return properties if isinstance(properties, dict) else ()


@lru_cache(maxsize=256)
def _say_once(message: str) -> None:
    with suppress(Exception):  # from one of the app's handlers
        logging.getLogger("tracekit").warning("tracekit: %s", message)


def _undeclared(paths: Iterable[str], tools: Mapping[str, Collection[str]]) -> Iterator[str]:
    for path in filter(None, map(_PATH.fullmatch, paths)):
        tool, field = path["tool"], path["field"]
        if tool not in tools:
            why = f"the session declares no tool {tool!r}"
        elif path["side"] == "args" and field and tools[tool] and field not in tools[tool]:
            why = f"{tool} has no parameter {field!r}"
        else:
            continue
        yield f"keep: {path[0]!r} can match nothing, because {why}"


def with_parents(paths: Iterable[str]) -> frozenset[str]:
    """The paths, and those of the objects that hold them."""
    return frozenset(path[: end.start()] for path in paths for end in re.finditer(r"\.|$", path))
