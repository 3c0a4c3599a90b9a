"""A folder's traces, a line each."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from textual.content import Content

from tracekit.report.events import clock
from tracekit.text import dollars, plain
from tracekit.tui.model.sessions import Session, Sessions
from tracekit.tui.themes import FAINT
from tracekit.tui.widgets.bars import tallied
from tracekit.tui.widgets.listing import Listing, fitted

_ROOMY = 130


class _Column(NamedTuple):
    title: str
    width: int
    cell: Callable[[Session], Content]


class SessionTable(Listing):
    def __init__(self, sessions: Sessions) -> None:
        super().__init__()
        self._sessions = sessions

    def count(self) -> int:
        return len(self._sessions.shown)

    def nothing(self) -> str:
        return "No trace passes the filter." if self._sessions.read else "No trace has been read."

    def heading(self, width: int) -> Content:
        sessions = self._sessions
        arrow = "↓" if sessions.descending else "↑"
        titles = (
            fitted(Content(one.title + arrow * (one.title == sessions.order)), one.width)
            for one in self._columns(width)
        )
        return Content.assemble("  ", Content(" ").join(titles)).stylize("bold")

    def line(self, number: int, width: int) -> Content:
        session = self._sessions.shown[number]
        cells = (fitted(one.cell(session), one.width) for one in self._columns(width))
        pointer = "▶ " if number == self._current else "  "
        return Content.assemble((pointer, "$primary"), Content(" ").join(cells))

    def _columns(self, width: int) -> Iterator[_Column]:
        roomy = width >= _ROOMY

        def started(one: Session) -> Content:
            stamp = (one.summary.started_at or "").replace("T", " ")
            return Content.styled(stamp[:19] if roomy else stamp[5:16], FAINT)

        def model(one: Session) -> Content:
            name = one.summary.model or ""
            short = name.removeprefix("gemini-").replace("live-extended-", "")
            return _text(name if roomy else short)

        def findings(one: Session) -> Content:
            rules = f"  {', '.join(one.rules)}" if roomy else ""
            return Content.assemble(tallied(one.summary.errors, one.summary.warnings, False), rules)

        yield _Column("trace", 19 if roomy else 16, self._linked_name)
        yield _Column("started", 20 if roomy else 11, started)
        yield _Column("model", 34 if roomy else 12, model)
        yield _Column("length", 8 if roomy else 7, _length)
        yield _Column("cost", 9 if roomy else 8, _cost)
        rest = max(18, width - (98 if roomy else 62))
        room = rest * 2 // 5 if roomy else 9
        yield _Column("findings", room, findings)
        yield _Column("tags", rest - room, lambda one: _text(one.tags).stylize(FAINT))

    def _linked_name(self, session: Session) -> Content:
        summary = session.summary
        link = "↑" * bool(summary.parent) + "↓" * (summary.trace_id in self._sessions.fallbacks)
        return Content.assemble((link and f"{link} ", "bold $secondary"), _text(session.name))


def _text(text: str) -> Content:
    return Content(plain(text, 200))


def _length(session: Session) -> Content:
    ms = session.summary.duration_ms
    return Content("" if ms is None else clock(ms)[:-1])


def _cost(session: Session) -> Content:
    usd = session.summary.cost_usd
    return Content.styled("" if usd is None else f"~{dollars(usd)}", "italic")
