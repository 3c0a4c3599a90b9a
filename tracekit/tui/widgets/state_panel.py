"""The state at the cursor: ours, the app's, and that of the user's own reducer."""

from collections.abc import Iterator
from typing import NamedTuple

from textual.content import Content
from textual.widget import Widget

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection, Playback, Server, State
from tracekit.rules.reset import ResetOnTurnComplete
from tracekit.text import duration, plain
from tracekit.tui.model.cursor import Cursor
from tracekit.tui.themes import CHANGED, FAINT, GUESSED, WRONG
from tracekit.tui.widgets.listing import fitted

_ROOMY = 60
_WIDEST = 34
_BUSY = {None: "", True: "busy", False: "ready"}


class Cell(NamedTuple):
    text: str = ""
    changed: bool = False
    wrong: bool = False
    note: str = ""  # time passing is no change

    def drawn(self) -> Content:
        sign = "✖ " if self.wrong else "» " if self.changed and self.text else "  "
        style = WRONG if self.wrong else CHANGED if self.changed else ""
        if self.text.startswith("~"):
            style = f"{style} italic" if style else GUESSED
        note = f" {self.note}" if self.text and self.note else self.note
        changed_too = (" «" * (self.wrong and self.changed), CHANGED)
        return Content.assemble((sign + plain(self.text, 200), style), changed_too, (note, FAINT))


class _Row(NamedTuple):
    name: str
    ours: Cell
    app: Cell = Cell()
    theirs: Cell = Cell()


class StatePanel(Widget):
    def __init__(self, cursor: Cursor) -> None:
        super().__init__()
        self._cursor = cursor

    def render(self) -> Content:
        scan, width = self._cursor.scan, self.size.width
        headings = {0: "reducer", 1: "your app"} | ({2: "--reducer"} if scan.reducer else {})
        if scan.reducer and width < _ROOMY and not scan.lanes.spans["app"]:
            del headings[1]
        label = min(24, width // 3) if width >= _ROOMY else 9
        side = max(11 if scan.reducer else 10, width // 6)
        widths = [min(_WIDEST, width - label - side * (len(headings) - 1)), side, side]
        head = (fitted(Content(f"  {name}"), widths[at]) for at, name in headings.items())
        lines = [Content.assemble(" " * label, *head).stylize(FAINT)]
        for name, *cells in self._rows(width >= _ROOMY):
            drawn = (fitted(cells[at].drawn(), widths[at]) for at in headings)
            lines.append(Content.assemble(fitted(Content.styled(name, FAINT), label), *drawn))
        return Content("\n").join(lines)

    def _rows(self, roomy: bool) -> Iterator[_Row]:
        cursor, scan, before = self._cursor, self._cursor.scan, self._cursor.index_before
        state, earlier = cursor.state, scan.state_after(before)
        now = state.connection
        then = earlier.others.get(now.number, earlier.connection)
        theirs, theirs_then = scan.belief_after(cursor.index), scan.belief_after(before)
        app = Cell(_BUSY[now.app.busy], now.app.busy != then.app.busy, self._busy_is_wrong(now))
        yield _Row(
            "server",
            Cell(now.server, now.server != then.server),
            app if scan.lanes.spans["app"] else Cell(note="unknown"),
            Cell(_BUSY[theirs.busy], theirs.busy != theirs_then.busy, theirs.wrong_busy),
        )
        for call in _calls_in_play(state, earlier)[: max(1, self.size.height - 5)]:
            was = earlier.calls[call.number] if call.number <= len(earlier.calls) else None
            out = scan.timed and call.is_open and call.issued.t_ms is not None
            note = duration(cursor.t_ms - (call.issued.t_ms or 0)) if out and roomy else ""
            yield _Row(
                plain(call.label if roomy else call.id or call.name, 200),
                Cell(stage(call), was is None or stage(was) != stage(call), note=note),
                _held(call, now.app.pending, then.app.pending, self._was_dropped(call)),
                _held(call, theirs.pending, theirs_then.pending, call.id in theirs.missing),
            )
        yield _playback(now.playback, then.playback, cursor.t_ms if scan.timed else None, roomy)
        app_mic = Cell(now.app.mic or "", now.app.mic != then.app.mic)
        yield _Row("mic", Cell(_mic(now), _mic(now) != _mic(then)), app_mic)
        yield _Row("connection" if roomy else "conn", Cell(_link(now), _link(now) != _link(then)))
        status = Cell(now.turn.status or "none sent", now.turn.status != then.turn.status)
        yield _Row("last status" if roomy else "status", status)

    def _busy_is_wrong(self, now: Connection) -> bool:
        """Only where a rule has said so: an app that lags a burst of frames is not wrong."""
        cursor, scan = self._cursor, self._cursor.scan
        working = now.server is not Server.IDLE or bool(now.calls.open)
        convicted = scan.lanes.spans["app wrong"].within(cursor.t_ms, cursor.t_ms + 1e-6)
        return now.app.busy is (not working) and convicted is not None

    def _was_dropped(self, call: Call) -> bool:
        scan = self._cursor.scan
        since = scan.findings_between(scan.index_of(call.issued.seq), self._cursor.index)
        return call.is_open and any(one.rule == ResetOnTurnComplete.name for one in since)


def stage(call: Call) -> str:
    guessed = call.stage == "CONFIRMED" and call.confirmation_inferred
    return f"{'~' * guessed}{call.stage}"


def _calls_in_play(state: State, earlier: State) -> list[Call]:
    """Those that are open or still have a stage to come, and always the latest."""
    numbers = {len(state.calls)} - {0}
    for calls in (state.connection.calls, earlier.connection.calls):
        numbers.update(calls.open, calls.unspoken, calls.speaking)
    return sorted(map(state.calls.__getitem__, sorted(numbers)), key=lambda one: not one.is_open)


def _held(call: Call, now: frozenset[str] | None, then: frozenset[str] | None, wrong: bool) -> Cell:
    if now is None or call.id is None or not call.is_open:
        return Cell()
    held = call.id in now
    return Cell(
        "pending" if held else "absent", held != (call.id in (then or ())), wrong and not held
    )


def _playback(now: Playback, then: Playback, t_ms: float | None, roomy: bool) -> _Row:
    queued, reported = now.queued_ms(t_ms), now.reported_ms
    guessed = now.estimated and queued is not None
    length = "unknown" if queued is None else f"{'~' * guessed}{duration(queued)}"
    return _Row(
        "playback",
        Cell(f"{length}, epoch {now.epoch}", now != then, note="estimated" * (guessed and roomy)),
        Cell("" if reported is None else duration(reported), reported != then.reported_ms),
    )


def _mic(now: Connection) -> str:
    return ("streaming" if now.mic.streaming else "paused") + ", in activity" * now.mic.in_activity


def _link(now: Connection) -> str:
    if not now.generation:
        return "none"
    if now.close:
        return f"#{now.generation} closed {now.close.code or ''} by {now.close.by}".replace(
            "  ", " "
        )
    facts = [
        f"#{now.generation} {'ready' if now.ready else 'open'}",
        now.go_away and f"goAway, ends at {duration(now.deadline_ms)}",
        "has a handle" * now.has_handle,
    ]
    return ", ".join(filter(None, facts))
