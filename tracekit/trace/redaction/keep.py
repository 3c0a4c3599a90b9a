"""The `keep` setting: the arguments and results that are stored in clear."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

_PATH = re.compile(r"(?P<tool>.+?)\.(?P<side>args|response)(?:\.(?P<field>[^.]+)(?:\.[^.]+)*)?")


def malformed(paths: Iterable[str]) -> Iterator[str]:
    """A message for each path that no call can match."""
    for path in paths:
        if not _PATH.fullmatch(path) or re.search(r"\*|\[\d*\]", path):
            form = "TOOL.args.FIELD or TOOL.response.FIELD, with no wildcard or index"
            yield f"keep: {path!r} can match nothing; write {form}"


def undeclared(paths: Iterable[str], tools: Mapping[str, Collection[str]]) -> Iterator[str]:
    """A message for each path that no call of these tools can match.

    `tools` has the names of each one's parameters, and none if it does not declare them.
    """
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
