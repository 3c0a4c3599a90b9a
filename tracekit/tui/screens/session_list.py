"""The traces of a folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from tracekit.errors import TracekitError
from tracekit.text import counted, plain
from tracekit.tui import keys
from tracekit.tui.model.query import Filter
from tracekit.tui.model.sessions import ORDERS, Session, Sessions
from tracekit.tui.pacing import paced
from tracekit.tui.screens.debugger import Debugger
from tracekit.tui.screens.prompt import Prompt
from tracekit.tui.themes import FAINT, KEY
from tracekit.tui.widgets.bars import Hints, squeezed, tallied
from tracekit.tui.widgets.listing import Listing
from tracekit.tui.widgets.session_table import SessionTable
from tracekit.tui.workspace import Workspace

_HINTS = (
    (9, "Enter", "open"),
    (8, "t", "triage"),
    (6, "s/S", "sort"),
    (6, "/", "filter"),
    (3, "p/P", "parent, fallback"),
    (5, ";", "sql"),
    (9, "?", "help"),
    (7, "q", "quit"),
)


class SessionList(Screen[None]):
    KEYS = keys.SESSIONS
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(KEYS)

    def __init__(self, workspace: Workspace, paths: Sequence[Path]) -> None:
        super().__init__()
        self.sessions = Sessions(paths, workspace.settings)
        self._workspace = workspace
        self._title, self._heading = Static(classes="headline"), Static(id="heading")
        self._table, self._about = SessionTable(self.sessions), Static(id="about")
        self._hints = Hints(*_HINTS)
        self._chosen: Session | None = None  # None: whichever is first
        self._reading = self.sessions.reading()

    def compose(self) -> ComposeResult:
        yield from (self._title, self._heading, self._table, self._about, self._hints)

    def on_screen_resume(self) -> None:
        self.call_later(self.run_worker, self._read_on)

    def on_resize(self) -> None:
        self._redraw()

    def on_listing_picked(self, picked: Listing.Picked) -> None:
        if picked.number == self._number():
            self.call_later(self.action_open)
        self.action_move_to(picked.number)

    async def action_open(self) -> None:
        if session := self._current():
            self._chosen = session
            try:
                scan = self._workspace.scan(Path(session.summary.path))
            except TracekitError as error:
                self._hints.say(str(error))
            else:
                await self.app.push_screen(Debugger(self._workspace, scan))

    async def action_triage(self) -> None:
        from tracekit.tui.screens.triage import TriageScreen  # the list needs no DuckDB

        await self.app.push_screen(TriageScreen(self._workspace))

    def action_move(self, by: int) -> None:
        self.action_move_to(max(0, min(self._number() + by, len(self.sessions.shown) - 1)))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._table.size.height)

    def action_move_to(self, number: int) -> None:
        self._choose(self.sessions.shown[number] if self.sessions.shown else None)

    def action_sort(self) -> None:
        names = list(ORDERS)
        order = self.sessions.order = names[(names.index(self.sessions.order) + 1) % len(names)]
        self.sessions.descending = order not in ("model", "tags")
        self._choose(None)

    def action_reverse(self) -> None:
        self.sessions.descending = not self.sessions.descending
        self._choose(None)

    async def action_ask_filter(self) -> None:
        example = "task=refund -clean: all these words, and none with a minus; a|b is either"
        await self.app.push_screen(
            Prompt("Filter", example, self._filter, self.sessions.filter.text)
        )

    def action_clear_filter(self) -> None:
        self._filter("")

    def action_parent(self) -> None:
        session = self._current()
        self._follow_link(
            session and self.sessions.by_id.get(session.summary.parent or ""), "parent"
        )

    def action_fallback(self) -> None:
        session = self._current()
        found = self.sessions.fallbacks.get(session.summary.trace_id) if session else None
        self._follow_link(found[-1] if found else None, "fallback")

    def _follow_link(self, session: Session | None, what: str) -> None:
        if session is None:
            self._hints.say(f"This trace has no {what} here.")
            return
        if session not in self.sessions.shown:
            self.sessions.filter = Filter()
        self._choose(session)

    def _filter(self, text: str) -> None:
        self.sessions.filter = Filter(text)
        self._choose(self._chosen)

    def _choose(self, session: Session | None) -> None:
        self._chosen = session
        self._hints.say()
        self._redraw()

    def _number(self) -> int:
        return next((n for n, one in enumerate(self.sessions.shown) if one is self._chosen), 0)

    def _current(self) -> Session | None:
        return self.sessions.shown[self._number()] if self.sessions.shown else None

    async def _read_on(self) -> None:
        await paced(self._while_shown(), self._redraw)

    def _while_shown(self) -> Iterator[None]:
        """A screen that covers this one gets all the time that there is."""
        while (self.is_active or self.app.screen.is_modal) and next(self._reading, True) is None:
            yield

    def _redraw(self) -> None:
        sessions, width = self.sessions, self.size.width
        sessions.arrange()
        left = len(sessions.paths) - len(sessions.read) - len(sessions.problems)
        errors = sum(one.summary.errors for one in sessions.shown)
        warnings = sum(one.summary.warnings for one in sessions.shown)
        facts = [
            (5, Content.styled(self._workspace.name, KEY)),
            (9, Content(f"{len(sessions.shown):,}/{counted(len(sessions.read), 'trace')}")),
            (7, Content(sessions.filter.text and f"/ {plain(sessions.filter.text, 30)}")),
            (3, tallied(errors, warnings) if sessions.shown else Content()),
            (8, Content.styled(f"reading {left:,} more…" * bool(left), "$warning")),
        ]
        self._title.update(squeezed(facts, width), layout=False)
        self._heading.update(
            self._table.heading(self._table.scrollable_content_region.width), layout=False
        )
        self._table.show(self._number())
        self._about.update(Content("\n").join(self._details()), layout=False)

    def _details(self) -> Iterator[Content]:
        if session := self._current():
            summary = session.summary
            yield Content.assemble(plain(summary.path), (f"  {plain(session.tags, 300)}", FAINT))
            links = [f"↑ parent {summary.parent} (p)"] if summary.parent else []
            for other in self.sessions.fallbacks.get(summary.trace_id, ())[-3:]:
                links.append(f"↓ fallback {other.summary.trace_id} (P)")
            yield Content(", ".join(session.rules) or "No findings.")
            if links:
                yield Content.styled("  ".join(links), "$secondary")
        if problems := self.sessions.problems:
            skipped = f"▲ Skipped {counted(len(problems), 'file')}: {plain(problems[0])}"
            yield Content.styled(skipped, "$warning")
