"""The lanes: who was doing what, side by side in time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from tracekit.report.timeline import UNTIMED_STEP_MS
from tracekit.report.tracks import Lane
from tracekit.tui.model.cursor import Cursor
from tracekit.tui.themes import FAINT
from tracekit.tui.widgets.canvas import Canvas, Window

_GUTTER = 15
_FINEST_MS = 0.5
_TICK_CELLS = 10
_TICKS_MS = (*(n * 10**e for e in range(4) for n in (1, 2, 5)), 10_000, 30_000, 60_000, 300_000)
_SHORT_SCREEN = 34


class Timeline(Widget):
    ALLOW_SELECT = False

    @dataclass
    class Sought(Message):
        t_ms: float

    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self._cursor = cursor
        self._zoom = 1
        self._start = 0.0
        self._lanes: dict[str, Canvas] = {}
        self._drawn_for: object = None
        self._shown: object = None

    def sync(self) -> None:
        height = 1 + len(self._rows())
        if self.styles.height is None or self.styles.height.value != height:
            self.styles.height = height
        window, scan = self._window(), self._cursor.scan
        shown = window, window.cell_of(self._cursor.t_ms), len(scan.events), scan.caught_up
        if shown != self._shown:
            self._shown = shown
            self.refresh()

    def zoom(self, direction: int) -> None:
        """0 shows the whole call."""
        if direction <= 0:
            self._zoom = max(1, self._zoom // 2) if direction else 1
        elif self._window().cell_ms >= 2 * _FINEST_MS:
            self._zoom *= 2
        self._start = float("-inf")
        self.sync()

    def on_resize(self) -> None:
        self.sync()

    def on_click(self, event: events.Click) -> None:
        if event.x >= _GUTTER:
            self.post_message(self.Sought(self._window().time_of(event.x - _GUTTER + 0.5)))

    def on_mouse_scroll_up(self) -> None:
        self.zoom(1)

    def on_mouse_scroll_down(self) -> None:
        self.zoom(-1)

    def render(self) -> Content:
        window = self._window()
        cursor = window.cell_of(self._cursor.t_ms)
        scale = "" if self._cursor.scan.timeline.timed else "steps"
        ruler = self._ruler(window).finished()
        rows = [(f"zoom {self._zoom}×" if self._zoom > 1 else scale, ruler)]
        scan, lanes = self._cursor.scan, self._rows()
        if self._drawn_for != (drawn_for := (window, [*lanes], len(scan.events), scan.caught_up)):
            self._drawn_for = drawn_for
            self._lanes = {name: self._draw(lane, window) for name, lane in lanes.items()}
        rows += ((name, lane.finished(cursor)) for name, lane in self._lanes.items())
        return Content("\n").join(
            Content.assemble((f" {name}".ljust(_GUTTER)[:_GUTTER], FAINT), row)
            for name, row in rows
        )

    def _extent(self) -> tuple[float, float]:
        timeline = self._cursor.scan.timeline
        first = timeline.times[0] if timeline.times else 0.0
        return first, max(timeline.drawn_until_ms, first + 1)

    def _window(self) -> Window:
        """It stays put until the cursor leaves it."""
        (first, last), t_ms = self._extent(), self._cursor.t_ms
        cells = max(2, self.size.width - _GUTTER - 1)
        cell_ms = (last - first) / (cells - 0.5) / self._zoom
        span = cell_ms * (cells - 0.5)
        if not self._start <= t_ms <= self._start + span:
            self._start = t_ms - span / 2
        self._start = max(first, min(self._start, last - span))
        return Window(self._start, cell_ms, cells)

    def _rows(self) -> dict[str, Lane]:
        """By name. Calls that have no room for a lane of their own share the last."""
        timeline = self._cursor.scan.timeline
        calls, room = timeline.calls, 2 if self.screen.size.height < _SHORT_SCREEN else 6
        if len(calls) > 1:
            calls = [lane._replace(name=f"call {n}") for n, lane in enumerate(calls, 1)]
        if len(calls) > room:
            rest = calls[room - 1 :]
            spans, marks = [one.spans[0] for one in rest], [one.marks[0] for one in rest]
            calls = [
                *calls[: room - 1],
                rest[0]._replace(name="more calls", spans=spans, marks=marks),
            ]
        return {lane.name: lane for lane in timeline.lanes(calls)}

    def _draw(self, lane: Lane, window: Window) -> Canvas:
        is_server, past_the_end = lane.name == "server", lane.voice == "model"
        end = self._extent()[1] if past_the_end else self._cursor.scan.timeline.end_ms
        canvas = Canvas(window, end, "·", "$rule") if is_server else Canvas(window, end)
        for track in lane.spans:
            canvas.spans(track, "$success" if lane.voice == "caller" else "$primary")
        for track in lane.marks:
            canvas.marks(track)
        if is_server:
            canvas.gaps("IDLE", FAINT)
        return canvas

    def _ruler(self, window: Window) -> Canvas:
        scan = self._cursor.scan
        canvas = Canvas(window, float(window.time_of(window.cells)), "─", "$rule")
        canvas.marks(scan.timeline.marks["connection"], over="─")
        canvas.write(window.cell_of(self._cursor.t_ms), "▼", "bold $foreground")
        for t_ms, tick in _ticks(window, 1 if scan.timeline.timed else UNTIMED_STEP_MS):
            if scan.timeline.timed:
                label = _time_label(t_ms, tick)
            elif (index := round(t_ms / UNTIMED_STEP_MS)) < len(scan.events):
                label = str(scan.events[index].seq)
            else:
                break
            canvas.write(window.cell_of(t_ms), f"╷{label}", FAINT)
        return canvas


def _ticks(window: Window, finest: float) -> Iterator[tuple[float, float]]:
    least = max(finest, window.cell_ms * _TICK_CELLS)
    tick = next((ms for ms in _TICKS_MS if ms >= least), -(-least // 600_000) * 600_000)
    for number in count(int(-(-window.start // tick))):
        if window.cell_of(number * tick) >= window.cells:
            return
        yield number * tick, tick


def _time_label(t_ms: float, tick: float) -> str:
    decimals = 0 if tick >= 1000 else 1 if tick >= 100 else 2 if tick >= 10 else 3
    minutes, seconds = divmod(t_ms / 1000, 60)
    if minutes < 1:
        return f"{t_ms / 1000:.{decimals}f}s"
    return f"{minutes:.0f}:{seconds:0{decimals + 3 if decimals else 2}.{decimals}f}"
