"""The debugger's panels, kept in step with the cursor while the trace is still being read."""

import asyncio
from collections.abc import Iterator

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from tracekit.tui.model.cursor import Cursor
from tracekit.tui.pacing import paced
from tracekit.tui.screens.player import Player
from tracekit.tui.widgets.bars import Banner, Headline, Hints
from tracekit.tui.widgets.event_list import EventList
from tracekit.tui.widgets.state_panel import StatePanel
from tracekit.tui.widgets.tabs import Tabs, tab_bar
from tracekit.tui.widgets.timeline import Timeline
from tracekit.tui.widgets.why_panel import WhyPanel
from tracekit.why.scan import ExplainedScan

_SLICE = 200
_POLL_S = 0.25
_TALL = 36  # rows needed for the state and a tab at once
_HINTS = (
    (9, "←→", "step"),
    (8, "e/E", "finding"),
    (8, "w", "why"),
    (3, "o", "open code"),
    (2, "t/T", "turn"),
    (2, "c/C", "call"),
    (6, "space", "play"),
    (5, "b", "break"),
    (1, "r/R", "run"),
    (5, "/", "filter"),
    (1, "f", "search"),
    (1, "+/-", "zoom"),
    (4, ";", "sql"),
    (0, "y", "copy"),
    (9, "?", "help"),
    (7, "q", "quit"),
)


class Panels(Screen[None]):
    def __init__(self, scan: ExplainedScan, at: int | None) -> None:
        super().__init__()
        self.scan, self.cursor = scan, Cursor(scan)
        self.player = Player(self, self.cursor, self.redraw)
        self.headline, self.timeline = Headline(self.cursor), Timeline(self.cursor)
        self.event_list, self.state = EventList(self.cursor), StatePanel(self.cursor)
        self.tabs, self.banner, self.hints = Tabs(self.cursor), Banner(self.cursor), Hints(*_HINTS)
        self.tab_open = False  # on a short screen, in place of the state
        self.why = WhyPanel(scan)
        # None until the user acts: it then opens by itself, if there is a suspect.
        self.why_wanted = None if at is None and not (scan.follow or scan.reducer) else False
        self._middle = Horizontal(
            self.event_list, Vertical(self.state, self.tabs, id="side"), id="panels"
        )
        self._at = at
        self._placed = False  # by the user, or where they asked for
        self._tailing = scan.follow and at is None
        self._place()

    @property
    def tall(self) -> bool:
        return self.app.size.height >= _TALL

    def compose(self) -> ComposeResult:
        yield self.headline
        yield self.timeline
        yield self._middle
        yield self.why
        yield self.banner
        yield self.hints

    def on_mount(self) -> None:
        self.fit_to_screen()
        self.call_after_refresh(self.run_worker, self._read_on)

    def on_resize(self) -> None:
        self.fit_to_screen()

    def on_screen_suspend(self) -> None:
        self.player.pause()
        self.redraw(moved=False)

    def fit_to_screen(self) -> None:
        self.set_class(self.tall, "tall")
        self.set_class(self.scan.reducer is not None, "three-columns")
        self.tabs.display = self.tall or self.tab_open
        self.state.display = self.tall or not self.tab_open
        self.state.border_title = "State"
        self.state.border_subtitle = "" if self.tall else tab_bar(None, self.app.size.width // 2)
        self.redraw()

    def show_why(self, wanted: bool) -> None:
        self.why_wanted = wanted
        self.redraw()

    def moved(self, could: bool, otherwise: str = "") -> None:
        """After each of the user's moves."""
        self.player.pause()
        self._placed, self.why_wanted = self._placed or could, False
        growing = self.scan.follow or not self.scan.caught_up
        self._tailing = growing and self.cursor.index >= len(self.scan.events) - 1
        waiting = "" if self.scan.caught_up else " The trace is still being read."
        self.hints.say("" if could else otherwise + waiting)
        self.redraw()

    def redraw(self, moved: bool = True) -> None:
        self.headline.speed = self.player.speed if self.player.playing else None
        self.headline.refresh()
        self.timeline.sync()
        self.event_list.sync(moved)
        self.state.refresh()
        self.banner.sync()
        opens = self.why_wanted is None and self.scan.caught_up and self.scan.explanation.suspects
        self.why.display = shown = bool(self.why_wanted or opens)
        self._middle.display = self.tall or not shown
        if shown:
            self.banner.display = False
            self.why.sync(alone=not self.tall)
        if self.tabs.display:
            self.tabs.sync()

    async def _read_on(self) -> None:
        if not self.scan.caught_up:
            await paced(self._slices(), self._grown)
        while self.scan.follow:
            await asyncio.sleep(_POLL_S)
            known = len(self.scan.events), self.scan.feed.live
            self.scan.advance(_SLICE)
            if known != (len(self.scan.events), self.scan.feed.live) or self.scan.problem:
                await paced(self._slices(), self._grown)

    def _slices(self) -> Iterator[None]:
        while not self.scan.caught_up:
            self.scan.advance(_SLICE)
            self.cursor.rows.catch_up()
            yield

    def _grown(self) -> None:
        before = self.cursor.index
        self.cursor.catch_up()
        self._place()
        if self.scan.problem:
            self.hints.say(self.scan.problem)
        self.redraw(self.cursor.index != before)

    def _place(self) -> None:
        """Go where the user would want to start, as soon as that is known."""
        scan, cursor, at = self.scan, self.cursor, self._at
        last = scan.events[-1].seq if scan.events else 0
        if self._tailing:
            cursor.go(len(scan.events) - 1)
        elif self._placed:
            return
        elif at is not None and (at <= last or (scan.caught_up and not scan.follow)):
            self._placed = cursor.go(scan.timeline.index_of(at))
            if cursor.event and cursor.event.seq != at:
                self.hints.say(f"There is no step {at}; this is the nearest.")
            if scan.findings and scan.findings_between(cursor.index, cursor.index):
                self.tabs.chosen = "fix"
        elif at is None and cursor.to_first_fault():
            self._placed, self.tabs.chosen = True, "fix" if scan.findings else "message"
