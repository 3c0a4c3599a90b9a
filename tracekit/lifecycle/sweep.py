"""Finds the silences of a call, and divides each among those who caused it.

The caller is waiting when they hear nothing, and either have asked for something or the model's
work goes on. One pass over the `moments` gives each instant of that to exactly one owner, so the
waits of a silence add up to it and never overlap. The first of these that applies is the owner:

    a blocked loop, playback, the connection, work that began after the request or holds it up,
    the model once the turn has ended, and until then the app or the server's detection
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tracekit.lifecycle.moments import Kind, Listening, Moment, Moments, Owner, Work
from tracekit.lifecycle.silences import Ending, Silence, Wait
from tracekit.lifecycle.speech import BETWEEN_WORDS_MS, SENTENCE_MS, WORD_MS, Stretch
from tracekit.lifecycle.turns import typed
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.places import Place

_NOTICED_MS = 3000  # a shorter silence after speech that got no answer may be a pause or a goodbye
_BRIEF_MS = 1000  # any other that is shorter, and that no reply ends, is no wait
_WITH_THE_REPLY_MS = 50  # a transcript that comes this close to the reply does not time anything


@dataclass(slots=True)
class _Request:
    """Something that the caller has asked, and has heard nothing of since."""

    t_ms: float
    forwarded_ms: float | None = None  # when the end of the speech reached the model
    loud_ms: float = 0.0  # 0 if only the server's frames show it, so that later ones time it better
    ended: bool = False  # the turn is with the model
    confirmed: bool = False  # by more than the microphone's level
    due: bool = False  # the client asked for an answer, or the model has begun one
    marked: bool = False  # a frame says when the turn ended
    transcribed_ms: float | None = None
    worked_on: bool = False
    excused: bool = False
    ended_at: tuple[Place, ...] = ()


@dataclass(slots=True)
class _Open:
    request: _Request | None
    waits: list[Wait] = field(default_factory=list)


def silences_of(moments: Moments, last: Event | None) -> list[Silence]:
    """`last` is the last event that has a time."""
    ending = moments.line.closed if moments.line.opened else moments.ending
    end = ending if ending and ending.t_ms is not None else last
    if end is None or end.t_ms is None:
        return []
    part = end.parts[0] if end is ending else None
    end_ms = part.when(end) if isinstance(part, p.CallerPart) else end.t_ms
    sweep = _Sweep()
    for moment in moments.in_order():
        if (moment.t_ms, moment.seq) > (end_ms, end.seq):
            break
        sweep.take(moment)
    sweep.advance(end_ms)
    sweep.close(_ending(part))
    return sweep.silences


def _ending(part: p.Part | None) -> Ending:
    match part:
        case None | p.CallerClose(by="test"):
            return Ending.TRACE_END
        case p.Close(by="server" | "network") | p.CallerClose(by="network"):
            return Ending.DISCONNECT
    return Ending.HANG_UP


class _Sweep:
    def __init__(self) -> None:
        self.silences: list[Silence] = []
        self._open: _Open | None = None
        self._t_ms, self._seq = float("-inf"), 0
        self._request: _Request | None = None
        self._listening = Listening()
        self._speaking = False
        self._unheard = False  # a reply has reached the app, and none of it the caller
        self._sounds = self._at_the_app = 0  # stretches of the model's speech
        self._heard_until_ms = self._transcript_ms = self._forwarded_ms = float("-inf")
        self._work: Work | None = None
        self._link: Work | None = None
        self._blocked: list[Work] = []

    def take(self, moment: Moment) -> None:
        self.advance(moment.t_ms)
        self._seq = moment.seq or self._seq
        self._apply(moment)
        request = self._request
        if request and request.excused and not self._work:
            self._request = None
        going_on = self._work or self._unheard or self._at_the_app
        owed = self._request or (going_on and not self._speaking)
        if self._sounds or not owed:
            self.close(_ENDINGS.get(moment.kind, Ending.MODEL_FINISHED))
        elif self._open is None:
            self._open = _Open(self._request)

    def advance(self, t_ms: float) -> None:
        request = self._request
        faint = request and not request.confirmed and request.loud_ms < WORD_MS
        if request and faint and t_ms - request.t_ms > _NOTICED_MS:
            self._request = None
            if self._open and self._open.request is request:
                self._open = None
        if self._open and t_ms > self._t_ms:
            work, waits = self._owner(), self._open.waits
            if waits and (waits[-1].owner, waits[-1].tool) == (work.owner, work.tool):
                waits[-1] = waits[-1]._replace(end_ms=t_ms, at=work.at or waits[-1].at)
            else:
                waits.append(Wait(work.owner, self._t_ms, t_ms, self._seq, work.tool, work.at))
        self._t_ms = t_ms

    def close(self, ended_by: Ending) -> None:
        silence, self._open = self._open, None
        if silence is None or not silence.waits:
            return
        request, ms = silence.request, silence.waits[-1].end_ms - silence.waits[0].start_ms
        answered = ended_by is Ending.REPLY
        if request and not (answered or request.due):
            if ms < _NOTICED_MS or not (request.confirmed or request.loud_ms >= SENTENCE_MS):
                return
        elif not answered and ms < _BRIEF_MS and not (request and ended_by in _FINAL):
            return
        waits = tuple(self._divided(silence.waits, request, answered))
        is_speech = request is not None and not request.due and request.forwarded_ms is not None
        optional = is_speech and self._listening.may_ignore
        self.silences.append(Silence(waits, ended_by, request is not None, optional))

    def _owner(self) -> Work:
        request, work = self._request, self._work
        if self._blocked:
            return self._blocked[-1]
        if self._unheard or (self._at_the_app and not request):
            return Work(Owner.PLAYBACK)
        if self._link:
            return self._link
        if work and (request is None or request.worked_on or work.blocks):
            return work
        if request is None or request.ended:
            return Work(Owner.MODEL)
        with_the_app = self._listening.manual or request.forwarded_ms is None
        return Work(Owner.APP if with_the_app else Owner.DETECTION)

    def _divided(self, waits: list[Wait], request: _Request | None, answered: bool) -> list[Wait]:
        """Name the line that ended the turn and, if no frame says when it ended, estimate that."""
        if request is None:
            return waits
        divided: list[Wait] = []
        noticed = answered or request.confirmed
        for wait in waits:
            if wait.owner is Owner.APP:
                pieces = [wait._replace(at=request.ended_at)]
            elif wait.owner is Owner.DETECTION and noticed and not request.marked:
                pieces = [*self._detected(wait, request)]
            else:
                pieces = [wait]
            for piece in pieces:
                if divided and divided[-1].owner is piece.owner is Owner.MODEL:
                    divided[-1] = divided[-1]._replace(end_ms=piece.end_ms)
                else:
                    divided.append(piece)
        return divided

    def _detected(self, wait: Wait, request: _Request) -> Iterator[Wait]:
        t_ms = (request.forwarded_ms or request.t_ms) + self._listening.pause_ms
        transcribed_ms = request.transcribed_ms
        if transcribed_ms is not None and transcribed_ms < wait.end_ms - _WITH_THE_REPLY_MS:
            t_ms = max(t_ms, transcribed_ms)
        t_ms = min(max(t_ms, wait.start_ms), wait.end_ms)
        if t_ms > wait.start_ms:
            yield wait._replace(end_ms=t_ms, estimated=True)
        if t_ms < wait.end_ms:
            yield wait._replace(owner=Owner.MODEL, start_ms=t_ms, estimated=True)

    def _apply(self, moment: Moment) -> None:
        request = self._request
        match moment.kind:
            case Kind.SPEAKS:
                self._speaking, self._request, self._unheard = True, None, False
            case Kind.STOPS:
                self._stops(moment.what)
            case Kind.FORWARDED:
                self._forwarded_ms = self._t_ms
                if request and request.forwarded_ms is None:
                    request.forwarded_ms = self._t_ms
            case Kind.TRANSCRIBED:
                self._transcribed()
            case Kind.SIGNALLED | Kind.DETECTED | Kind.COMMITTED:
                self._turn_ends(moment.kind, moment.what)
            case Kind.MUTED if request or self._speaking:
                self._turn_ends(moment.kind, None)
            case Kind.INTERRUPTED if not (request or self._speaking):
                self._ask()
            case Kind.EXCUSED if request:
                # A turn that ends excuses only speech, and only if nothing else came of it.
                request.excused |= moment.what is None or (request.confirmed and not request.due)
            case Kind.WORK:
                self._works(moment.what)
            case Kind.LINK:
                self._link = moment.what
                if self._link and self._work and not request:  # the answer was lost with it
                    self._request = _Request(self._t_ms, ended=True, confirmed=True, due=True)
            case Kind.LISTENING:
                self._listening = moment.what
            case Kind.BLOCKED if moment.what:
                self._blocked.append(moment.what)
            case Kind.BLOCKED:
                del self._blocked[-1:]
            case Kind.ARRIVES:
                self._at_the_app += 1
                self._unheard = not self._sounds
                self._request = None if self._sounds else request
            case Kind.RUNS_OUT:
                self._at_the_app -= 1
            case Kind.WRITTEN | Kind.SOUNDS:
                self._sounds += moment.kind is Kind.SOUNDS
                # A noisy line is loud throughout, and is no longer taken for speech.
                self._request, self._unheard, self._speaking = None, False, False
                self.close(Ending.REPLY)
            case Kind.FALLS_SILENT:
                self._sounds -= 1
                self._heard_until_ms = self._t_ms

    def _ask(self, loud_ms: float = 0.0) -> _Request:
        """A request starts now. One that nothing had timed yet was this one."""
        if self._request:
            self._open = None
        self.close(Ending.CALLER_SPOKE)
        self._speaking = self._unheard = False
        is_there = not loud_ms or self._t_ms - self._forwarded_ms <= BETWEEN_WORDS_MS
        self._request = _Request(self._t_ms, self._t_ms if is_there else None, loud_ms)
        return self._request

    def _stops(self, stretch: Stretch) -> None:
        request, was_speaking = self._request, self._speaking
        self._speaking = self._speaking and stretch.ms < WORD_MS
        if self._sounds or (request and (request.ended or request.loud_ms >= WORD_MS)):
            return
        is_echo = self._t_ms - self._heard_until_ms < WORD_MS and not request
        if stretch.ms >= WORD_MS or not (self._work or was_speaking):
            heard = request is not None and request.confirmed
            if not is_echo or stretch.start_ms > self._heard_until_ms - SENTENCE_MS:
                self._ask(stretch.ms).confirmed = heard or self._transcript_ms >= stretch.start_ms

    def _transcribed(self) -> None:
        request, self._transcript_ms = self._request, self._t_ms
        if request is None:
            trails = self._t_ms - self._heard_until_ms < _NOTICED_MS
            if self._speaking or self._sounds or self._work or trails:
                return
        if request is None or not (request.loud_ms or request.marked or request.worked_on):
            if request and request.confirmed and self._t_ms - request.t_ms >= _NOTICED_MS:
                self.close(Ending.CALLER_SPOKE)
            request = self._ask()
            request.ended = not self._listening.manual
        request.confirmed = True
        request.forwarded_ms = request.forwarded_ms or self._t_ms
        if not request.worked_on:
            request.transcribed_ms = self._t_ms

    def _turn_ends(self, kind: Kind, event: Event | None) -> None:
        request = self._request
        is_text = event is not None and typed(event)
        if request is None or not (request.loud_ms or request.marked or request.worked_on):
            if self._sounds and kind is not Kind.COMMITTED:
                return
            request = self._ask(WORD_MS if self._speaking or kind is Kind.SIGNALLED else 0)
        elif is_text and not (request.confirmed or request.loud_ms >= SENTENCE_MS):
            request = self._ask()
        if kind is Kind.SIGNALLED:
            request.confirmed, request.forwarded_ms = True, request.forwarded_ms or self._t_ms
            return
        if event and not request.ended:
            request.ended_at = event.at
        request.ended = request.marked = True
        request.confirmed |= kind is Kind.COMMITTED or request.loud_ms >= WORD_MS
        request.due |= kind is Kind.COMMITTED

    def _works(self, work: Work | None) -> None:
        self._work, request = work, self._request
        if request and work:
            request.worked_on = request.ended = request.confirmed = request.due = True


_FINAL = (Ending.HANG_UP, Ending.DISCONNECT)
_ENDINGS = dict.fromkeys((Kind.SPEAKS, Kind.INTERRUPTED, Kind.COMMITTED), Ending.CALLER_SPOKE)
