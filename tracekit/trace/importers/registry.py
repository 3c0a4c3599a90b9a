"""Finds the importers, and the one that reads a file."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.trace import limits, lines
from tracekit.trace.importers import formats
from tracekit.trace.importers.frames import NotLive
from tracekit.trace.importers.importer import Candidate, Evidence, Importer, Log, Unrecognised

HOW_TO_RECORD = (
    "To record a call, run `tracekit record -- python app.py`, "
    "or `tracekit record --proxy -- COMMAND` for another language"
)


@cache
def importers() -> tuple[Importer, ...]:
    names = (f"{formats.__name__}.{one.name}" for one in pkgutil.iter_modules(formats.__path__))
    found: list[Importer] = [import_module(name).IMPORTER for name in names]
    return tuple(sorted(found, key=lambda importer: importer.by_line))


def recognise(path: Path, trace_id: str) -> Log:
    """Any file but a trace. `trace_id` is for one that does not name its own."""
    candidate = Candidate(path, trace_id)
    try:
        for importer in importers():
            if log := importer.read(candidate):
                return log
    except NotLive as error:
        raise refusal(path, str(error)) from None
    except limits.OverLimit as error:
        raise TracekitError(f"{path}: {error}") from None
    if not (candidate.records or candidate.problem):
        raise refusal(path, "the file is empty")
    raise refusal(
        path,
        "none of its first lines is a Live message" if candidate.records else candidate.problem,
    )


def refusal(path: Path, problem: str | None) -> Unrecognised:
    forms = ", ".join(importer.title for importer in importers())
    return Unrecognised(
        f"{path}: {problem}. tracekit reads, in UTF-8: its own traces, {forms}. {HOW_TO_RECORD}"
    )


def looks_readable(path: Path) -> bool:
    """Whether a file that is met in a folder should be read."""
    name = path.name.lower().removesuffix(".gz").removesuffix(".zst")
    if any(name.endswith(importer.suffixes) for importer in importers()):
        return True
    marks = [
        mark for one in importers() if name.endswith(one.shared_suffixes) for mark in one.marks
    ]
    if not (marks and path.is_file()):
        return False
    try:
        opening = lines.opening(path)
    except TracekitError:
        return False
    return any(mark in opening for mark in marks)


def evidence_of(source: str) -> tuple[Evidence, ...]:
    """What a file from this importer shows by its nature."""
    return next((one.shows for one in importers() if one.name == source), ("speech",))
