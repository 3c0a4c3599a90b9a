"""The caller's speech, on its way to the model."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SPEECH_DB
from tracekit.protocol.event import Event
from tracekit.rules.caller.base import CallerRule
from tracekit.rules.caller.distorted import off_speed
from tracekit.rules.caller.intervals import Intervals
from tracekit.rules.engine.rule import Finding, Severity, StepView, on
from tracekit.text import duration

_NOT_FOLLOWED = (
    "the caller's speech was not found in what the app sends to the model: tracekit follows it "
    "through resampling, gain and gates that go by level"
)
_STEP_MS = 100
_KEPT = 16


@dataclass(slots=True)
class _Utterance:
    first: Event
    steps: list[tuple[float, float, float]] = field(default_factory=list)  # time, position, length

    @property
    def began_ms(self) -> float:
        return self.steps[0][0]

    @property
    def ended_ms(self) -> float:
        return self.steps[-1][0] + self.steps[-1][2]


class CallerAudioLost(CallerRule):
    """The caller speaks, and {threshold} or more of it does not reach the model, or reaches it at
    the wrong rate.

    Most often it is the first words, which come while the app is still connecting. Quiet that the
    app drops is no fault. A microphone that it mutes while the model has its turn is only a note.
    """

    name = "caller-audio-lost"
    severity = Severity.WARNING
    threshold_ms = 500
    help = (
        "Read the caller's socket from the start, into a queue that outlives each connection to "
        "the model, and send from that queue."
    )
    bad = """
        async for pcm in socket.iter_bytes():
            if session:
                await session.send_realtime_input(audio=blob(pcm))
    """
    good = """
        async for pcm in socket.iter_bytes():
            microphone.put_nowait(pcm)  # each new session sends from here
    """

    _GRACE_MS = 2000  # for the app to pass speech on, once it has a connection
    _PAUSE_MS = 600
    _ECHO_MS = 1000  # for how long after its own sound an app may keep the microphone muted

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._utterances: deque[_Utterance] = deque()
        self._forwarded = Intervals()  # positions
        self._quiet_ms = self._quiet_passed_ms = self._wrong_ms = 0.0
        self._unknown: list[tuple[float, float]] = []  # when, and how much
        self._ready: dict[int, list[float]] = {}  # from when until when, by connection
        self._turns, self._turn_began = Intervals(), inf  # when the model or the app had the floor
        self._found = self._streams = self._crossed = self._other_rate = False

    @on(p.CallerAudio)
    def _caller_speaks(self, part: p.CallerAudio) -> None:
        event, position = self.step.event, part.from_ms
        for after_ms, ms, db in part.stretches:
            t_ms = part.when(event) + after_ms
            if db > SPEECH_DB:
                if not self._utterances or t_ms - self._utterances[-1].ended_ms > self._PAUSE_MS:
                    self._utterances.append(_Utterance(event))
                self._utterances[-1].steps += (
                    (t_ms + into, position + into, min(_STEP_MS, ms - into))
                    for into in range(0, max(1, min(round(ms), 60_000)), _STEP_MS)
                )
            else:
                self._quiet_ms += ms
            position += ms
        while len(self._utterances) > _KEPT:
            self.emit(self._judge(self._utterances.popleft()))

    @on(p.CallerForwarded)
    def _forwarded_to_model(self, part: p.CallerForwarded) -> None:
        if part.unknown_ms:
            self._unknown = [*self._unknown[-255:], (part.when(self.step.event), part.unknown_ms)]
        for span in part.spans:
            if not span.foreign:
                self._found = True
                start, end = span.from_ms - span.quiet_before_ms, span.to_ms + span.quiet_after_ms
                self._forwarded.add(start, end)
                if span.garbled or off_speed(span):
                    self._distorted(span)

    @on(p.MicAudio)
    def _app_streams(self, part: p.MicAudio) -> None:
        self._streams = True
        if self.step.after.caller.opened and (part.audio.db or 0) <= SPEECH_DB:
            self._quiet_passed_ms += part.audio.ms

    @on(Steady)
    def _app_streams_on(self, frames: Steady) -> None:
        if frames.mic and self.step.after.caller.opened:
            sizes = zip(frames.mic_sizes, frames.mic_levels, strict=True)
            quiet = sum(size for size, db in sizes if db <= SPEECH_DB)
            self._quiet_passed_ms += quiet * 500 / frames.mic_rate

    @on(p.CallerCrossed)
    def _went_astray(self, part: p.CallerCrossed) -> None:
        self._crossed |= part.voice == "caller"

    @on(p.SetupComplete, p.Close)
    def _connection_changes(self, part: p.Part) -> None:
        event = self.step.event
        if isinstance(part, p.SetupComplete):
            self._ready[event.conn] = [event.t_ms or 0, inf]
        elif event.conn in self._ready:
            self._ready[event.conn][1] = min(self._ready[event.conn][1], event.t_ms or 0)

    @on(p.ModelAudio, p.ToolCall, steady=False)
    def _turn_begins(self, part: p.Part) -> None:
        self._turn_began = min(self._turn_began, self.step.event.t_ms or 0)

    @on(p.TurnEnd, p.Close)
    def _turn_ends(self, part: p.Part) -> None:
        if self._turn_began < inf and not self.step.after.connection.calls.open:
            self._turns.add(self._turn_began, (self.step.event.t_ms or 0) + self._ECHO_MS)
            self._turn_began = inf

    @on(p.CallerPlayback)
    def _app_sounds(self, part: p.CallerPlayback) -> None:
        for piece in self.step.after.caller.played:
            if piece.audible:
                self._turns.add(piece.arrived_ms, piece.ends_ms + self._ECHO_MS)

    def provisional(self) -> Iterator[Finding | None]:
        return map(self._judge, self._utterances)

    def doubt(self) -> str | None:
        hidden = self._utterances and (self._unknown or not self._streams) and not self._found
        return _NOT_FOLLOWED if (hidden and not self._crossed) or self._other_rate else None

    def _distorted(self, span: p.Span) -> None:
        opened = self.step.after.caller.opened
        own_page = opened is None or opened.dialect in ("pcm", "json")
        if own_page and not (opened and opened.simulated):
            self._other_rate = True  # nothing says at what rate a page records
            return
        before, self._wrong_ms = self._wrong_ms, self._wrong_ms + span.to_ms - span.from_ms
        if before < self.threshold_ms <= self._wrong_ms:
            how = "as noise" if span.garbled else f"at {span.speed:.2f} times its speed"
            help = "Send 16-bit PCM, and name its true rate, as in audio/pcm;rate=16000."
            if own_page:
                help += " If your page records at another rate, give that in a caller file."
            message = f"The caller's speech reached the model {how}."
            self.report(self.step.event, message, culprit=self.places.get("read"), help=help)

    def _judge(self, utterance: _Utterance) -> Finding | None:
        if self._crossed or self.doubt():
            return None
        muted = unready = dropped = 0.0
        for t_ms, position, ms in utterance.steps:
            missing = self._forwarded.missing(position, position + ms)
            if not (missing and (position < self._forwarded.end or self._overdue(t_ms))):
                continue
            if t_ms + ms >= self._turn_began or self._turns.within(t_ms, t_ms + ms):
                muted += missing
            elif any(start <= t_ms < end for start, end in self._ready.values()):
                dropped += missing
            else:
                unready += missing
        # Sound that was not recognised, with as much softer sound around it, may be this speech.
        after = utterance.began_ms - self._GRACE_MS
        unknown = sum(2 * ms for t_ms, ms in self._unknown if after <= t_ms <= self._due(utterance))
        opened = self.step.after.caller.opened
        # In a recording, what a gate drops may be a noise, however loud.
        no_gate = self._quiet_passed_ms > max(self._GRACE_MS, self._quiet_ms) * 0.6
        lost = unready - unknown + (dropped if no_gate or (opened and opened.simulated) else 0)
        began = f"at {duration(utterance.began_ms)}" if utterance.began_ms >= 1 else "at the start"
        message = "{} of what the caller said " + began + " never reached the model"
        if lost >= self.threshold_ms:
            why = ": the app had no connection to it then." if unready > dropped else "."
            text = message.format(duration(lost)) + why
            return self.finding(utterance.first, text, culprit=self.places.get("read"), since=0)
        if muted - unknown >= self.threshold_ms:
            text = message.format(duration(muted)) + ": the app mutes them while it has the floor."
            help = "If that is meant, all is well. The caller cannot interrupt a reply, though."
            return self.finding(utterance.first, text, severity=Severity.INFO, help=help, since=0)
        return None

    def _due(self, utterance: _Utterance) -> float:
        """By when the app had a connection on which to pass it on, and time to do so."""
        ended = utterance.ended_ms
        chances = (max(start, ended) for start, end in self._ready.values() if end > ended)
        return min(chances, default=inf) + self._GRACE_MS

    def _overdue(self, t_ms: float) -> bool:
        return any(
            max(start, t_ms) + self._GRACE_MS <= min(end, self.seen_until_ms)
            for start, end in self._ready.values()
        )
