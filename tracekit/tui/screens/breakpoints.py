"""Choosing breakpoints from those that the trace offers."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content

from tracekit.report.stops import Breakpoint
from tracekit.text import counted, plain
from tracekit.tui.model.cursor import Cursor
from tracekit.tui.screens.prompt import Prompt
from tracekit.tui.themes import FAINT
from tracekit.tui.widgets.listing import Listing, fitted


class _Choices(Listing):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self._set, self._places = cursor.breakpoints, cursor.scan.breakpoints()
        self._all = sorted(self._places, key=lambda one: one not in self._set)
        self.shown = self._all

    def narrow(self, text: str) -> None:
        """An exact name comes first. Case and separators do not matter: toolCall is tool_call."""
        words = _folded(text).split()
        found = (one for one in self._all if all(word in _folded(str(one)) for word in words))
        self.shown = sorted(found, key=lambda one: _folded(one.name) not in words)

    def count(self) -> int:
        return len(self.shown)

    def nothing(self) -> str:
        return "Nothing like that happens in this trace."

    def line(self, number: int, width: int) -> Content:
        one = self.shown[number]
        return Content.assemble(
            ("▶" if number == self._current else " ", "$primary"),
            ("● " if one in self._set else "○ ", "$accent"),
            (f"{one.on:<6}", FAINT),
            fitted(Content(plain(one.name, 200) + " changes" * (one.on == "field")), width - 24),
            (counted(len(self._places[one]), "stop").rjust(14), FAINT),
        )


class Breakpoints(Prompt):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "move(1)", priority=True),
        Binding("up", "move(-1)", priority=True),
        Binding("pagedown", "move(10)", priority=True),
        Binding("pageup", "move(-10)", priority=True),
    ]

    def __init__(self, cursor: Cursor, toggle: Callable[[Breakpoint], None]) -> None:
        super().__init__(
            "Breakpoints", "a rule, a state field, an event kind or a call", self._choose
        )
        self._choices, self._toggle = _Choices(cursor), toggle
        self._typed, self._number = "", 0

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title, box.border_subtitle = self.label, "Enter set or clear  Esc close"
            yield self.input
            yield self._choices

    def on_mount(self) -> None:
        self.action_move(0)

    def on_input_changed(self) -> None:
        self.action_move(0)

    async def on_listing_picked(self, picked: Listing.Picked) -> None:
        self._number = picked.number
        await self.action_submit()

    def action_move(self, by: int) -> None:
        self._catch_up()
        self._number = max(0, min(self._number + by, self._choices.count() - 1))
        self._choices.show(self._number)

    def _catch_up(self) -> None:
        if self.input.value != self._typed:
            self._typed, self._number = self.input.value, 0
            self._choices.narrow(self._typed)

    def _choose(self, _typed: str) -> None:
        self._catch_up()
        if self._choices.shown:
            self._toggle(self._choices.shown[self._number])


def _folded(text: str) -> str:
    return text.casefold().replace("_", "").replace("-", "")
