"""Watches the reducer's steps for what `measures` and `silences` are made from, and for usage."""

from itertools import compress
from typing import cast

from tracekit.lifecycle.cost import Charge, Prices, price
from tracekit.lifecycle.measures import Interaction, Measures, SpeechEnd, measures_of
from tracekit.lifecycle.moments import Moments
from tracekit.lifecycle.state import Server, State
from tracekit.lifecycle.steady import Steady
from tracekit.lifecycle.turns import typed
from tracekit.lifecycle.waiting import For, Waits
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SILENCE_DB, SPEECH_DB, Audio
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.runs import MIC

# Ways to know when the user stopped speaking, best first.
_SOURCES = ("mic_level", "signal", "voice_activity", "committed_turn")

_NOTICED_MS = 3000  # a shorter wait after speech that got no answer may follow a goodbye


class Meter:
    """Watches the reducer's steps. Every result can be read at any time."""

    def __init__(self, waits: Waits, prices: Prices | None, started_at: str | None) -> None:
        """`prices` are the user's own. With None, tokens are counted and not priced."""
        self._waits, self._started_at = waits, started_at
        self.moments = Moments()
        self.charges: list[Charge] = []
        self._prices = prices
        self._interactions: dict[int, Interaction] = {}
        self._speech_end: SpeechEnd | None = None
        self._voiced: Event | None = None  # the latest loud frame that no interaction has taken
        self._taken_until = 0  # the step up to which speech belongs to earlier interactions
        self._barge_in: tuple[Interaction, Event] | None = None
        self._turns = 0
        self._ended: set[int] = set()  # the generations whose last wait has been counted

    def observe(self, before: State, event: Event, after: State) -> None:
        for part in event.parts:
            if type(part) is p.MicAudio:
                if part.audio.db is not None and part.audio.db >= SPEECH_DB:
                    self._voiced, t_ms = event, event.t_ms
                    if t_ms is not None:
                        self.moments.voice.add(t_ms, t_ms, event.seq, part.audio.ms)
            else:
                self.moments.observe(part, event, after)
                self._observe(part, before, event, after)

    def observe_steady(self, before: State, frames: Steady, after: State) -> None:
        run = frames.run
        if frames.mic and max(run.levels) >= SPEECH_DB:
            self._hear_steady(frames)
        if not frames.model:
            return
        current = self._interactions.get(after.connection.turn.interaction)
        played_until, player = before.connection.playback.ends_at_ms, self.moments.player
        for event, (t_ms, ms) in zip(frames.model_events(), frames.model, strict=True):
            audio = cast(p.ModelAudio, event.parts[0]).audio
            player.add(event, t_ms, audio)
            if current:
                self._audio(current, audio, played_until, event, after)
            played_until = max(t_ms, played_until or t_ms) + ms

    def _hear_steady(self, frames: Steady) -> None:
        run = frames.run
        loud = [*compress(range(len(run.kinds)), map(SPEECH_DB.__le__, run.levels))]
        if frames.model:
            loud = [at for at in loud if run.kinds[at] == MIC]
        if loud:
            self._voiced = run.event(loud[-1])
            self.moments.voice.add_run(run, loud, frames.mic_rate)

    @property
    def interactions(self) -> int:
        return len(self._interactions)

    def measures(self, state: State) -> list[Measures]:
        return [*measures_of(self._interactions, state, self.moments.line)]

    def _observe(self, part: p.Part, before: State, event: Event, after: State) -> None:
        if isinstance(part, p.Close | p.HangUp):
            self._call_ends(before, event, after)
        self._hear(part, event, after)
        number = after.connection.turn.interaction
        if number and number not in self._interactions:
            self._begin(number, event, after)
        # The end of a turn that was cut off belongs to the interaction that it was part of.
        if before.connection.generation == after.connection.generation and isinstance(
            part, p.TurnEnd | p.Usage | p.Interrupted
        ):
            ending = before.connection.turn
            if ending.phase is not Server.IDLE:
                number = ending.interaction
        if isinstance(part, p.Usage):
            self._charge(part, number, event, after)
        if current := self._interactions.get(number):
            self._advance(current, part, before, event, after)

    def _call_ends(self, before: State, event: Event, after: State) -> None:
        """A wait that no audio ever ends is silence too."""
        was = (
            before.connection
            if before.connection.number == event.conn
            else before.others.get(event.conn)
        )
        wait = self._waits.of(was, before) if was and was.generation not in self._ended else None
        if was is None or wait is None or event.t_ms is None:
            return
        self._ended.add(was.generation)
        waited, number = event.t_ms - wait.silent_from_ms, was.turn.interaction
        if wait.what in (For.HEARD, For.SPEECH) and was.turn.phase is Server.IDLE:
            if waited < _NOTICED_MS or (wait.what is For.SPEECH and was.may_ignore_speech):
                return
            # The server never began this interaction. A later connection's first one continues it.
            number = after.tally.new_turns + 1
            if number not in self._interactions:
                self._begin(number, wait.start, after)
        if waited > 0 and (current := self._interactions.get(number)):
            current.last_wait_ms = max(waited, current.last_wait_ms or 0)

    def _hear(self, part: p.Part, event: Event, state: State) -> None:
        turn = state.connection.turn
        if isinstance(part, p.UserSpeechEnd):
            source = "signal"
        elif isinstance(part, p.VoiceActivity) and not part.started:
            source = "voice_activity"
        elif turn.asked is event:
            source = "committed_turn"
        else:
            if isinstance(part, p.Close | p.Setup):
                self._forget(event)
            return
        ended = self._from_speech(SpeechEnd(source, event.t_ms, event), state)
        current = self._interactions.get(turn.interaction)
        if current and turn.phase is Server.AWAITING_SERVER:
            current.speech_end = _better(current.speech_end, ended)
        else:
            self._speech_end = _better(self._speech_end, ended)

    def _from_speech(self, marked: SpeechEnd, state: State) -> SpeechEnd:
        """The caller's wait starts when they stop speaking, however late that is marked."""
        words = None if typed(marked.event) else self.moments.voice.words_since(self._taken_until)
        if words is None or marked.t_ms is None or words.end_ms >= marked.t_ms:
            return marked
        is_echo = words.end_ms < (state.connection.playback.ends_at_ms or words.end_ms)
        return marked if is_echo else SpeechEnd("mic_level", words.end_ms, marked.event)

    def _forget(self, event: Event) -> None:
        """What was said to a connection that has ended is not what the next one answers."""
        conn = event.conn
        if self._speech_end and self._speech_end.event.conn == conn:
            self._speech_end = None
        if self._voiced and self._voiced.conn == conn:
            self._voiced, self._taken_until = None, event.seq

    def _begin(self, number: int, event: Event, state: State) -> None:
        voiced = self._voiced
        ended = self._speech_end or (voiced and SpeechEnd("mic_level", voiced.t_ms, voiced))
        self._interactions[number] = Interaction(event, state.connection.model, ended)
        self._take_speech(event)

    def _take_speech(self, event: Event) -> None:
        self._speech_end = self._voiced = None
        self._taken_until = event.seq

    def _charge(self, usage: p.Usage, interaction: int, event: Event, state: State) -> None:
        self._turns += 1
        model, prices = state.connection.model, self._prices
        self.charges += (
            Charge(
                *(event.seq, event.t_ms, self._turns, interaction, model),
                *(tokens.direction, tokens.modality, tokens.count),
                usd=None if prices is None else price(tokens, model, prices, self._started_at),
            )
            for tokens in usage.tokens
        )

    def _advance(
        self, current: Interaction, part: p.Part, before: State, event: Event, after: State
    ) -> None:
        match part:
            case p.ModelAudio(audio):
                self._audio(current, audio, before.connection.playback.ends_at_ms, event, after)
            case p.ToolCall() if len(after.calls) > len(before.calls):
                new = range(len(before.calls) + 1, len(after.calls) + 1)
                current.calls += (number for number in new if number not in current.calls)
                current.set_aside = current.answer or current.set_aside
                current.answer = current.complete = None
            case p.ToolResponse():
                if not part.silent:
                    current.set_aside = None
                elif _done(current, after):
                    current.complete = event
            case p.TurnEnd():
                turn = after.connection.turn
                if part.status is p.Status.IN_PROGRESS and not turn.generating:
                    current.set_aside = current.answer or current.set_aside
                    current.answer = None
                if turn.ended is not event:
                    return  # a status that repeats
                if _done(current, after) and current.complete is None:
                    current.complete = event
                if after.server is Server.IDLE and not turn.interrupted:
                    self._take_speech(event)
            case p.Interrupted():
                if current.answering or current.calls:
                    current.interrupted = True
                if before.connection.playback.queued_ms(event.t_ms):
                    speaker = self._last_to_speak() or current
                    self._barge_in = speaker, event
            case p.CallerFlush() if self._barge_in:
                (speaker, interrupted), self._barge_in = self._barge_in, None
                speaker.barge_in_stop_ms = max(0.0, part.when(event) - (interrupted.t_ms or 0))
            case p.PlaybackFlushed() | p.PlaybackDrained() | p.AppState(playback_ms=0):
                if self._barge_in:
                    speaker, interrupted = self._barge_in
                    speaker.barge_in_stop_ms = elapsed(interrupted, event)
                    self._barge_in = None

    def _audio(
        self,
        current: Interaction,
        audio: Audio,
        played_until: float | None,
        event: Event,
        after: State,
    ) -> None:
        _silence(current, audio, played_until, event)
        current.answering = True
        current.complete = None
        current.first_audio = current.first_audio or event
        if current.answer is None and not any(after.calls[n].is_open for n in current.calls):
            current.answer = event
        # From here on, playback that stops is the next answer's.
        if self._barge_in and self._barge_in[0] is not current:
            self._barge_in = None

    def _last_to_speak(self) -> Interaction | None:
        return next((one for one in reversed(self._interactions.values()) if one.answering), None)


def _better(old: SpeechEnd | None, new: SpeechEnd) -> SpeechEnd:
    # Speech says nothing about when a typed turn ended.
    if old is None or (old.source in ("mic_level", "voice_activity") and typed(new.event)):
        return new
    return old if _SOURCES.index(old.source) < _SOURCES.index(new.source) else new


def _silence(current: Interaction, audio: Audio, played_until: float | None, event: Event) -> None:
    """Silence runs from the end of what was last played, and on through audio that is silent."""
    if event.t_ms is None:
        return
    if current.answering and played_until is not None:
        current.silence_ms = max(current.silence_ms, event.t_ms - played_until)
    if audio.db is not None and audio.db <= SILENCE_DB:
        if current.silent_since_ms is None:
            asked_ms = current.speech_end.t_ms if current.speech_end else None
            current.silent_since_ms = played_until if current.answering else asked_ms
    elif current.silent_since_ms is not None:
        starts = max(event.t_ms, played_until or event.t_ms)
        current.silence_ms = max(current.silence_ms, starts - current.silent_since_ms)
        current.silent_since_ms = None


def _done(current: Interaction, state: State) -> bool:
    """The model is idle, was not cut off, and owes nothing for this interaction's calls."""
    connection = state.connection
    if connection.turn.interrupted or connection.turn.phase is Server.IN_PROGRESS:
        return False
    explicit = connection.turn.status is p.Status.IDLE
    owed = connection.calls.open + (() if explicit else connection.calls.unspoken)
    return not any(number in owed for number in current.calls)
