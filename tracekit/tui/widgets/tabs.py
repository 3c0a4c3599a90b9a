"""The panel that shows the finding, the message, the calls or the measures."""

from textual import events
from textual.content import Content

from tracekit.tui.model.cursor import Cursor
from tracekit.tui.widgets import tab_contents
from tracekit.tui.widgets.listing import Listing

TABS = {
    "fix": tab_contents.finding,
    "message": tab_contents.message,
    "calls": tab_contents.calls,
    "measures": tab_contents.measures,
}


def tab_bar(chosen: str | None, width: int) -> Content:
    pad = " " * (width > 48)

    def tab(number: int, name: str) -> Content:
        style = "bold reverse $primary" if name == chosen else "$faint"
        text = f"{pad}{number} {name.title()}{pad}"
        return Content.from_markup(f"[@click=screen.tab('{name}')][{style}]{text}[/][/]")

    return Content(" ").join(tab(number, name) for number, name in enumerate(TABS, 1))


class Tabs(Listing):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self.chosen = "message"
        self._cursor = cursor
        self._lines: list[Content] = []
        self._titled = "", 0

    def count(self) -> int:
        return len(self._lines)

    def line(self, number: int, width: int) -> Content:
        return self._lines[number]

    def nothing(self) -> str:
        return ""

    def on_resize(self) -> None:
        self.sync()

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # its lines are not there to be picked

    def sync(self) -> None:
        if self._titled != (self.chosen, self.outer_size.width):
            self._titled = self.chosen, self.outer_size.width
            self.border_title = tab_bar(*self._titled)
        width = max(10, self.size.width - 1)
        lines = [
            wrapped
            for line in TABS[self.chosen](self._cursor)
            for wrapped in ([line] if line.cell_length <= width else line.wrap(width))
        ]
        if lines != self._lines:
            self._lines = lines
            self.show(-1, reveal=False)
