"""An event, or a run of routine events, as one line."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import groupby

import orjson

from tracekit.lifecycle.state import App, State
from tracekit.protocol import parts as p
from tracekit.protocol.describe import ARROWS, describe
from tracekit.protocol.event import Event
from tracekit.protocol.runs import is_routine
from tracekit.text import counted, duration, plain
from tracekit.trace.redaction.redactor import TOKEN

_MEDIA = (
    *(p.MicAudio, p.ModelAudio, p.Video, p.ModelVideo, p.MediaChunks),
    *(p.CallerAudio, p.CallerPlayback, p.CallerForwarded, p.CallerMark, p.CallerPlace),
)
_SOUNDS = {
    p.CallerAudio: "from the caller",
    p.MicAudio: "mic",
    p.ModelAudio: "audio",
    p.CallerPlayback: "to the caller",
}
_WORDS = {
    p.Video.kind: "video",
    p.ModelVideo.kind: "video",
    p.AppState.kind: "playback",
    p.CallerMark.kind: "marks",
    p.CallerMessage.kind: "messages",
}
_ONLY_PLAYBACK = frozenset({"playback_ms"})


def is_folded(event: Event) -> bool:
    """Whether lists fold it with its like: a routine frame, the traffic of media, a queue level."""
    if is_routine(event):
        return True
    for part in event.parts:
        if isinstance(part, p.CallerMessage):
            return part.means == "routine"
        if not isinstance(part, _MEDIA):
            return isinstance(part, p.AppState) and part.given == _ONLY_PLAYBACK
    return bool(event.parts)


def folded(events: Iterable[Event], apart: Container[int] = ()) -> Iterator[list[Event]]:
    """A list for each row: one event, or a run. The steps in `apart` are never part of a run."""
    for is_run, some in groupby(events, lambda event: is_folded(event) and event.seq not in apart):
        row = list(some)
        yield from [row] if is_run else ([event] for event in row)


def step_and_time(event: Event) -> str:
    time = "" if event.t_ms is None else f"{event.t_ms / 1000:8.2f} s"
    return f"{event.seq:>6}{time}"


def event_line(event: Event, private: bool = True) -> str:
    """Without `private` it has nothing that a `hashed` trace would hide."""
    text = _on_connection(event, describe(event, private))
    return f"{step_and_time(event)} {ARROWS[event.dir]} {text}"


def brief(event: Event, before: State | None = None) -> str:
    """For skimming: no digests and, given the state before it, what an app's report changed."""
    if before and event.parts and isinstance(report := event.parts[0], p.AppState):
        return _changes(report, before.others.get(event.conn, before.connection).app)
    text = TOKEN.sub(lambda token: f"‹{token['kind']}, {token['length']} chars›", describe(event))
    return _on_connection(event, text)


def run_line(events: Iterable[Event]) -> str:
    ms: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    for event in events:
        kinds[event.kind] += 1
        for part in event.parts:
            if isinstance(part, p.MicAudio | p.ModelAudio):
                ms[_SOUNDS[type(part)]] += round(part.audio.ms * 1000)
            elif isinstance(part, p.CallerAudio | p.CallerPlayback):
                ms[_SOUNDS[type(part)]] += round(sum(one.ms for one in part.stretches) * 1000)
    said = [f"{name} {duration(ms[name] / 1000)}" for name in _SOUNDS.values() if name in ms]
    said += dict.fromkeys(word for kind, word in _WORDS.items() if kinds[kind])
    rest = "passed to the model" if kinds[p.CallerForwarded.kind] else "empty"
    return f"{', '.join(said) or rest} ({counted(kinds.total(), 'frame')})"


def search_words(event: Event) -> str:
    """What a filter looks in."""
    return f"{brief(event)} {event.kind} {event.dir}"


def pretty(event: Event) -> str:
    """Its message, indented. Each line is yet to go through `plain`."""
    return orjson.dumps(event.body, option=orjson.OPT_INDENT_2).decode()


def moment(ms: float, length_ms: float) -> str:
    """Seconds are enough in a short trace."""
    return clock(ms) if length_ms >= 60_000 else f"{ms / 1000:.2f}"


def clock(ms: float) -> str:
    minutes, hundredths = divmod(round(max(0.0, ms) / 10), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


def _on_connection(event: Event, text: str) -> str:
    return f"[{event.conn}] {text}" if event.conn > 1 else text


def _changes(report: p.AppState, before: App) -> str:
    said = []
    if "busy" in report.given and report.busy is not None:
        was = "" if before.busy in (None, report.busy) else f"{str(before.busy).lower()} → "
        said.append(f"busy {was}{str(report.busy).lower()}")
    if report.pending is not None:
        old = before.pending or frozenset()
        changes = [f"+{one}" for one in sorted(report.pending - old)]
        changes += (f"-{one}" for one in sorted(old - report.pending))
        said.append(f"pending {' '.join(changes or sorted(old)) or 'none'}")
    if report.playback_ms is not None:
        said.append(f"playback {duration(report.playback_ms)}")
    if report.mic:
        said.append(f"mic {report.mic}")
    return plain(f"app: {', '.join(said) or 'state unknown'}", 300)
