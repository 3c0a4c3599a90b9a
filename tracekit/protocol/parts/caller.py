"""What passes between the app and its caller."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tracekit.protocol.parts.base import Part, part


class _Timed(Protocol):
    @property
    def t_ms(self) -> float | None: ...


class Stretch(NamedTuple):
    """Neighbouring frames of audio that have one level."""

    after_ms: float  # since the event's first stretch
    ms: float
    db: int


class Span(NamedTuple):
    """Audio that left the app, and where in the audio that entered it this was found."""

    at_ms: float  # where it starts among the event's audio
    ms: float
    conn: int  # the connection whose speech it is; 0 for the caller's
    from_ms: float  # counted in all of that connection's, or the caller's, audio
    to_ms: float
    quiet_before_ms: float = 0  # what lies on either side of it there, that nobody would miss
    quiet_after_ms: float = 0
    garbled: bool = False  # it is in another encoding than the one that it will be played as
    foreign: bool = False  # it was found in another call, to which the positions belong

    @property
    def speed(self) -> float:
        return (self.to_ms - self.from_ms) / self.ms


@dataclass(frozen=True, slots=True)
class CallerPart(Part):
    ago_ms: float = field(default=0, kw_only=True)

    def when(self, event: _Timed) -> float:
        """When it happened. Frames are reported in batches, so that is before its event."""
        return (event.t_ms or 0) - self.ago_ms


@part
class CallerOpen(CallerPart):
    kind = "caller_open"
    dialect: str | None
    simulated: bool  # the caller is tracekit's
    encoding: str | None = None  # with the rate, what a phone network said that it sends
    rate: int | None = None


@part
class CallerAudio(CallerPart):
    """From the caller's microphone."""

    kind = "caller_audio"
    from_ms: float  # how much came before it
    stretches: tuple[Stretch, ...]


@part
class CallerPlayback(CallerPart):
    """Audio for the caller's player."""

    kind = "caller_playback"
    stretches: tuple[Stretch, ...]
    spans: tuple[Span, ...]


@part
class CallerForwarded(CallerPart):
    """Sound that the app sent to the model."""

    kind = "caller_forwarded"
    spans: tuple[Span, ...]
    unknown_ms: float  # the sound that is in no span


@part
class CallerCrossed(CallerPart):
    """Audio of this call was found in another."""

    kind = "caller_crossed"
    voice: str | None  # model or caller
    ms: float


@part
class CallerFlush(CallerPart):
    kind = "caller_flush"


@part
class CallerMark(CallerPart):
    kind = "caller_mark"
    returned: bool  # by the caller, and not set by the app
    count: int


@part
class CallerMessage(CallerPart):
    """Frames that are none of the above."""

    kind = "caller_message"
    by: str | None  # app or caller
    means: str | None  # routine, such as a transcript; stop, which may be a flush; or other
    count: int


@part
class CallerMalformed(CallerPart):
    kind = "caller_malformed"
    fault: str | None  # a member of `protocol.caller.wire.Fault`
    meant: str | None  # audio, flush or mark, if that is clear
    count: int


@part
class CallerStalled(CallerPart):
    """The simulated caller stops reading for a time."""

    kind = "caller_stalled"
    ms: float


@part
class CallerClose(CallerPart):
    kind = "caller_close"
    by: str | None  # caller, app, network, or test if tracekit stopped watching
    code: int | None


@part
class CallerPlace(Part):
    """The app's signal that its event's place in code deals with the caller."""

    kind = "caller_place"
    what: str | None  # it sends audio, a flush or other frames; or it does the read, or a hang_up
