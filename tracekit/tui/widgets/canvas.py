"""One row of the timeline: a stretch of time, a cell at a time."""

import re
from itertools import groupby
from typing import NamedTuple

from textual.content import Content

from tracekit.report.tracks import Meaning, Track
from tracekit.text import plain
from tracekit.tui.themes import OWNERS

_FIGURE = re.compile(r"( by)? ~?[0-9.]+ m?s$")
_LEVELS = "▁▂▃▅▆"
_SPANS = {
    "AWAITING_SERVER": ("┄", "$secondary on $secondary 12%"),
    "IN_PROGRESS": ("━", "$primary on $primary 18%"),
    "TOOL_RUNNING": ("═", "$warning on $warning 18%"),
    **{f"wait {owner}": ("╌", f"{colour} on {colour} 22%") for owner, colour in OWNERS.items()},
    "other": ("▂", "$faint"),
    "lost": ("╳", "bold $error"),
    "stale": ("▓", "$error"),
    "late": ("▒", "$warning"),
    "cut": ("░", "$warning"),
    "call": ("─", "$warning"),
    "busy": ("━", "$accent on $accent 18%"),
    "ready": ("·", "$faint"),
    "wrong": ("╱", "bold $error on $error 22%"),
}
_MARKS = {
    "typed": ("◆", "$success"),
    "text": ("¶", "$primary"),
    "turn": ("┤", "$foreground"),
    "interrupted": ("↯", "bold $warning"),
    "go_away": ("!", "bold $warning"),
    "reconnect": ("↻", "bold $secondary"),
    "close": ("■", "$faint"),
    "answered": ("┤", "$success"),
    "failed": ("╳", "$error"),
    "log warning": ("△", "$warning"),
    "log error": ("▼", "$error"),
    "error": ("✖", "bold $error"),
    "warning": ("▲", "$warning"),
    "info": ("i", "$primary"),
}


class Window(NamedTuple):
    start: float
    cell_ms: float
    cells: int

    def cell_of(self, t_ms: float) -> int:
        return int((t_ms - self.start) // self.cell_ms)

    def time_of(self, cell: float) -> float:
        return self.start + cell * self.cell_ms


class Canvas:
    def __init__(self, window: Window, end_ms: float, blank: str = " ", style: str = "") -> None:
        self._window = window
        self._used = max(0, min(window.cells, window.cell_of(end_ms) + 1))
        self._glyphs = [blank] * self._used + [" "] * (window.cells - self._used)
        self._styles = [style] * window.cells
        self._taken = [False] * window.cells  # by a mark or a word
        self._labels: list[tuple[int, int, str, str]] = []

    def spans(self, track: Track, colour: str = "") -> None:
        cell = 0
        for meaning, run in groupby(self._sample(track)):
            length = len(list(run))
            if meaning:
                glyph, style = _SPANS.get(meaning.kind) or (_LEVELS[int(meaning.kind[-1])], colour)
                self._glyphs[cell : cell + length] = glyph * length
                self._styles[cell : cell + length] = [style] * length
                self._labels = [one for one in self._labels if not cell <= one[0] < cell + length]
                if meaning.kind == "call":
                    self._glyphs[cell] = "├"
                self._labels.append((cell, cell + length, meaning.label, style))
            cell += length

    def gaps(self, label: str, style: str) -> None:
        """Name the stretches that no span covers."""
        edges = [0, *(edge for one in sorted(self._labels) for edge in one[:2]), self._used]
        pairs = zip(edges[::2], edges[1::2], strict=True)
        self._labels += [(start, end, label, style) for start, end in pairs]

    def marks(self, track: Track, over: str = " ") -> None:
        found = [(cell, meaning) for cell, meaning in enumerate(self._sample(track)) if meaning]
        if len(found) > self._window.cells // 3:  # so many would hide the lane, and each other
            found = [
                (cell, meaning)
                for cell, meaning in found
                if meaning.kind not in ("turn", "answered")
            ]
        for cell, meaning in found:
            self.put(cell, *_MARKS[meaning.kind])
        for cell, meaning in found:
            label, style = _ascii(meaning.label), _MARKS[meaning.kind][1]
            after, before = (cell + 1, f" {label} "), (cell - len(label) - 2, f" {label} ")
            cut = ((cell + 1, f" {label[:length]}… ") for length in range(len(label) - 2, 11, -1))
            for start, text in (after, before, *cut) if label else ():
                if self.write(start, text, style, over):
                    break

    def put(self, cell: int, glyph: str, style: str) -> None:
        if 0 <= cell < len(self._glyphs):
            self._glyphs[cell], self._styles[cell], self._taken[cell] = glyph, style, True

    def write(self, cell: int, text: str, style: str, over: str | None = None) -> bool:
        """Only if all of it fits, and on nothing but `over`."""
        end = cell + len(text)
        if cell < 0 or end > len(self._glyphs) or any(self._taken[cell:end]):
            return False
        if over and set(self._glyphs[cell:end]) != {over}:
            return False
        for offset, glyph in enumerate(text):
            self.put(cell + offset, glyph, style)
        return True

    def finished(self, cursor: int = -1) -> Content:
        for start, end, label, style in self._labels:
            name = _FIGURE.sub("", label)
            forms = (label, name, label.partition(" ")[0].rstrip(",")) if label else ()
            padded = ((start + 1, f" {_ascii(words)} ") for words in forms)
            bare = [(start, _ascii(name))] * (name != label or " " not in name)
            for cell, text in (*padded, *bare):
                if cell + len(text) <= end and self.write(cell, text, style):
                    break
        self._labels = []
        cells = list(zip(self._glyphs, self._styles, strict=True))
        if 0 <= cursor < len(cells):
            glyph, style = cells[cursor]
            keep = self._taken[cursor] and glyph != " "
            cells[cursor] = (
                (glyph, f"{style.partition(' on ')[0]} on $marked")
                if keep
                else ("│", "bold $foreground")
            )
        runs = groupby(cells, key=lambda cell: cell[1])
        return Content.assemble(*(("".join(g for g, _ in run), style) for style, run in runs))

    def _sample(self, track: Track) -> list[Meaning | None]:
        time_of = self._window.time_of
        found = (track.within(time_of(cell), time_of(cell + 1)) for cell in range(self._used))
        return [None if at is None else track.meanings[at] for at in found]


def _ascii(label: str) -> str:
    """A row is a grid of single cells. Tool names are ASCII; the lists show any other in full."""
    return plain(label, 60).encode("ascii", "replace").decode()
