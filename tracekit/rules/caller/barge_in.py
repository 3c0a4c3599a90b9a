"""An old reply that the caller goes on hearing after an interruption."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.caller.base import PlaybackRule
from tracekit.rules.caller.replies import Reply
from tracekit.rules.engine.rule import Finding, StepView, at, on
from tracekit.text import duration

_UNKNOWN_FLUSH = (
    "the app sent its caller a message after an interruption that tracekit does not know: if that "
    "empties the player, give it as `flush` in a caller file"
)
_EARLY_MS = 50  # the two legs' times may be taken in different places


@dataclass(slots=True)
class _BargeIn:
    event: Event
    t_ms: float
    position: float  # the end of the old speech
    replies: list[Reply] = field(default_factory=list)
    flush: Event | None = None
    refused: Event | None = None  # a flush that the network did not take
    may_have_stopped_ms: float | None = None
    unknown_message: bool = False
    stalled: bool = False


class TalkedOver(PlaybackRule):
    """The form of `stale-playback` that needs the caller's leg."""

    _KEPT = 16

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._barge_ins: list[_BargeIn] = []
        self._stalled_until = 0.0

    @on(p.Interrupted)
    def _barge_in(self, part: p.Interrupted) -> None:
        event = self.step.event
        if event.t_ms is None or not self.step.after.caller.opened:
            return
        position, earlier = self.replies.position(event.conn), self._barge_ins[-1:]
        since = earlier[0].position if earlier and earlier[0].event.conn == event.conn else 0
        replies = [
            reply
            for reply in self.replies.kept
            if reply.first.conn == event.conn and reply.to_ms > since
        ]
        if replies:
            stalled = event.t_ms < self._stalled_until
            self._barge_ins.append(_BargeIn(event, event.t_ms, position, replies, stalled=stalled))
        if len(self._barge_ins) > self._KEPT:
            self.emit(self._talked_over(self._barge_ins.pop(0)))

    @on(p.CallerFlush, p.CallerMalformed, p.CallerMessage, p.CallerStalled)
    def _after_barge_in(self, part: p.CallerPart) -> None:
        event = self.step.event
        now = part.when(event)
        if isinstance(part, p.CallerStalled):
            self._stalled_until = now + part.ms
        for barge_in in self._barge_ins:
            if now < barge_in.t_ms - _EARLY_MS:
                continue
            prompt = now <= barge_in.t_ms + self.threshold_ms
            match part:
                case p.CallerFlush():
                    barge_in.flush = barge_in.flush or event
                case p.CallerMalformed(meant="flush" | "stop"):
                    barge_in.refused = barge_in.refused or event
                case p.CallerMessage(by="app", means="stop") if not barge_in.may_have_stopped_ms:
                    barge_in.may_have_stopped_ms = now
                case p.CallerMessage(by="app", means="other") if prompt:
                    barge_in.unknown_message = self._is_own_page
                case p.CallerStalled() if prompt:
                    barge_in.stalled = True

    def talked_over(self) -> Iterator[Finding | None]:
        return map(self._talked_over, self._barge_ins)

    def doubt(self) -> str | None:
        unsure = any(
            one.unknown_message and not one.flush and self._old_speech(one)[0] > self.threshold_ms
            for one in self._barge_ins
        )
        return _UNKNOWN_FLUSH if unsure else super().doubt()

    @property
    def _is_own_page(self) -> bool:
        opened = self.step.after.caller.opened
        return opened is not None and opened.dialect in ("pcm", "json")

    def _old_speech(self, barge_in: _BargeIn) -> tuple[float, Event | None]:
        """How much was heard after it, and the first event with any that was sent after it."""
        total, sent_late, stopped = 0.0, None, barge_in.may_have_stopped_ms
        for reply in barge_in.replies:
            for piece, event in reply.played:
                assert piece.span
                old = (barge_in.position - piece.span.from_ms) / piece.span.speed
                end = min(piece.ends_ms, piece.starts_ms + old, self.seen_until_ms)
                if stopped and piece.arrived_ms <= stopped:
                    end = min(end, stopped)
                if (heard := end - max(piece.starts_ms, barge_in.t_ms)) > 0:
                    total += heard
                    sent_late = sent_late or (event if piece.arrived_ms >= barge_in.t_ms else None)
        return total, sent_late

    def _talked_over(self, barge_in: _BargeIn) -> Finding | None:
        heard, sent_late = self._old_speech(barge_in)
        unsure = barge_in.unknown_message and not barge_in.flush
        if heard <= self.threshold_ms or barge_in.stalled or unsure:
            return None
        if barge_in.refused:
            why, evidence, place = "The flush was malformed", barge_in.refused, "flush"
        elif sent_late and barge_in.flush and sent_late.seq > barge_in.flush.seq:
            why, evidence, place = "The app sent more of it after its flush", sent_late, "audio"
        elif barge_in.flush:
            why, evidence, place = "The app's flush came late", barge_in.flush, "flush"
        else:
            why, evidence, place = "The app sent no flush", barge_in.replies[-1].first, "audio"
        return self.finding(
            barge_in.event,
            f"The caller interrupted {at(barge_in.event)}, and heard {duration(heard)} more of "
            f"the old reply. {why}.",
            evidence,
            culprit=self.places.get(place) or self.places.get("other"),
            help=self._help(),
            since=0,
        )

    def _help(self) -> str:
        opened = self.step.after.caller.opened
        flush = _FLUSHES.get((opened and opened.dialect) or "", "tell the caller's player to stop")
        return f"On interrupted, drop the audio that you still hold, and {flush}."


_FLUSHES = {
    "twilio": 'send {"event": "clear", "streamSid": ...}',
    "telnyx": 'send {"event": "clear"}',
    "exotel": 'send {"event": "clear", "stream_sid": ...}',
    "plivo": 'send {"event": "clearAudio", "streamId": ...}',
    "vonage": 'send {"action": "clear"}',
    "device": "write to the speaker in small pieces",
}
