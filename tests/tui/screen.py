"""The debugger as a person meets it: keys in, text on the screen out."""

import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path

from tests.logs import SAMPLES
from tracekit.cli.paths import Batch
from tracekit.query.filters import Filters
from tracekit.query.selection import Selection
from tracekit.tui.launch import prepare

NAIVE = SAMPLES / "traces" / "naive-invoice.jsonl"
CORRECT = SAMPLES / "traces" / "correct-invoice.jsonl"
SMALL, LARGE = (80, 24), (160, 48)


class Terminal:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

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
        await self.pilot.pause()

    async def enter(self, key, text):
        """Open a prompt, replace what it holds, and answer it."""
        await self.press(key)
        await self.press("ctrl+u", *text, "enter")

    async def click(self, text):
        y = self.lines.index(self.line(text))
        await self.pilot.click(offset=(self.lines[y].index(text), y))
        await self.pilot.pause()

    async def until(self, wanted):
        for _ in range(1200):
            if wanted() if callable(wanted) else wanted in self.text:
                return
            await asyncio.sleep(0.05)
        raise AssertionError(f"never saw {wanted!r} in\n{self.text}")


@asynccontextmanager
async def opened(path, size=SMALL, at=None, filters=None, **options):
    batch = Batch([str(path)], Selection(Path("traces"), filters or Filters()))
    app = prepare(batch.selection, batch.files, at, **options)
    async with app.run_test(size=size) as pilot:
        await pilot.pause()
        yield Terminal(pilot)
