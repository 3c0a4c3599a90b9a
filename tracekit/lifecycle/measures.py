"""Latencies per interaction, from the end of the user's speech. Unknown is None, never 0."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.cost import Charge, Prices, price
from tracekit.lifecycle.state import Server, State
from tracekit.lifecycle.turns import typed
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SILENCE_DB, SPEECH_DB, Audio
from tracekit.protocol.event import Event, elapsed

# Ways to know when the user stopped speaking, best first.
_SOURCES = ("signal", "voice_activity", "committed_turn", "mic_level")

# The durations of `Measures`, and what to call them.
LATENCIES = {
    "first_audio_ms": "first audio",
    "first_substantive_ms": "first answer",
    "task_complete_ms": "task complete",
    "longest_silence_ms": "longest silence",
    "barge_in_stop_ms": "barge-in stop",
    "tool_ms": "tool time",
}


class _Cue(NamedTuple):
    source: str
    event: Event


@dataclass(frozen=True, slots=True)
class Measures:
    interaction: int
    conn: int
    model: str | None
    seq: int
    speech_end_ms: float | None
    speech_end_source: str | None
    first_audio_ms: float | None
    first_substantive_ms: float | None
    task_complete_ms: float | None
    longest_silence_ms: float | None
    barge_in_stop_ms: float | None
    tool_ms: float | None
    calls: int
    interrupted: bool


@dataclass(slots=True)
class _Interaction:
    first: Event
    model: str | None
    cue: _Cue | None
    answering: bool = False
    first_audio: Event | None = None
    answer: Event | None = None  # the first audio that nothing later has shown to be filler
    set_aside: Event | None = None  # the answer after all, should the model say no more
    complete: Event | None = None
    silence_ms: float = 0.0
    hushed_ms: float | None = None  # since when the caller has heard only silent audio
    interrupted: bool = False
    barge_in_stop_ms: float | None = None
    calls: list[int] = field(default_factory=list)


class Meter:
    """Watches the reducer's steps. Every result can be read at any time."""

    def __init__(self, prices: Prices | None = None) -> None:
        self.charges: list[Charge] = []
        self._prices = prices or {}
        self._interactions: dict[int, _Interaction] = {}
        self._cue: _Cue | None = None
        self._voiced: Event | None = None
        self._barge_in: tuple[_Interaction, Event] | None = None
        self._turns = 0

    def observe(self, before: State, event: Event, after: State) -> None:
        for part in event.parts:
            if type(part) is p.MicAudio:
                if (part.audio.db or 0) >= SPEECH_DB and part.audio.db is not None:
                    self._voiced = event
            else:
                self._observe(part, before, event, after)

    def measures(self, state: State) -> list[Measures]:
        return [_measures(*numbered, state) for numbered in self._interactions.items()]

    def _observe(self, part: p.Part, before: State, event: Event, after: State) -> None:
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

    def _hear(self, part: p.Part, event: Event, state: State) -> None:
        turn = state.connection.turn
        if isinstance(part, p.UserSpeechEnd):
            cue = _Cue("signal", event)
        elif isinstance(part, p.VoiceActivity) and not part.started:
            cue = _Cue("voice_activity", event)
        elif turn.asked is event:
            cue = _Cue("committed_turn", event)
        else:
            if isinstance(part, p.Close | p.Setup):
                self._forget(event.conn)
            return
        current = self._interactions.get(turn.interaction)
        if current and turn.phase is Server.AWAITING_SERVER:
            current.cue = _better(current.cue, cue)
        else:
            self._cue = _better(self._cue, cue)

    def _forget(self, conn: int) -> None:
        """What was said to a connection that has ended is not what the next one answers."""
        if self._cue and self._cue.event.conn == conn:
            self._cue = None
        if self._voiced and self._voiced.conn == conn:
            self._voiced = None

    def _begin(self, number: int, event: Event, state: State) -> None:
        cue = self._cue or (self._voiced and _Cue("mic_level", self._voiced))
        self._interactions[number] = _Interaction(event, state.connection.model, cue)
        self._cue = self._voiced = None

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
        self, current: _Interaction, part: p.Part, before: State, event: Event, after: State
    ) -> None:
        match part:
            case p.ModelAudio(audio):
                _silence(current, audio, before, event)
                _audio(current, event, after)
                # From here on, playback that stops is the next answer's.
                if self._barge_in and self._barge_in[0] is not current:
                    self._barge_in = None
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
                    self._cue = self._voiced = None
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

    def _last_to_speak(self) -> _Interaction | None:
        return next((one for one in reversed(self._interactions.values()) if one.answering), None)


def _better(old: _Cue | None, new: _Cue) -> _Cue:
    # The server's ear says nothing about when a typed turn ended.
    if old is None or (old.source == "voice_activity" and typed(new.event)):
        return new
    return old if _SOURCES.index(old.source) < _SOURCES.index(new.source) else new


def _silence(current: _Interaction, audio: Audio, before: State, event: Event) -> None:
    """Silence runs from the end of what was last played, and on through audio that is silent."""
    if event.t_ms is None:
        return
    played_until = before.connection.playback.ends_at_ms
    if current.answering and played_until is not None:
        current.silence_ms = max(current.silence_ms, event.t_ms - played_until)
    if audio.db is not None and audio.db <= SILENCE_DB:
        if current.hushed_ms is None:
            asked_ms = current.cue.event.t_ms if current.cue else None
            current.hushed_ms = played_until if current.answering else asked_ms
    elif current.hushed_ms is not None:
        starts = max(event.t_ms, played_until or event.t_ms)
        current.silence_ms = max(current.silence_ms, starts - current.hushed_ms)
        current.hushed_ms = None


def _audio(current: _Interaction, event: Event, after: State) -> None:
    current.answering = True
    current.complete = None
    current.first_audio = current.first_audio or event
    if current.answer is None and not any(after.calls[n].is_open for n in current.calls):
        current.answer = event


def _done(current: _Interaction, state: State) -> bool:
    """The model is idle, was not cut off, and owes nothing for this interaction's calls."""
    connection = state.connection
    if connection.turn.interrupted or connection.turn.phase is Server.IN_PROGRESS:
        return False
    explicit = connection.turn.status is p.Status.IDLE
    owed = connection.calls.open + (() if explicit else connection.calls.unspoken)
    return not any(number in owed for number in current.calls)


def _tool_ms(calls: list[Call]) -> float | None:
    """Time with at least one call out, so that parallel calls count once."""
    total, covered = 0.0, float("-inf")
    for call in calls:
        end = call.response or call.abandoned
        if end is None or end.t_ms is None or call.issued.t_ms is None:
            return None
        total += max(0.0, end.t_ms - max(covered, call.issued.t_ms))
        covered = max(covered, end.t_ms)
    return total if calls else None


def _measures(number: int, interaction: _Interaction, state: State) -> Measures:
    cue = interaction.cue

    def since_speech(event: Event | None) -> float | None:
        ms = elapsed(cue and cue.event, event)
        return None if ms is None or ms < 0 else ms

    first_audio = since_speech(interaction.first_audio)
    answer = interaction.answer or (interaction.complete and interaction.set_aside)
    return Measures(
        interaction=number,
        conn=interaction.first.conn,
        model=interaction.model,
        seq=interaction.first.seq,
        speech_end_ms=cue.event.t_ms if cue else None,
        speech_end_source=cue.source if cue else None,
        first_audio_ms=first_audio,
        first_substantive_ms=since_speech(answer),
        task_complete_ms=since_speech(interaction.complete),
        longest_silence_ms=None
        if first_audio is None
        else max(first_audio, interaction.silence_ms),
        barge_in_stop_ms=interaction.barge_in_stop_ms,
        tool_ms=_tool_ms([state.calls[call] for call in interaction.calls]),
        calls=len(interaction.calls),
        interrupted=interaction.interrupted,
    )
