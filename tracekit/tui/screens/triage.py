"""Findings grouped by cause. Enter goes from a group to its calls, and from a call to the step."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import duckdb
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from tracekit.compare.triage import Group, Sighting, Triage, triage
from tracekit.compare.wording import percent, trend_bars
from tracekit.errors import TracekitError
from tracekit.index import database
from tracekit.index.progress import Progress
from tracekit.report import code
from tracekit.report.events import clock
from tracekit.report.sections import trace_name
from tracekit.rules.engine.rule import Severity
from tracekit.text import counted, plain
from tracekit.tui import keys
from tracekit.tui.screens.debugger import Debugger
from tracekit.tui.themes import FAINT, KEY, SEVERITIES
from tracekit.tui.widgets.bars import Hints
from tracekit.tui.widgets.listing import Listing, fitted
from tracekit.tui.workspace import Workspace

_HINTS = (
    (9, "Enter", "open"),
    (8, "Esc", "back"),
    (5, ";", "sql"),
    (9, "?", "help"),
    (7, "q", "quit"),
)


class _Lines(Listing):
    def __init__(self, count: Callable[[], int], line: Callable[[int], Content]) -> None:
        super().__init__()
        self._count, self._line = count, line

    def count(self) -> int:
        return self._count()

    def line(self, number: int, width: int) -> Content:
        return Content.assemble(
            ("▶ " if number == self._current else "  ", KEY), self._line(number)
        )

    def nothing(self) -> str:
        return ""


class TriageScreen(Screen[None]):
    KEYS = keys.TRIAGE
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(KEYS)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._triage = Triage(0, 0, 0, [])
        self._status = "indexing…"
        self._group = 0
        self._call: int | None = None  # None while the groups are listed
        self._title, self._heading = Static(classes="headline"), Static(id="heading")
        self._lines, self._about = _Lines(lambda: len(self._items), self._line), Static(id="about")
        self._hints = Hints(*_HINTS)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._heading, self._lines, self._about, self._hints)

    def on_mount(self) -> None:
        self._redraw()
        self.run_worker(self._load())

    def on_listing_picked(self, picked: Listing.Picked) -> None:
        if picked.number == self._number:
            self.call_later(self.action_open)
        self.action_move_to(picked.number)

    def action_move(self, by: int) -> None:
        self.action_move_to(max(0, min(self._number + by, len(self._items) - 1)))

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._lines.size.height)

    def action_move_to(self, number: int) -> None:
        number %= len(self._items) or 1
        self._group, self._call = (number, None) if self._call is None else (self._group, number)
        self._redraw()

    async def action_open(self) -> None:
        if self._call is not None:
            await self._open(self._triage.groups[self._group].sightings[self._call])
        elif self._items:
            self._call = 0
            self._redraw()

    async def action_back(self) -> None:
        if self._call is None:
            await self.run_action("app.leave")
        self._call = None
        self._redraw()

    @property
    def _items(self) -> Sequence[Group] | Sequence[Sighting]:
        groups = self._triage.groups
        return groups if self._call is None else groups[self._group].sightings

    @property
    def _number(self) -> int:
        return self._group if self._call is None else self._call

    async def _load(self) -> None:
        try:
            self._triage = found = await asyncio.to_thread(self._read)
        except duckdb.Error as error:
            self._status = f"✖ {database.failure(error)}"
        except TracekitError as error:
            self._status = f"✖ {error}"
        else:
            causes = f"{counted(len(found.groups), 'cause')} in {found.affected:,} of"
            self._status = f"{causes if found.groups else 'No warning or error in'} "
            self._status += counted(found.calls, "call")
        self._redraw()

    def _read(self) -> Triage:
        """--rule chooses groups here, not calls, so that each share is of all the calls."""
        traces = self._workspace.traces
        all_rules = replace(traces, filters=replace(traces.filters, rules=()))
        with all_rules.connect(Progress()) as db:
            return triage(db, rules=traces.filters.rules)

    async def _open(self, call: Sighting) -> None:
        try:
            if not call.kept:
                raise TracekitError("`ship` counted this call and did not keep it.")
            [path] = self._workspace.traces.local([call.path])
            scan = self._workspace.scan(path)
        except TracekitError as error:
            self._hints.say(str(error))
        else:
            await self.app.push_screen(Debugger(self._workspace, scan, call.seq))

    def _line(self, number: int) -> Content:
        item = self._items[number]
        if isinstance(item, Sighting):
            return Content.assemble(
                fitted(Content(plain(trace_name(item.path, item.trace_id), 200)), 18),
                (f" {item.started_at or ''!s:16.16}", FAINT),
                f" {'' if item.duration_ms is None else clock(item.duration_ms)[:-1]:>8}  ",
                plain(item.message),
            )
        return Content.assemble(
            f"{item.rate.count:>7,} {percent(item.rate.rate):>6}  ",
            (f"{trend_bars(item.trend):<12}  ", FAINT),
            _cause(item),
        )

    def _redraw(self) -> None:
        listing_groups = self._call is None
        where = (
            Content(plain(self._status))
            if listing_groups
            else _cause(self._triage.groups[self._group])
        )
        self._title.update(Content.assemble((" Triage  ", KEY), where), layout=False)
        heading = f"{'calls':>9} {'share':>6}  {'trend':<12}  cause"
        if not listing_groups:
            heading = f"  {'trace':<18} {'started (UTC)':<16} {'length':>8}  finding"
        self._heading.update(Content.styled(heading, "bold"), layout=False)
        self._lines.show(self._number)
        self._about.update(Content("\n").join(self._details()), layout=False)
        self._hints.say()

    def _details(self) -> Iterator[Content]:
        for group in self._triage.groups[self._group : self._group + 1]:
            call = group.example if self._call is None else group.sightings[self._call]
            yield from Content(plain(call.message)).wrap(max(10, self.size.width - 2))[:2]
            if group.place:
                yield Content.styled(f"--> {code.label(group.place)}", "$secondary")
            if group.first_seen and group.last_seen:
                seen = f"Seen {group.first_seen!s:.16} to {group.last_seen!s:.16} UTC"
                yield Content.styled(seen, FAINT)


def _cause(group: Group) -> Content:
    glyph, colour = SEVERITIES[Severity(group.severity)]
    facts = (group.tool, group.close_reason, group.place and code.label(group.place))
    about = "".join(f"  {plain(fact, 200)}" for fact in facts if fact)
    return Content.assemble((f"{glyph} {group.rule}", f"bold {colour}"), about)
