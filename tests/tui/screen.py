"""The debugger as a person meets it: keys in, text on the screen out."""

import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path

from textual.events import Paste

from tests.logs import SAMPLES
from tracekit.cli.paths import Batch
from tracekit.query.filters import Filters
from tracekit.query.selection import Selection
from tracekit.tui.launch import prepare
from tracekit.tui.screens.debugger import Debugger

NAIVE = SAMPLES / "traces" / "naive-invoice.jsonl"
CORRECT = SAMPLES / "traces" / "correct-invoice.jsonl"
SMALL, LARGE = (80, 24), (160, 48)


class Terminal:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self._lines = None

    @property
    def lines(self):
        if self._lines is None:
            self._lines = [strip.text for strip in self.app.screen._compositor.render_strips()]
        return self._lines

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def step(self):
        return int(re.search(r"step ([\d,]+)", self.lines[0])[1].replace(",", ""))

    @property
    def row(self):
        """The line of the list that the cursor is on."""
        line = next(line for line in self.lines[1:] if "▶" in line)
        return " ".join(line[line.index("▶") :].split("││")[0].split())

    def line(self, text):
        return next(line for line in self.lines if text in line)

    def lane(self, name):
        return next(line for line in self.lines if line.startswith(f" {name} "))

    def state(self, name):
        """A row of the state panel, with single spaces."""
        row = " ".join(self.line(f"││ {name} ").split("││")[1].strip("│").split())
        return row.replace(" unknown", "") if name == "server" else row  # an app with no `watch`

    def style_of(self, text):
        y = self.lines.index(self.line(text))
        return self.app.screen.get_style_at(self.lines[y].index(text), y)

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.settle()

    async def settle(self):
        """Until no widget has a message or a layout left to deal with."""
        self._lines, quiet = None, 0
        while quiet < 2 and self.app.is_running and self.app.return_code is None:
            await self.pilot.pause()
            screen = self.app.screen
            nodes = [self.app, *screen.walk_children(with_self=True)]
            busy = screen._layout_required or any(node.message_queue_size for node in nodes)
            quiet = 0 if busy else quiet + 1

    async def enter(self, key, text):
        """Open a prompt, replace what it holds, and answer it."""
        await self.press(key)
        await self.type(text)

    async def type(self, text):
        """Over what the input holds, then Enter. All but the last character go in as one paste."""
        await self.press("ctrl+u")
        self.app.post_message(Paste(text[:-1]))
        await self.settle()
        await self.press(text[-1], "enter")

    async def click(self, text):
        y = self.lines.index(self.line(text))
        await self.pilot.click(offset=(self.lines[y].index(text), y))
        await self.settle()

    async def until(self, wanted):
        for _ in range(1200):
            await self.settle()
            if wanted() if callable(wanted) else wanted in self.text:
                return
            await asyncio.sleep(0.05)
        raise AssertionError(f"never saw {wanted!r} in\n{self.text}")


@asynccontextmanager
async def opened(path, size=SMALL, at=None, filters=None, why=False, **options):
    """Unless `why`, the panel that a bad call opens with has been closed."""
    batch = Batch([str(path)], Selection(Path("traces"), filters or Filters()))
    app = prepare(batch.selection, batch.files, at, **options)
    async with app.run_test(size=size) as pilot:
        terminal = Terminal(pilot)
        await terminal.settle()
        if not why and isinstance(app.screen, Debugger):
            app.screen.show_why(False)
            await terminal.settle()
        yield terminal
