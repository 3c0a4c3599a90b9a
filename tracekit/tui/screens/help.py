"""The keys of the screen beneath, and what the signs mean."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from tracekit.tui.themes import KEY

_SIGNS = {
    "→ ←": "Sent by the client, the server",
    "•": "Reported by your app",
    "☎ ▶": "On the caller's line; by a test",
    "✖ ▲ i": "Error, warning, note",
    "» «": "Changed by this step",
    "~": "Inferred or estimated",
    "▸": "A run of frames",
    "▂▅": "Audio, by level",
    "◆ ┤": "Typed turn, turnComplete",
    "↯ ↻ ■": "Interrupted, reconnect, close",
    "░ ╳╳": "Speech that was cut off, lost",
    "▓ ▒": "Speech that was stale, late",
    "╌╌": "A wait, in its owner's colour",
    "△ ▼": "Your app logged a warning, an error",
    "╱╱": "The app believes wrongly",
}


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,question_mark", "app.pop_screen", priority=True)
    ]

    def __init__(self, keys: dict[str, list[Binding]]) -> None:
        super().__init__()
        self._groups = {
            title: {str(key.key_display): key.description for key in group}
            for title, group in keys.items()
        }
        self._groups["Other"] = self._groups.get("Other", {}) | {"^p": "Command palette"}
        self._groups["Signs"] = _SIGNS

    def compose(self) -> ComposeResult:
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = "Help", "↑↓ scroll  Esc close"
            with Container():
                for title, entries in self._groups.items():
                    lines = (Content.assemble((f"{k:<6}", KEY), job) for k, job in entries.items())
                    yield Static(Content("\n").join([Content.styled(title, "bold"), *lines]))
