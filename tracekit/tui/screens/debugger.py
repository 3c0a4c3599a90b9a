"""What each of the debugger's keys does."""

import re
from collections.abc import Callable
from typing import ClassVar

from textual.binding import BindingType

from tracekit.errors import TracekitError
from tracekit.report.diagnostics import render_all
from tracekit.report.events import event_line, pretty
from tracekit.report.stops import CALLS, TURNS, Breakpoint
from tracekit.text import plain
from tracekit.trace.header import Header
from tracekit.tui import keys
from tracekit.tui.editor import edit
from tracekit.tui.model.sessions import find
from tracekit.tui.screens.breakpoints import Breakpoints
from tracekit.tui.screens.panels import Panels
from tracekit.tui.screens.prompt import Prompt
from tracekit.tui.widgets.listing import Listing
from tracekit.tui.widgets.tabs import TABS
from tracekit.tui.widgets.timeline import Timeline
from tracekit.tui.workspace import Workspace
from tracekit.why.scan import ExplainedScan

_TIME = re.compile(r"(?:([0-9]{1,6}):)?([0-9]{1,9}(?:\.[0-9]*)?) ?s?")


class Debugger(Panels):
    KEYS = keys.DEBUGGER
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(KEYS)

    def __init__(self, workspace: Workspace, scan: ExplainedScan, at: int | None = None) -> None:
        super().__init__(scan, at)
        self._workspace = workspace
        self._searched = ""

    # Moving

    def action_step(self, count: int) -> None:
        self.moved(self.cursor.step(count), _none("event", count))

    def action_step_frame(self, direction: int) -> None:
        self.moved(self.cursor.step_frame(direction), _none("event", direction))

    def action_page(self, direction: int) -> None:
        self.action_step(direction * max(1, self.event_list.size.height - 1))

    def action_step_to(self, number: int) -> None:
        self.moved(self.cursor.step_to(number), "No events.")

    def action_finding(self, direction: int) -> None:
        self.moved(self.cursor.next_finding(direction), _none("finding", direction))

    def action_turn(self, direction: int) -> None:
        self.moved(self.cursor.next_of(TURNS, direction), _none("turn", direction))

    def action_call(self, direction: int) -> None:
        self.moved(self.cursor.next_of(CALLS, direction), _none("call", direction))

    async def action_ask_step(self) -> None:
        await self.app.push_screen(
            Prompt("Go to", "a step, 17, or a time: 2.5s, 1:30", self._go_to)
        )

    def on_listing_picked(self, picked: Listing.Picked) -> None:
        """A second click opens or closes a run."""
        rows, index = self.cursor.rows, self.cursor.index
        again = rows.number_of(index) == picked.number
        self.moved((again and rows.toggle(index)) or self.cursor.step_to(picked.number))

    def on_timeline_sought(self, sought: Timeline.Sought) -> None:
        self.moved(self.cursor.seek(sought.t_ms))

    def _go_to(self, text: str) -> None:
        cursor, time = self.cursor, _TIME.fullmatch(text.lower())
        if time and text.isdigit():
            self.moved(cursor.go(self.scan.timeline.index_of(int(text))))
        elif time and self.scan.timeline.timed:
            self.moved(cursor.seek((int(time[1] or 0) * 60 + float(time[2])) * 1000))
        elif text:
            self.hints.say(
                "Expected a step such as 17" + ", or a time such as 2.5s" * self.scan.timeline.timed
            )

    # Running

    def action_play(self) -> None:
        was_playing = self.player.playing
        self.moved(True)
        if not was_playing:
            self.player.play()
        self.redraw()

    def action_speed(self, direction: int) -> None:
        self.player.change_speed(direction)
        self.hints.say("" if self.player.playing else f"Space plays at {self.player.speed}×.")
        self.redraw()

    async def action_breakpoints(self) -> None:
        await self.app.push_screen(Breakpoints(self.cursor, self._toggle_breakpoint))

    def action_run(self, direction: int) -> None:
        hit = self.cursor.run(direction)
        none = _none("breakpoint", direction) if self.cursor.breakpoints else "Set one with b."
        self.moved(hit is not None, none)
        if hit:
            self.hints.say(f"Stopped at {hit}.")

    def _toggle_breakpoint(self, chosen: Breakpoint) -> None:
        self.cursor.breakpoints ^= {chosen}
        added = f"Set on {chosen}: r runs forward to it, R backward."
        self.hints.say(added if chosen in self.cursor.breakpoints else f"Cleared {chosen}.")
        self.redraw()

    # Finding

    async def action_ask_filter(self) -> None:
        example = "lines with all these words; a|b is either, and -a leaves lines out"
        await self.app.push_screen(
            Prompt("Filter", example, self._filter, self.cursor.rows.filter.text)
        )

    async def action_ask_search(self) -> None:
        example = "text in a line, its findings or its message"
        await self.app.push_screen(Prompt("Search", example, self._search, self._searched))

    def action_match(self, direction: int) -> None:
        if self._searched:
            found = self.cursor.search(self._searched, direction)
            self.moved(found is not None, f"No event shown has {self._searched}.")
            if found:
                self.hints.say("Match {:,} of {:,}. n and N go on.".format(*found))
        else:
            self.hints.say("Search with f first.")

    def action_fold(self) -> None:
        if self.why.display:
            self.moved(True)
            return
        self.moved(self.cursor.rows.toggle(self.cursor.index), "This is not a run of frames.")

    def _filter(self, text: str) -> None:
        self.cursor.filter(text)
        self.moved(True)

    def _search(self, text: str) -> None:
        self._searched = text
        self.action_match(1)

    # Looking

    def action_why(self) -> None:
        self.show_why(not self.why.display)

    def action_tab(self, name: str) -> None:
        """On a short screen, a tab's key also brings the state back."""
        self.show_why(False)
        self.tab_open = not (self.tab_open and self.tabs.chosen == name)
        self.tabs.chosen = name
        self.tabs.scroll_to(y=0, animate=False)
        self.fit_to_screen()

    def action_next_tab(self) -> None:
        names = list(TABS)
        after = names.index(self.tabs.chosen) + 1
        if self.tall:
            self.action_tab(names[after % len(names)])
        else:
            self.action_tab(names[min(after, len(names) - 1) if self.tab_open else 0])

    def action_scroll_tab(self, direction: int) -> None:
        panel = self.why if self.why.display else self.tabs
        panel.scroll_by(direction * max(1, panel.size.height // 2))

    def action_zoom(self, direction: int) -> None:
        self.timeline.zoom(direction)

    # The rest

    def action_copy_event(self) -> None:
        if event := self.cursor.event:
            lines = (event_line(event).strip(), *pretty(event).split("\n"))
            self.app.copy_to_clipboard("\n".join(map(plain, lines)))
        self.hints.say(f"Copied step {event.seq}." if event else "No events.")

    def action_copy_finding(self) -> None:
        if finding := self.cursor.finding:
            self.app.copy_to_clipboard(render_all(self.scan.diagnosis_of(finding).findings))
        self.hints.say(f"Copied {finding.rule}." if finding else "No findings.")

    def action_edit(self) -> None:
        """The code of the finding at this step, else of the event, else of the nearest finding."""
        finding, event = self.cursor.finding, self.cursor.event
        named = [*finding.at, *self.scan.diagnosis_of(finding).cause.at] if finding else []
        own = [*event.at] if event else []
        here = finding and event and finding.seq == event.seq
        try:
            edit(self.app, named + own if here else own + named)
        except TracekitError as error:
            self.hints.say(str(error))

    async def action_parent(self) -> None:
        parent = self.scan.source.header.parent
        if parent is None:
            self.hints.say("This trace has no parent.")
        else:
            await self._open(lambda other: other.trace_id == parent, parent, f"trace {parent}")

    async def action_fallback(self) -> None:
        own = self.scan.source.header.trace_id
        await self._open(lambda other: other.parent == own, "", "fallback from this trace")

    async def action_back(self) -> None:
        if self.why_wanted:
            self.show_why(False)
        elif self.tab_open and not self.tall:
            self.action_tab(self.tabs.chosen)
        elif self.cursor.rows.filter.text:
            self._filter("")
        else:
            await self.run_action("app.leave")

    async def _open(self, wanted: Callable[[Header], bool], hint: str, what: str) -> None:
        path = find(self._workspace.files(), wanted, hint)
        if path is None:
            self.hints.say(f"Found no {what}.")
            return
        try:
            await self.app.switch_screen(Debugger(self._workspace, self._workspace.scan(path)))
        except TracekitError as error:
            self.hints.say(str(error))


def _none(what: str, direction: int) -> str:
    return f"No {'later' if direction > 0 else 'earlier'} {what}."
