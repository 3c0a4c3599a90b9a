"""What the caller is waiting for, and since when.

With automatic activity detection no frame marks the end of a request, so this also goes by input
transcripts and by the microphone's level. Those change with every frame, and so are kept here and
not in the `State`.
"""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from operator import sub
from typing import NamedTuple

from tracekit.lifecycle.speech import BETWEEN_WORDS_MS, SENTENCE_MS, WORD_MS
from tracekit.lifecycle.state import Connection, Reply, Server, State
from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SPEECH_DB
from tracekit.protocol.event import Event, elapsed

_ASKS_AGAIN_MS = 4000  # speech after this long a pause is not the same request going on
_TRAILS_MS = 3000  # how long after its answer a transcript may still come


class For(Enum):
    TOOL = auto()  # the app has not answered a call
    RESULT = auto()  # the model has not spoken since a result
    WORK = auto()  # the status is IN_PROGRESS
    REST = auto()  # a reply has stopped, and has not ended
    TURN = auto()  # an answer to a turn that the client committed
    HEARD = auto()  # an answer to speech that was transcribed, or that the app reported
    SPEECH = auto()  # an answer to speech that only the microphone's level shows


class Wait(NamedTuple):
    what: For
    start: Event
    silent_from_ms: float  # the start's time, or when the last audio had been played


@dataclass(slots=True)
class Speech:
    """The caller's voice, since the model last spoke, ended a turn or made a call."""

    began_ms: float = 0.0  # of the latest stretch of loud audio
    size: int = 0  # its bytes
    longest_ms: float = 0.0
    loud: Event | None = None  # the latest loud frame
    heard: Event | None = None  # the latest input transcript
    latest: Event | None = None  # the end of the latest speech, by either sign
    first: Event | None = None  # the end of the first request, once the caller has asked again

    def add_loud(self, from_ms: float, last: Event, size: int, rate: int) -> None:
        if self.loud is None or from_ms - (self.loud.t_ms or 0) > BETWEEN_WORDS_MS:
            self.began_ms, self.size = from_ms, 0
        self.loud, self.size = last, self.size + size
        ms = self.size * 500 / rate
        if ms > self.longest_ms:
            self.longest_ms = ms
        if ms >= SENTENCE_MS:
            self.add_words(self.began_ms, last)

    def add_words(self, from_ms: float, last: Event) -> None:
        if self.latest and not self.first and from_ms - (self.latest.t_ms or 0) >= _ASKS_AGAIN_MS:
            self.first = self.latest
        self.latest = last


class Waits:
    """Give it each part of a kind in `KINDS`, and each stretch of steady frames."""

    KINDS = (
        *(p.MicAudio, p.InputTranscript, p.VoiceActivity, p.WaitingForInput, p.GenerationComplete),
        *(p.ClientContent, p.RealtimeText, p.ActivityEnd, p.AudioStreamEnd, p.UserSpeechEnd),
        *(p.TurnEnd, p.ToolCall, p.ToolResponse, p.Cancellation, p.InterimTranscript),
    )

    def __init__(self) -> None:
        # Each by the connection's generation.
        self._speech: defaultdict[int, Speech] = defaultdict(Speech)
        self._asked: dict[int, Event] = {}  # the first of the turns that have had no answer
        self._cut_off: dict[int, Event] = {}  # ended the turn that a typed one interrupted
        self._resumed: dict[int, Event] = {}  # when the status or the open calls last changed

    def speech(self, connection: Connection) -> Speech:
        return self._speech[connection.generation]

    def observe(self, part: p.Part, before: State, event: Event, after: State) -> None:
        was, now = before.connection, after.connection
        match part:
            case p.MicAudio(audio):
                loud = audio.db is not None and audio.db >= SPEECH_DB
                if loud and audio.rate and event.t_ms is not None and not now.turn.first_audio:
                    self.speech(now).add_loud(event.t_ms, event, audio.size, audio.rate)
            case p.TurnEnd() | p.ToolCall() | p.ToolResponse() | p.Cancellation():
                if (was.turn.status, was.calls.open) != (now.turn.status, now.calls.open):
                    self._resumed[now.generation] = event
                if now.turn.progress is event:
                    self._forget(now)
                cut_off = was.turn.interrupted_by_client and was.turn.queued
                if cut_off and now.turn.phase is Server.AWAITING_SERVER:
                    self._cut_off[now.generation] = event
            case p.GenerationComplete() | p.WaitingForInput():
                self._forget(now)
                if not now.turn.generating:  # it has finished with the request, saying nothing
                    self._asked.pop(now.generation, None)
            case p.InputTranscript() | p.InterimTranscript():
                self._transcribed(now, event)
            case p.VoiceActivity(started=True):
                speech = self.speech(now)
                speech.first = speech.latest = None
            case _ if now.turn.asked is event:
                if was.turn.asked is None:
                    self._asked.pop(now.generation, None)
                self._committed(now, part, event)

    def observe_steady(self, frames: Steady, state: State) -> None:
        run, now = frames.run, state.connection
        if now.turn.first_audio or max(run.levels) < SPEECH_DB:
            return
        # The model is not speaking, so each loud frame is the microphone's.
        loud = [at for at, level in enumerate(run.levels) if level >= SPEECH_DB]
        if loud[-1] - loud[0] == len(loud) - 1:
            times, sizes = run.times[loud[0] : loud[-1] + 1], run.sizes[loud[0] : loud[-1] + 1]
        else:
            times, sizes = [run.times[at] for at in loud], [run.sizes[at] for at in loud]
        pauses = []
        if max(map(sub, times[1:], times), default=0) > BETWEEN_WORDS_MS:
            gaps = enumerate(map(sub, times[1:], times), 1)
            pauses = [at for at, gap in gaps if gap > BETWEEN_WORDS_MS]
        for start, stop in pairwise((0, *pauses, len(times))):
            last, size = run.event(loud[stop - 1]), sum(sizes[start:stop])
            self.speech(now).add_loud(times[start], last, size, frames.mic_rate)

    def of(self, connection: Connection, state: State) -> Wait | None:
        """None if the caller is owed nothing, or the trace has no times."""
        found = (
            None
            if connection.closed or not connection.profile.takes_turns
            else self._owed(connection, state)
        )
        if found is None:
            return None
        what, start = found
        if what is not For.TOOL:
            start = _latest(start, self._resumed.get(connection.generation))
        if start is None or start.t_ms is None:
            return None
        return Wait(what, start, max(start.t_ms, connection.playback.ends_at_ms or start.t_ms))

    def _owed(self, now: Connection, state: State) -> tuple[For, Event | None] | None:
        turn = now.turn
        if now.calls.open:
            # In a log with no client frames, every call looks open.
            return (For.TOOL, turn.progress) if now.setup else None
        if state.result_since(now, turn.progress):
            return For.RESULT, None
        if turn.status is p.Status.IN_PROGRESS:
            return For.WORK, turn.progress
        if turn.asked and (asked := self._asked.get(now.generation)):
            return For.HEARD if asked.dir == "app" else For.TURN, asked
        if turn.progress and turn.progress is self._cut_off.get(now.generation):
            return For.TURN, turn.progress
        if turn.reply is Reply.STREAMING:
            called = turn.progress is not None and turn.progress.kind == p.ToolCall.kind
            return None if called else (For.REST, turn.progress)
        speech = self.speech(now)
        spoke = speech.first or speech.latest
        manual = now.setup is not None and now.setup.manual_activity
        if spoke is None or manual or _latest(spoke, turn.progress) is not spoke:
            return None
        if speech.heard:
            return For.HEARD, spoke
        may_be_echo = (spoke.t_ms or 0) <= (now.playback.ends_at_ms or -1e9) + SENTENCE_MS
        return None if may_be_echo or now.playback.reported_ms else (For.SPEECH, spoke)

    def _forget(self, connection: Connection) -> None:
        self._speech.pop(connection.generation, None)

    def _transcribed(self, now: Connection, event: Event) -> None:
        speech, since = self.speech(now), elapsed(now.turn.progress, event)
        is_new = now.turn.interrupted or speech.longest_ms >= WORD_MS
        if is_new or since is None or since >= _TRAILS_MS:
            speech.heard = event
            speech.add_words(event.t_ms or 0, event)

    def _committed(self, now: Connection, part: p.Part, event: Event) -> None:
        speech = self.speech(now)
        if isinstance(part, p.AudioStreamEnd):
            # A mute asks for an answer only if something was said before it.
            said = speech.longest_ms >= WORD_MS if now.turn.progress else speech.loud
            if not (said or speech.heard):
                return
        earlier = self._asked.get(now.generation)
        # Asking again is no progress. But a turn is due an answer where mere speech may not be.
        if earlier is None or (earlier.dir == "app" and event.dir != "app"):
            self._asked[now.generation] = event


def _latest(one: Event | None, other: Event | None) -> Event | None:
    return other if one is None or (other and other.seq > one.seq) else one
