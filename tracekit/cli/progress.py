"""Progress on stderr: a bar on a terminal, and in a log a line now and then."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracekit.cli import complain
from tracekit.cli.output import say
from tracekit.index.progress import Progress
from tracekit.text import counted

if TYPE_CHECKING:
    from click._termui_impl import ProgressBar

_LOG_EVERY_S = 2


class Shown(Progress, ExitStack):
    """Use it in a `with`, so that an error does not leave a bar half drawn."""

    def __init__(self) -> None:
        super().__init__()
        self.read = 0
        self.bad: list[dict[str, str]] = []
        self._notes: set[str] = set()
        self._bar: ProgressBar[int] | None = None
        self._logged = time.monotonic()

    def waiting(self) -> None:
        say("Waiting for another tracekit that is indexing this folder")

    def downloaded(self, done: int, total: int) -> None:
        self.advance("Downloading", done, total)

    def fetched(self, done: int, total: int) -> None:
        self.advance("Reading rows", done, total, "file")

    def merged(self, done: int, total: int) -> None:
        self.advance("Merging", done, total, "day")

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            say(f"tracekit: {text}")

    def indexed(self, done: int, total: int) -> None:
        self.read = done
        self.advance("Indexing", done, total)

    def skipped(self, path: Path | str, why: str) -> None:
        if (bad := {"path": str(path), "reason": why}) not in self.bad[-1000:]:
            complain(f"skipped {path}: {why}")
            self.bad.append(bad)

    def advance(self, label: str, done: int, total: int, noun: str = "trace") -> None:
        if sys.stderr.isatty():
            self._bar = self._bar or self.enter_context(
                click.progressbar(length=total, label=label, show_pos=True, file=sys.stderr)
            )
            self._bar.update(done - self._bar.pos)
        elif time.monotonic() - self._logged > _LOG_EVERY_S:
            say(f"{label}: {done:,} of {counted(total, noun)}")
            self._logged = time.monotonic()
        if done == total:
            self._bar = None
            self.close()
