"""An event, or a run of them, as a line for a narrow list."""

from collections import Counter
from collections.abc import Iterable

from tracekit.lifecycle.state import App
from tracekit.protocol import parts as p
from tracekit.protocol.describe import describe
from tracekit.protocol.event import Event
from tracekit.text import counted, duration, plain
from tracekit.trace.redaction.redactor import TOKEN

_STREAMED = (p.MicAudio, p.ModelAudio, p.Video, p.MediaChunks)
_ONLY_PLAYBACK = frozenset({"playback_ms"})


def is_stream(event: Event) -> bool:
    """Whether it is one of the many: audio, an empty frame, or the app's playback level."""
    for part in event.parts:
        if not isinstance(part, _STREAMED):
            return isinstance(part, p.AppState) and part.given == _ONLY_PLAYBACK
    return event.kind != "other"


def line(event: Event) -> str:
    """A digest helps nobody who is skimming. The Message tab has it."""
    text = TOKEN.sub(lambda token: f"‹{token['kind']}, {token['length']} chars›", describe(event))
    return f"[{event.conn}] {text}" if event.conn > 1 else text


def report_line(report: p.AppState, before: App) -> str:
    """What the app's report changed."""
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


def run_line(events: Iterable[Event]) -> str:
    ms: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    for event in events:
        kinds[event.kind] += 1
        for part in event.parts:
            if isinstance(part, p.MicAudio | p.ModelAudio):
                ms["mic" if event.dir == "client" else "audio"] += round(part.audio.ms * 1000)
    said = [f"{name} {duration(ms[name] / 1000)}" for name in ("audio", "mic") if name in ms]
    said += (word for kind, word in (("video", "video"), ("state", "playback")) if kinds[kind])
    return f"{', '.join(said) or 'empty'} ({counted(kinds.total(), 'frame')})"


def moment(ms: float, length_ms: float) -> str:
    """Seconds are enough in a short trace."""
    return clock(ms) if length_ms >= 60_000 else f"{ms / 1000:.2f}"


def clock(ms: float) -> str:
    minutes, hundredths = divmod(round(max(0.0, ms) / 10), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"
