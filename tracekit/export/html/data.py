"""What the script draws. script/types.d.ts describes the same values."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, pairwise

import orjson

from tracekit.lifecycle.calls import Call
from tracekit.protocol.describe import ARROWS
from tracekit.protocol.event import Event
from tracekit.protocol.shape import Json
from tracekit.report import code
from tracekit.report.events import brief, folded, is_folded, pretty, run_line
from tracekit.report.scan import Scan
from tracekit.report.state import Row, busy_is_wrong, playback_row, queued, state_rows
from tracekit.report.stops import CALLS, TURNS, Breakpoint
from tracekit.report.tracks import LEVELS, Lane, Track
from tracekit.text import plain

_FINEST_BIN_MS = 20
_MOST_BINS = 200_000
_MOST_TOOLS = 8  # with a lane each; more than that share lanes
_LONGEST_MESSAGE = 20_000
_DIGITS = {meaning: ord("1") + level for level, meaning in enumerate(LEVELS)}


def lanes_of(scan: Scan) -> list[Lane]:
    timeline, by_tool = scan.timeline, dict[str, list[Call]]()
    for call in scan.analysis.state.calls:
        by_tool.setdefault(plain(call.name, 200), []).append(call)
    calls = timeline.calls
    if len(by_tool) <= _MOST_TOOLS:
        calls = [lane for name in by_tool for lane in timeline.call_lanes(name, by_tool[name])]
    lanes = timeline.lanes(calls)
    if connection := timeline.marks["connection"]:
        lanes.insert(
            0, Lane("connection", "Closes, hang-ups, reconnections and goAway", (), [connection])
        )
    return lanes


def timeline_data(scan: Scan, lanes: Iterable[Lane]) -> Json:
    """All that the first screen needs. It is apart from the steps, which take longer to unpack."""
    timeline = scan.timeline
    length_ms = timeline.drawn_until_ms - timeline.start_ms
    bin_ms = max(_FINEST_BIN_MS, math.ceil(length_ms / _MOST_BINS))
    return {
        "timed": timeline.timed,
        "start": timeline.start_ms,
        "end": timeline.end_ms,
        "drawnEnd": timeline.drawn_until_ms,
        "binMs": bin_ms,
        "lanes": [_lane(scan, lane, bin_ms) for lane in lanes],
    }


def _lane(scan: Scan, lane: Lane, bin_ms: int) -> Json:
    def items(tracks: Iterable[Track]) -> list[tuple[object, ...]]:
        return [
            (round(start, 1), round(end, 1), kind, plain(label, 200), seq)
            for track in tracks
            for (start, end), (kind, label, seq) in track.spans(scan.timeline.end_ms)
        ]

    levels, spans = (lane.spans[0], lane.spans[1:]) if lane.voice else (None, lane.spans)
    return {
        "name": lane.name,
        "voice": lane.voice,
        "levels": _levels(scan, levels, bin_ms) if levels else "",
        "spans": items(spans),
        "marks": items(lane.marks),
    }


def _levels(scan: Scan, track: Track, bin_ms: int) -> str:
    """A digit for each `bin_ms`: 0 for no audio, then 1 for silence up to 5."""
    zero, end_ms = scan.timeline.start_ms, scan.timeline.drawn_until_ms
    digits = bytearray(b"0" * (int((end_ms - zero) // bin_ms) + 1))
    for (start, end), meaning in track.spans(end_ms):
        first, last = int((start - zero) // bin_ms), math.ceil((end - zero) / bin_ms)
        for at in range(max(0, first), min(len(digits), max(last, first + 1))):
            digits[at] = max(digits[at], _DIGITS[meaning])
    return digits.decode()


def steps_data(scan: Scan) -> Json:
    """Columns with a value for each event. Most values repeat, so they point into tables."""
    events, rows, states = _Table(), _Table(), _Table()
    kinds = scan.stops.kinds

    def indexes(wanted: Iterable[Breakpoint]) -> Sequence[int]:
        return _deltas(sorted({index for one in wanted for index in kinds.get(one.name, ())}))

    return {
        "seqs": _deltas(event.seq for event in scan.events),
        "tenths": _deltas(round(t_ms * 10) for t_ms in scan.timeline.times),
        "event": [*_events(scan, events)],
        "state": [*_states(scan, rows, states)],
        "events": [*events],
        "states": [*states],
        "rows": [*rows],
        "runs": [*_runs(scan)],
        "findings": [
            (scan.timeline.index_of(one.seq), one.severity.value, one.rule) for one in scan.findings
        ],
        "turns": indexes(TURNS),
        "calls": indexes(CALLS),
        "breakpoints": [
            (plain(str(one), 200), _deltas(at)) for one, at in scan.breakpoints().items()
        ],
    }


class _Table(dict[Hashable, int]):
    def number(self, value: Hashable) -> int:
        return self.setdefault(value, len(self))


def _events(scan: Scan, table: _Table) -> Iterator[int]:
    """Most frames are the same few, so each of those is worded once."""
    known: dict[tuple[bytes, int, str], int] = {}
    for index, event in enumerate(scan.events):
        key = orjson.dumps(event.body), event.conn, event.dir
        number = known.get(key) if event.is_frame and not event.at else None
        if number is None:
            text = brief(event, scan.state_after(index - 1) if event.dir == "app" else None)
            place = code.label(event.at[0]) if event.at else ""
            about = event.dir, ARROWS[event.dir], text, event.kind, _message(event), place
            number = table.number(about)
            if event.is_frame and is_folded(event) and not event.at:
                known[key] = number
        yield number


def _message(event: Event) -> str:
    text = pretty(event)
    shown = "\n".join(map(plain, text[:_LONGEST_MESSAGE].split("\n")))
    rest = len(text) - _LONGEST_MESSAGE
    return f"{shown}\n… {rest:,} more characters" if rest > 0 else shown


def _states(scan: Scan, rows: _Table, states: _Table) -> Iterator[int]:
    """Most frames change no state, and then only the playback queue has to be worded again."""
    flagged = {finding.seq for finding in scan.findings}
    shown: dict[object, int] = {}
    before, unchanged, was_wrong, was_queued = scan.state_after(-1), 0, False, ""
    for index, t_ms in enumerate(scan.timeline.times):
        state = scan.state_after(index)
        playback, wrong = state.connection.playback, busy_is_wrong(scan, state.connection, t_ms)
        length = queued(scan, playback, t_ms)
        unchanged = unchanged + 1 if state is before else 0
        # The first unchanged step still differs from the last: its marks of change are gone.
        if unchanged < 2 or not shown or wrong != was_wrong or scan.events[index].seq in flagged:
            every = enumerate(state_rows(scan, index, index - 1, t_ms))
            shown = {
                n if row.kind == "call" else row.kind: rows.number(_row(row)) for n, row in every
            }
        elif length != was_queued:
            shown["playback"] = rows.number(_row(playback_row(scan, playback, playback, t_ms)))
        before, was_wrong, was_queued = state, wrong, length
        yield states.number(tuple(shown.values()))


def _row(row: Row) -> Hashable:
    return row.name, row.ours[:3], row.app[:3]


def _runs(scan: Scan) -> Iterator[tuple[int, int, str, str]]:
    """Each one's first index, length and line, and the further words that a filter looks in."""
    index = 0
    for row in folded(scan.events, {finding.seq for finding in scan.findings}):
        if len(row) > 1:
            words = {f"{event.kind} {event.dir}" for event in row}
            yield index, len(row), run_line(row), " ".join(sorted(words))
        index += len(row)


def _deltas(values: Iterable[int]) -> Sequence[int]:
    return [after - before for before, after in pairwise(chain([0], values))]
