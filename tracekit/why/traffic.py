"""The kinds of frame in a call, and what its microphone was like."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import sub

from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol.audio import MODEL_RATE
from tracekit.protocol.event import Event

_PAUSE_MS = 1000  # with no frame from the microphone
_FLOOR_SHARE = 0.05  # of the frames, which are at the floor or below

_KINDS: dict[type[p.Part], str] = {
    p.ActivityStart: "activityStart",
    p.ActivityEnd: "activityEnd",
    p.AudioStreamEnd: "audioStreamEnd",
    p.RealtimeText: "text in realtimeInput",
    p.Video: "video",
    p.MediaChunks: "mediaChunks",
    p.ContextUpdate: "contextUpdate",
    p.UnknownKey: "a frame with an unknown key",
    p.InputTranscript: "input transcripts",
    p.OutputTranscript: "output transcripts",
    p.ModelVideo: "video",
    p.Interrupted: "interrupted",
    p.Cancellation: "toolCallCancellation",
    p.GenerationComplete: "generationComplete",
    p.WaitingForInput: "waitingForInput",
    p.GoAway: "goAway",
    p.NewHandle: "resumption handles",
    p.ServerError: "an error frame",
}
_TEXT = (p.ClientContent, p.RealtimeText)


def kinds_of(part: p.Part, was: Connection) -> Iterator[str]:
    """What sort of frame it is and, where the moment matters, when it was sent."""
    if kind := _kind(part, was):
        yield kind
    if (
        isinstance(part, (*_TEXT, p.MicAudio))
        and was.setup
        and was.generation == 1
        and not was.ready
    ):
        yield "input before setupComplete"
    if isinstance(part, (*_TEXT, p.ToolResponse, p.ActivityEnd, p.AudioStreamEnd)):
        what = "text" if isinstance(part, _TEXT) else _KINDS.get(type(part), "a toolResponse")
        if was.turn.first_audio and not was.turn.interrupted:
            yield f"{what} while the model is speaking"
        elif isinstance(part, _TEXT) and was.calls.open:
            yield "text while a call is open"
        elif isinstance(part, _TEXT) and was.calls.unspoken:
            yield "text straight after a toolResponse"
        elif isinstance(part, _TEXT) and was.turn.asked:
            yield "text before the last turn is answered"


def _kind(part: p.Part, was: Connection) -> str | None:
    match part:
        case p.Setup(handle=handle) if handle:
            return "a setup with a handle"
        case p.ClientContent(has_model_turn=True):
            return "history in clientContent"
        case p.ClientContent():
            content = "audio" if part.audio else "text" if part.text else "a turn with no text"
            return f"{content} in clientContent" + " without turnComplete" * (not part.complete)
        case p.MicAudio(audio):
            return f"audio at {audio.rate} Hz" if audio.rate else "audio that is not labelled PCM"
        case p.ModelAudio(audio):
            return "audio" if audio.rate == MODEL_RATE else f"audio at {audio.rate} Hz"
        case p.ModelText():
            return "thoughts" if part.thought else "text"
        case p.ToolCall():
            return f"a call of {part.name}"
        case p.ToolResponse():
            result = "an interim result" if part.interim else "a result" if part.ok else "an error"
            scheduling = "SILENT" if part.silent else part.scheduling
            how = f" with scheduling {scheduling}" if scheduling else ""
            return f"{result} for {part.name or 'a tool with no name'}{how}"
        case p.TurnEnd(reason=reason) if reason:
            return f"turnCompleteReason {reason}"
    return _KINDS.get(type(part))


class Microphone:
    """The audio that the app sent to the model."""

    def __init__(self) -> None:
        self.ms = 0.0
        self.frames = 0
        self.last_ms: float | None = None
        self.pauses: list[tuple[float, float]] = []  # from one frame to the next
        self._levels: Counter[int] = Counter()

    def add(self, times: Sequence[float], levels: Sequence[int], frames: int, ms: float) -> None:
        self.frames, self.ms = self.frames + frames, self.ms + ms
        self._levels.update(levels)
        times = times if self.last_ms is None else [self.last_ms, *times]
        if max(map(sub, times[1:], times), default=0) > _PAUSE_MS:
            self.pauses += (pair for pair in pairwise(times) if pair[1] - pair[0] > _PAUSE_MS)
        self.last_ms = times[-1] if times else None

    def add_frame(self, event: Event, part: p.MicAudio) -> None:
        times = [] if event.t_ms is None else [event.t_ms]
        self.add(times, [] if part.audio.db is None else [part.audio.db], 1, part.audio.ms)

    @property
    def peak(self) -> int | None:
        return max(self._levels, default=None)

    @property
    def floor(self) -> int | None:
        """The level of its quietest stretches."""
        enough = self._levels.total() * _FLOOR_SHARE
        for level in sorted(self._levels):
            if (enough := enough - self._levels[level]) < 0:
                return level
        return None

    def stops_at(self, t_ms: float, within_ms: float) -> bool:
        """Whether the frames stop for a while soon after that time."""
        stops = (*(start for start, _ in self.pauses), self.last_ms)
        return any(one is not None and abs(one - t_ms) <= within_ms for one in stops)
