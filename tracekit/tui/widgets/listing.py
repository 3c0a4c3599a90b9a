"""A list of any length that only ever builds the lines that are on the screen."""

from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView

_MARGIN = 3


def fitted(text: Content, width: int) -> Content:
    return text.truncate(max(0, width), ellipsis=True, pad=True) if width > 0 else Content()


class Listing(ScrollView, can_focus=False, inherit_bindings=False):
    ALLOW_SELECT = False

    @dataclass
    class Picked(Message):
        number: int

    _current = -1

    def count(self) -> int:
        raise NotImplementedError

    def line(self, number: int, width: int) -> Content:
        raise NotImplementedError

    def nothing(self) -> str:
        raise NotImplementedError

    def show(self, current: int, reveal: bool = True) -> None:
        self._current = current
        # A new size has the whole screen laid out again, so lists that fit all have the same.
        self.virtual_size = Size(0, max(self.count(), self.size.height))
        if reveal:
            self._reveal()
        self.refresh()

    def scroll_by(self, lines: int) -> None:
        self._scroll_now(self.scroll_offset.y + lines)

    def render(self) -> Content:
        if not self.count():
            return Content.styled(f" {self.nothing()}", "$faint")
        top, width = self.scroll_offset.y, self.scrollable_content_region.width
        lines = []
        for number in range(top, min(self.count(), top + self.size.height)):
            line = fitted(self.line(number, width), width)
            lines.append(line.stylize("bold on $marked") if number == self._current else line)
        return Content("\n").join(lines)

    def on_resize(self) -> None:
        self.show(self._current, reveal=self._current >= 0)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and self.scroll_offset.y + offset.y < self.count():
            self.post_message(self.Picked(self.scroll_offset.y + offset.y))

    def _reveal(self) -> None:
        """A step scrolls as little as it can. A jump lands in the middle."""
        top, height = self.scroll_offset.y, self.size.height
        margin = min(_MARGIN, (height - 1) // 2)
        wanted = min(max(top, self._current + margin + 1 - height), self._current - margin)
        if abs(wanted - top) > margin:
            wanted = self._current - height // 2
        if height:
            self._scroll_now(wanted)

    def _scroll_now(self, top: int) -> None:
        """Textual's own scrolling waits for a redraw, and so loses keys that are typed fast."""
        self.scroll_target_y = self.scroll_y = max(0, min(top, self.count() - self.size.height))
