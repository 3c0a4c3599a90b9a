"""The traces of a folder: summed up, sorted, filtered, and linked to those they follow from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tracekit.analysis.run import Analysis, Summary
from tracekit.errors import TracekitError
from tracekit.report.sections import trace_name
from tracekit.settings import Settings
from tracekit.trace.header import Header
from tracekit.trace.source import open_source
from tracekit.tui.model.query import Filter

_SLICE = 1000


@dataclass(frozen=True)
class Session:
    summary: Summary
    rules: tuple[str, ...]

    @property
    def name(self) -> str:
        return trace_name(self.summary.path, self.summary.trace_id)

    @property
    def tags(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.summary.tags.items())


ORDERS: dict[str, Callable[[Session], Any]] = {
    "started": lambda one: one.summary.started_at or "",
    "findings": lambda one: (one.summary.errors, one.summary.warnings),
    "length": lambda one: one.summary.duration_ms or 0,
    "cost": lambda one: one.summary.cost_usd or 0,
    "model": lambda one: one.summary.model or "",
    "tags": lambda one: one.tags,
}


class Sessions:
    def __init__(self, paths: Sequence[Path], settings: Settings) -> None:
        self.paths = paths
        self.read: list[Session] = []
        self.problems: list[str] = []
        self.shown: list[Session] = []
        self.by_id: dict[str, Session] = {}
        self.fallbacks: defaultdict[str, list[Session]] = defaultdict(list)
        self.order, self.descending, self.filter = "started", True, Filter()
        self._settings = settings

    def reading(self) -> Iterator[None]:
        """Does a little work for each item. Names sort by time, so the newest come first."""
        for path in reversed(self.paths):
            try:
                analysis = Analysis(open_source(path), self._settings)
                events = analysis.source.events()
                while [*map(analysis.feed, islice(events, _SLICE))]:
                    yield
                self._add(analysis)
            except TracekitError as error:
                self.problems.append(str(error))
            yield

    def arrange(self) -> None:
        passing = (one for one in self.read if self.filter.passes(_words(one)))
        self.shown = sorted(passing, key=ORDERS[self.order], reverse=self.descending)

    def _add(self, analysis: Analysis) -> None:
        found = (one.rule for one in analysis.report().findings if one.severity != "info")
        session = Session(analysis.summary(), tuple(dict.fromkeys(found)))
        self.read.append(session)
        self.by_id[session.summary.trace_id] = session
        if session.summary.parent:
            self.fallbacks[session.summary.parent].append(session)


def find(paths: Sequence[Path], wanted: Callable[[Header], bool], hint: str = "") -> Path | None:
    """The first file with such a header, trying those with `hint` in their names first."""
    for path in sorted(paths, key=lambda path: hint not in path.name):
        with suppress(TracekitError):
            if wanted(open_source(path).header):
                return path
    return None


def _words(session: Session) -> str:
    one = session.summary
    severities = "error " * bool(one.errors) + "warning " * bool(one.warnings) or "clean"
    facts = (session.name, one.trace_id, one.started_at, one.model, session.tags, severities)
    return " ".join(filter(None, (*facts, *session.rules)))
