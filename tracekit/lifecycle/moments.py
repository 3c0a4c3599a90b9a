"""The moments of a call that begin a wait, end one, or hand it to someone else.

They are only collected here. Some are known late, such as the end of speech or a blocked loop, so
`sweep` puts them in order afterwards.
"""

from bisect import bisect_right
from collections.abc import Iterator
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from tracekit.lifecycle.line import Line
from tracekit.lifecycle.speech import WORD_MS, Player, Stretch, Voice
from tracekit.lifecycle.state import Connection, Reply, State
from tracekit.protocol import parts as p
from tracekit.protocol.endings import ProcessEnded
from tracekit.protocol.event import Event
from tracekit.protocol.places import LoopBlocked, Place
from tracekit.protocol.setup_fields import PAUSE, fields_of
from tracekit.protocol.values import number

_USUAL_PAUSE_MS = 800  # that the server takes for the end of a turn, unless the setup says
_MOST_AT_ONCE = 4  # connections
_OF_NO_MOMENT = (p.OutputTranscript, p.Usage, p.NewHandle, p.AppState)
_ABOUT_THE_END = (
    *(p.Open, p.Setup, p.SetupComplete, p.Close, p.HangUp),
    *(p.ServerError, p.NoFooter, ProcessEnded),
)


class Owner(StrEnum):
    """Who keeps the caller waiting."""

    APP = "app"  # it has yet to pass the caller's speech on, or to end their turn
    DETECTION = "detection"  # the server has yet to notice that the caller has finished
    MODEL = "model"
    MODEL_AFTER_TOOL = "model_after_tool"
    TOOL = "tool"
    BLOCKED_LOOP = "blocked_loop"
    CONNECTION = "connection"  # the first
    RECONNECTION = "reconnection"
    PLAYBACK = "playback"  # the reply has reached the app, and not the caller


class Work(NamedTuple):
    """What is going on that the caller may be waiting for."""

    owner: Owner
    tool: str | None = None
    at: tuple[Place, ...] = ()
    blocks: bool = False  # the model takes no new request meanwhile


class Listening(NamedTuple):
    """How a connection finds the end of the caller's turn."""

    manual: bool = False
    pause_ms: float = _USUAL_PAUSE_MS
    may_ignore: bool = False


class Kind(Enum):
    SPEAKS = auto()
    STOPS = auto()  # with the Stretch
    FORWARDED = auto()  # the end of the speech reaches the model
    TRANSCRIBED = auto()
    SIGNALLED = auto()  # the app says that the caller has stopped
    DETECTED = auto()  # the server does
    COMMITTED = auto()  # with the app's event
    MUTED = auto()
    INTERRUPTED = auto()
    EXCUSED = auto()  # the model rightly says nothing
    WORK = auto()  # with the Work, or None
    LINK = auto()  # with the Work of getting a connection, or None once there is one
    LISTENING = auto()  # with the Listening
    BLOCKED = auto()  # with the Work, or None once the loop runs again
    ARRIVES = auto()  # the app has speech to play, and the caller may not be hearing it
    RUNS_OUT = auto()
    WRITTEN = auto()  # a reply in text or video
    SOUNDS = auto()
    FALLS_SILENT = auto()


class Moment(NamedTuple):
    t_ms: float
    seq: int
    kind: Kind
    what: Any = None


class Moments:
    """Give `observe` each part. Steady audio, and the microphone's, go to `player` and `voice`."""

    def __init__(self) -> None:
        self.voice, self.player, self.line = Voice(), Player(), Line()
        self.ending: Event | None = None  # the hang-up or close after which nothing was tried
        self.error: Event | None = None  # an error frame, until the next connection
        self.accepted = False  # a connection got setupComplete
        self.cut = False  # the recording broke off in the middle of the call
        self._marks: list[Moment] = []
        self._unread: list[list[float]] = []  # from when to when the app read no frame
        self._work: Work | None = None
        self._link: Work | None = None
        self._live: dict[int, Connection] = {}  # those not closed, the latest to be used last
        self._connected = False
        self._written = False  # this turn's reply is text or video, which takes no time to play

    def observe(self, part: p.Part, event: Event, after: State) -> None:
        now = after.connection
        if isinstance(part, _OF_NO_MOMENT):
            return
        if isinstance(part, p.CallerPart):
            self.line.observe(part, event, after.caller)
            return
        if isinstance(part, _ABOUT_THE_END):
            self._note_ending(part, event, after)
        if (t_ms := event.t_ms) is None:
            return
        self._note(part, event, t_ms, now)
        if now.generation:
            self._note_link(now, event)
        work = None
        for connection in reversed(self._live.values()):
            work = work or self._work_on(connection, after)
        if work != self._work:
            self._work = work
            self._mark(event, Kind.WORK, work)

    def in_order(self) -> list[Moment]:
        moments = [*self._spoken(), *self._marks, *self._played()]
        return sorted(moments, key=lambda moment: moment[:2])

    def _mark(self, event: Event, kind: Kind, what: object = None) -> None:
        self._marks.append(Moment(event.t_ms or 0, event.seq, kind, what))

    def _note(self, part: p.Part, event: Event, t_ms: float, now: Connection) -> None:
        match part:
            case p.ModelAudio(audio):
                self.player.add(event, t_ms, audio)
            case p.InputTranscript() | p.InterimTranscript():
                self._mark(event, Kind.TRANSCRIBED)
            case p.TurnEnd(complete=True) | p.ToolCall() | p.Close():
                self._written = False
                self.player.end_reply()
                if isinstance(part, p.TurnEnd) and now.may_ignore_speech:
                    self._mark(event, Kind.EXCUSED, part)
            case p.ToolResponse(silent=True) | p.WaitingForInput():
                self._mark(event, Kind.EXCUSED)
            case p.ModelVideo() | p.ModelText(thought=False) if not self._written:
                voiced = now.setup is not None and "AUDIO" in now.setup.modalities
                if isinstance(part, p.ModelVideo) or not voiced:
                    self._written = True
                    self._mark(event, Kind.WRITTEN)
            case p.Interrupted():
                self.player.flush(t_ms)
                if not now.turn.interrupted_by_client:
                    self._mark(event, Kind.INTERRUPTED)
            case p.PlaybackFlushed():
                self.player.flush(t_ms)
            case p.VoiceActivity(started=False):
                self._mark(event, Kind.DETECTED)
            case p.VoiceActivity() if not self.voice.stretches:
                self._mark(event, Kind.SPEAKS)
            case p.UserSpeechEnd():
                self._mark(event, Kind.SIGNALLED)
            case p.AudioStreamEnd():
                self._mark(event, Kind.MUTED)
            case p.ActivityEnd() | p.ClientContent() | p.RealtimeText() if now.turn.asked is event:
                self._mark(event, Kind.COMMITTED, event)
            case p.Setup():
                pause_ms = number(fields_of(event.body).get(PAUSE)) or _USUAL_PAUSE_MS
                listening = Listening(part.manual_activity, pause_ms, now.may_ignore_speech)
                self._mark(event, Kind.LISTENING, listening)
                self._read_again(t_ms)
            case LoopBlocked(blocked_ms=ms) if ms:
                blocked = Work(Owner.BLOCKED_LOOP, at=event.at)
                self._marks.append(Moment(t_ms - ms, event.seq, Kind.BLOCKED, blocked))
                self._mark(event, Kind.BLOCKED)
            case p.ReadLate(waited_ms=ms) if ms:
                self._read_again(t_ms)
                self._leave_unread(t_ms - ms, t_ms)
            case p.ReadingStopped(waited_ms=ms) if ms:
                self._read_again(t_ms)
                self._leave_unread(t_ms - ms, float("inf"))

    def _leave_unread(self, from_ms: float, until_ms: float) -> None:
        while self._unread and self._unread[-1][1] >= from_ms:
            from_ms = min(from_ms, self._unread.pop()[0])
        self._unread.append([from_ms, until_ms])

    def _read_again(self, t_ms: float) -> None:
        if self._unread:
            self._unread[-1][1] = min(self._unread[-1][1], t_ms)

    def _note_ending(self, part: p.Part, event: Event, state: State) -> None:
        if isinstance(part, p.HangUp):
            if self.ending is None or self.ending.dir not in ("client", "app"):
                self.ending = event
        elif isinstance(part, p.ServerError):
            self.error = event
        elif isinstance(part, p.NoFooter | ProcessEnded):
            self.cut |= not (self.line.closed if self.line.opened else self.ending)
        elif not isinstance(part, p.Close):
            self.ending = self.error = None
            self.accepted |= isinstance(part, p.SetupComplete)
        elif self.ending is None and state.connection.closed is event:
            newer = (one for one in self._live.values() if one.number != event.conn)
            # A log may leave a close out, so only a connection that was seen to open still counts.
            if not any(one.opened or one.generation == state.generations for one in newer):
                self.ending = event

    def _note_link(self, now: Connection, event: Event) -> None:
        self._live.pop(now.number, None)
        if not now.closed:
            self._live[now.number] = now
        if len(self._live) > _MOST_AT_ONCE:  # a log may leave closes out
            del self._live[next(iter(self._live))]
        link = None
        if not any(map(_is_up, self._live.values())):
            link = Work(Owner.RECONNECTION if self._connected else Owner.CONNECTION)
        self._connected |= link is None
        if link != self._link:
            self._link = link
            self._mark(event, Kind.LINK, link)

    def _work_on(self, now: Connection, state: State) -> Work | None:
        turn, calls = now.turn, now.calls
        # In a log with no client frames, every call looks open.
        for call in map(state.calls.__getitem__, calls.open[-1:] if now.setup else ()):
            if call.interaction == turn.interaction and not turn.interrupted:
                blocks = now is state.connection and state.blocks_on(call)
                return Work(Owner.TOOL, call.name, call.task.at if call.task else (), blocks)
        if calls.unspoken and not turn.interrupted:
            call = state.calls[calls.unspoken[-1]]
            idle = turn.status is p.Status.IDLE and not state.result_since(now, turn.ended)
            if not idle:
                return Work(Owner.MODEL_AFTER_TOOL, call.name)
        all_said = turn.reply is Reply.GENERATED and turn.first_audio
        if turn.interrupted or self._written or all_said:
            return None
        working = turn.status is p.Status.IN_PROGRESS or turn.reply is Reply.STREAMING
        return _MODEL if working else None

    def _spoken(self) -> Iterator[Moment]:
        for stretch in self.line.voice.stretches or self.voice.stretches:
            if stretch.ms >= WORD_MS:
                yield Moment(stretch.start_ms, 0, Kind.SPEAKS)
            yield Moment(stretch.end_ms, stretch.seq, Kind.STOPS, stretch)
        for stretch in self.voice.stretches:
            yield Moment(stretch.end_ms, stretch.seq, Kind.FORWARDED)

    def _played(self) -> Iterator[Moment]:
        at_the_caller = self.line.heard
        for stretch in self.player.stretches:
            late_ms = self._unread_ms(stretch.start_ms)
            if at_the_caller is not None or late_ms:
                yield from _lasting(stretch, Kind.ARRIVES, Kind.RUNS_OUT)
            if at_the_caller is None:
                yield from _lasting(stretch, Kind.SOUNDS, Kind.FALLS_SILENT, late_ms)
        for stretch in at_the_caller or ():
            yield from _lasting(stretch, Kind.SOUNDS, Kind.FALLS_SILENT)

    def _unread_ms(self, t_ms: float) -> float:
        """How long a frame that came then was left unread, and so unplayed."""
        at = bisect_right(self._unread, t_ms + 1, key=lambda unread: unread[0])
        return max(0.0, self._unread[at - 1][1] - t_ms) if at else 0.0


def _lasting(stretch: Stretch, begins: Kind, ends: Kind, late_ms: float = 0) -> Iterator[Moment]:
    yield Moment(stretch.start_ms + late_ms, stretch.seq, begins)
    yield Moment(stretch.end_ms + late_ms, stretch.seq, ends)


_MODEL = Work(Owner.MODEL)


def _is_up(connection: Connection) -> bool:
    """A log may begin in the middle of a connection, or leave its setupComplete out."""
    began = connection.setup or connection.opened
    return bool(connection.ready or connection.turn.progress or not began)
