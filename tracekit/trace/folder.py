"""Finding traces on disk."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.settings import StrPath, trace_dir
from tracekit.trace import conversation
from tracekit.trace.header import Header, safe_id
from tracekit.trace.importers import registry
from tracekit.trace.source import open_source


def file_name(header: Header) -> str:
    """Sorts by time, and holds the id for `grep` and for a prefix."""
    stamp = (header.started_at or "")[:19].replace("-", "").replace(":", "")
    return f"{stamp}-{header.trace_id}.jsonl".lstrip("-")


def is_named_like_a_trace(name: str) -> bool:
    """Whether tracekit could have given a file this name, zipped or not."""
    return conversation.name_of(name) != name and not name.startswith(".")


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise TracekitError(f"{folder}: no such folder; record a call, or try `tracekit demo`")


def walk(folder: Path) -> Iterator[Path]:
    """Each log under `folder`, and the first file of each conversation."""
    return (path for path in walk_files(folder) if not conversation.earlier(path))


def walk_files(folder: Path) -> Iterator[Path]:
    """Every file under `folder` that is named like a trace or a log. Hidden ones are skipped."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and registry.looks_readable(path := Path(parent, name)):
                yield path


def resolve(given: StrPath, folder: StrPath | None = None) -> list[Path]:
    """The files that a PATH means: itself, those of a folder, or the one with that id prefix."""
    path = Path(given)
    if os.path.isdir(path):  # noqa: PTH112 (unlike Path's, it does not raise on an odd name)
        return list(walk(path))
    if os.path.lexists(path):
        return [conversation.first(path)]
    matches = _with_id(str(given), trace_dir(folder)) if safe_id(str(given)) else []
    if not matches:
        raise TracekitError(f"{given}: no such file, folder or trace id")
    if len(matches) > 1:
        raise TracekitError(f"{given}: {len(matches)} trace ids start with this; give more of it")
    return matches


def resolve_one(given: StrPath, folder: StrPath | None = None) -> Path:
    paths = resolve(given, folder)
    if len(paths) != 1:
        raise TracekitError(f"{given}: expected one trace, and found {len(paths)}")
    return paths[0]


def _with_id(prefix: str, folder: Path) -> list[Path]:
    paths = list(walk(folder))
    named = [path for path in paths if prefix in path.name]
    return _matching(prefix, named) or _matching(prefix, paths)


def _matching(prefix: str, paths: Iterable[Path]) -> list[Path]:
    ids = {}
    for path in paths:
        with suppress(TracekitError):
            ids[path] = open_source(path).trace_id
    exact = [path for path, trace_id in ids.items() if trace_id == prefix]
    return exact or [path for path, trace_id in ids.items() if trace_id.startswith(prefix)]
