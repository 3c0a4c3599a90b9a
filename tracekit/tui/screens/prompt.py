"""One line of input at the foot of the screen."""

import asyncio
from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Input, Label


class Prompt(ModalScreen[None]):
    # With priority, so that what is typed straight after goes to the screen beneath.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "app.pop_screen", priority=True),
        Binding("enter", "submit", priority=True),
    ]

    def __init__(
        self, label: str, example: str, then: Callable[[str], None], value: str = ""
    ) -> None:
        super().__init__()
        self.label, self._then = label, then
        self.input = Input(value, placeholder=example, compact=True, max_length=500)

    def compose(self) -> ComposeResult:
        yield Horizontal(Label(self.label), self.input)

    def on_mount(self) -> None:
        self.set_focus(self.input)

    async def action_submit(self) -> None:
        typed = asyncio.Event()  # the keys before this one may still be in the input's queue
        self.input.call_later(typed.set)
        await typed.wait()
        self.app.pop_screen()
        self._then(self.input.value.strip())
