"""The state at one step: the reducer's, the app's, and that of the user's own reducer."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tracekit.lifecycle.calls import Call, Stage
from tracekit.lifecycle.state import Connection, Playback, State
from tracekit.report.scan import Scan
from tracekit.report.timeline import is_working
from tracekit.rules import catalogue
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration, plain

_BUSY = {None: "", True: "busy", False: "ready"}


class Cell(NamedTuple):
    text: str = ""  # begins with ~ if it is inferred or estimated
    changed: bool = False
    wrong: bool = False
    note: str = ""  # time passing is no change


class Row(NamedTuple):
    kind: Literal["server", "open calls", "call", "playback", "mic", "connection", "status"]
    name: str
    short_name: str
    ours: Cell
    app: Cell = Cell()
    theirs: Cell = Cell()


def state_rows(scan: Scan, index: int, since: int, t_ms: float) -> Iterator[Row]:
    """After the event at `index`. What differs from the state after `since` is marked changed."""
    state, earlier = scan.state_after(index), scan.state_after(since)
    now = state.connection
    then = earlier.others.get(now.number, earlier.connection)
    theirs, theirs_then = scan.belief_after(index), scan.belief_after(since)
    timed = scan.timeline.timed
    yield Row(
        *("server", "server", "server"),
        Cell(now.server.value, now.server != then.server),
        Cell(_BUSY[now.app.busy], now.app.busy != then.app.busy, busy_is_wrong(scan, now, t_ms)),
        Cell(_BUSY[theirs.busy], theirs.busy != theirs_then.busy, theirs.wrong_busy),
    )
    labels = plain(", ".join(call.label for call in state.open_calls), 200)
    yield Row(
        *("open calls", "open calls", "open"),
        Cell(labels or "none", now.calls.open != then.calls.open),
        Cell(_listed(now.app.pending), now.app.pending != then.app.pending),
    )
    for call in _calls_in_play(state, earlier):
        was = earlier.calls[call.number] if call.number <= len(earlier.calls) else None
        issued_ms = call.issued.t_ms if timed and call.is_open else None
        note = "" if issued_ms is None else duration(t_ms - issued_ms)
        yield Row(
            *("call", plain(call.label, 200), plain(call.id or call.name, 200)),
            Cell(stage(call), was is None or stage(was) != stage(call), note=note),
            _pending(call, now.app.pending, then.app.pending, _was_dropped(scan, call, index)),
            _pending(call, theirs.pending, theirs_then.pending, call.id in theirs.missing),
        )
    yield playback_row(scan, now.playback, then.playback, t_ms)
    app_mic = Cell(now.app.mic or "", now.app.mic != then.app.mic)
    yield Row("mic", "mic", "mic", Cell(_mic(now), _mic(now) != _mic(then)), app_mic)
    changed = _connection(now) != _connection(then)
    yield Row("connection", "connection", "conn", Cell(_connection(now), changed))
    status = Cell(str(now.turn.status or "none sent"), now.turn.status != then.turn.status)
    yield Row("status", "last status", "status", status)


def stage(call: Call) -> str:
    guessed = call.stage is Stage.CONFIRMED and call.confirmation_inferred
    return f"{'~' * guessed}{call.stage}"


def queued(scan: Scan, playback: Playback, t_ms: float) -> str:
    """The audio that is yet to be played: in the caller's own player, if the trace has that."""
    if (known_ms := scan.timeline.caller.queued_ms(t_ms)) is not None:
        return duration(known_ms)
    ms = playback.queued_ms(t_ms if scan.timeline.timed else None)
    return "unknown" if ms is None else f"{'~' * playback.estimated}{duration(ms)}"


def playback_row(scan: Scan, now: Playback, then: Playback, t_ms: float) -> Row:
    length, reported = queued(scan, now, t_ms), now.reported_ms
    guessed = length.startswith("~")
    return Row(
        *("playback", "playback", "playback"),
        Cell(f"{length}, epoch {now.epoch}", now != then, note="estimated" * guessed),
        Cell("" if reported is None else duration(reported), reported != then.reported_ms),
    )


def busy_is_wrong(scan: Scan, now: Connection, t_ms: float) -> bool:
    """Only where a rule has said so: an app that lags a burst of frames is not wrong."""
    shown = scan.timeline.wrong.within(t_ms, t_ms + 1e-6) is not None
    return shown and now.app.busy is (not is_working(now))


def _was_dropped(scan: Scan, call: Call, index: int) -> bool:
    since = scan.findings_between(scan.timeline.index_of(call.issued.seq), index)
    return call.is_open and any(
        one.rule in catalogue.showing(Symptom.CALL_DROPPED) for one in since
    )


def _calls_in_play(state: State, earlier: State) -> list[Call]:
    """Those that are open or still have a stage to come, and always the latest."""
    numbers = {len(state.calls)} - {0}
    for calls in (state.connection.calls, earlier.connection.calls):
        numbers.update(calls.open, calls.unspoken, calls.speaking)
    return sorted(map(state.calls.__getitem__, sorted(numbers)), key=lambda one: not one.is_open)


def _listed(pending: frozenset[str] | None) -> str:
    return "" if pending is None else plain(", ".join(sorted(pending)), 200) or "none"


def _pending(
    call: Call, now: frozenset[str] | None, then: frozenset[str] | None, wrong: bool
) -> Cell:
    if now is None or call.id is None or not call.is_open:
        return Cell()
    held = call.id in now
    return Cell(
        "pending" if held else "absent", held != (call.id in (then or ())), wrong and not held
    )


def _mic(now: Connection) -> str:
    return ("streaming" if now.mic.streaming else "paused") + ", in activity" * now.mic.in_activity


def _connection(now: Connection) -> str:
    if not now.generation:
        return "none"
    if now.close:
        words = (f"#{now.generation} closed", now.close.code, f"by {now.close.by}")
        return " ".join(str(word) for word in words if word)
    facts = [
        f"#{now.generation} {'ready' if now.ready else 'open'}",
        now.go_away and f"goAway, ends at {duration(now.deadline_ms)}",
        "has a handle" * now.has_handle,
    ]
    return ", ".join(filter(None, facts))
