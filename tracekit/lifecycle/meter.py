"""Watches the reducer's steps for the moments that `measures` are made from, and for usage."""

from typing import cast

from tracekit.lifecycle.cost import Charge, Prices, price
from tracekit.lifecycle.measures import Interaction, Measures, SpeechEnd, measures_of
from tracekit.lifecycle.state import Server, State
from tracekit.lifecycle.steady import Steady
from tracekit.lifecycle.turns import typed
from tracekit.lifecycle.waiting import For, Waits
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SILENCE_DB, SPEECH_DB, Audio
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.runs import MIC

# Ways to know when the user stopped speaking, best first.
_SOURCES = ("signal", "voice_activity", "committed_turn", "mic_level")

_NOTICED_MS = 3000  # a shorter wait after speech that got no answer may follow a goodbye


class Meter:
    """Watches the reducer's steps. Every result can be read at any time."""

    def __init__(self, waits: Waits, prices: Prices | None = None) -> None:
        self._waits = waits
        self.charges: list[Charge] = []
        self._prices = prices or {}
        self._interactions: dict[int, Interaction] = {}
        self._speech_end: SpeechEnd | None = None
        self._voiced: Event | None = None
        self._barge_in: tuple[Interaction, Event] | None = None
        self._turns = 0
        self._ended: set[int] = set()  # the generations whose last wait has been counted

    def observe(self, before: State, event: Event, after: State) -> None:
        for part in event.parts:
            if type(part) is p.MicAudio:
                if (part.audio.db or 0) >= SPEECH_DB and part.audio.db is not None:
                    self._voiced = event
            else:
                self._observe(part, before, event, after)

    def observe_steady(self, before: State, frames: Steady, after: State) -> None:
        kinds, levels = frames.run.kinds, frames.run.levels
        if max(levels) >= SPEECH_DB:
            loud = (
                at
                for at in reversed(range(len(kinds)))
                if levels[at] >= SPEECH_DB and kinds[at] == MIC
            )
            last = next(loud, None)
            self._voiced = self._voiced if last is None else frames.run.event(last)
        current = self._interactions.get(after.connection.turn.interaction)
        if current and frames.model:
            played_until = before.connection.playback.ends_at_ms
            for event, (t_ms, ms) in zip(frames.model_events(), frames.model, strict=True):
                self._audio(
                    current, cast(p.ModelAudio, event.parts[0]).audio, played_until, event, after
                )
                played_until = max(t_ms, played_until or t_ms) + ms

    @property
    def interactions(self) -> int:
        return len(self._interactions)

    def measures(self, state: State) -> list[Measures]:
        return [measures_of(*numbered, state) for numbered in self._interactions.items()]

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
            ended = SpeechEnd("signal", event)
        elif isinstance(part, p.VoiceActivity) and not part.started:
            ended = SpeechEnd("voice_activity", event)
        elif turn.asked is event:
            ended = SpeechEnd("committed_turn", event)
        else:
            if isinstance(part, p.Close | p.Setup):
                self._forget(event.conn)
            return
        current = self._interactions.get(turn.interaction)
        if current and turn.phase is Server.AWAITING_SERVER:
            current.speech_end = _better(current.speech_end, ended)
        else:
            self._speech_end = _better(self._speech_end, ended)

    def _forget(self, conn: int) -> None:
        """What was said to a connection that has ended is not what the next one answers."""
        if self._speech_end and self._speech_end.event.conn == conn:
            self._speech_end = None
        if self._voiced and self._voiced.conn == conn:
            self._voiced = None

    def _begin(self, number: int, event: Event, state: State) -> None:
        ended = self._speech_end or (self._voiced and SpeechEnd("mic_level", self._voiced))
        self._interactions[number] = Interaction(event, state.connection.model, ended)
        self._speech_end = self._voiced = None

    def _charge(self, usage: p.Usage, interaction: int, event: Event, state: State) -> None:
        self._turns += 1
        model = state.connection.model
        self.charges += (
            Charge(
                *(event.seq, event.t_ms, self._turns, interaction, model),
                *(tokens.direction, tokens.modality, tokens.count),
                usd=price(tokens, model, self._prices),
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
                    self._speech_end = self._voiced = None
            case p.Interrupted():
                if current.answering or current.calls:
                    current.interrupted = True
                if before.connection.playback.queued_ms(event.t_ms):
                    speaker = self._last_to_speak() or current
                    self._barge_in = speaker, event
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
    # The server's voice activity says nothing about when a typed turn ended.
    if old is None or (old.source == "voice_activity" and typed(new.event)):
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
            asked_ms = current.speech_end.event.t_ms if current.speech_end else None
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
