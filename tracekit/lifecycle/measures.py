"""Latencies per interaction, from the end of the user's speech. Unknown is None, never 0."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.line import Line
from tracekit.lifecycle.state import State
from tracekit.lifecycle.turns import typed
from tracekit.protocol.event import Event

# The durations of `Measures`, and what to call them.
LATENCIES = {
    "first_audio_ms": "first audio",
    "first_substantive_ms": "first answer",
    "task_complete_ms": "task complete",
    "longest_silence_ms": "longest silence",
    "barge_in_stop_ms": "barge-in stop",
    "tool_ms": "tool time",
}


class SpeechEnd(NamedTuple):
    source: str
    t_ms: float | None
    event: Event  # that shows it, or that ended the turn later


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
class Interaction:
    """The moments of one interaction, as the meter meets them."""

    first: Event
    model: str | None
    speech_end: SpeechEnd | None
    answering: bool = False
    first_audio: Event | None = None
    answer: Event | None = None  # the first audio that nothing later has shown to be filler
    set_aside: Event | None = None  # the answer after all, should the model say no more
    complete: Event | None = None
    silence_ms: float = 0.0
    last_wait_ms: float | None = None  # the silence that the connection ended in
    silent_since_ms: float | None = None  # since when the caller has heard only silent audio
    interrupted: bool = False
    barge_in_stop_ms: float | None = None
    calls: list[int] = field(default_factory=list)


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


def measures_of(
    interactions: Mapping[int, Interaction], state: State, line: Line
) -> Iterator[Measures]:
    begun = [one.first.t_ms or 0 for one in interactions.values()]
    for at, (number, interaction) in enumerate(interactions.items()):
        ended = interaction.speech_end
        if line.opened and ended and ended.t_ms is not None and not typed(ended.event):
            spoke_ms = line.spoke_until(begun[at - 1] if at else -inf, ended.t_ms)
            ended = ended if spoke_ms is None else SpeechEnd("caller", spoke_ms, ended.event)
        next_ms = begun[at + 1] if at + 1 < len(begun) else inf
        yield _measures(number, interaction, ended, state, line, next_ms)


def _measures(
    number: int,
    interaction: Interaction,
    ended: SpeechEnd | None,
    state: State,
    line: Line,
    next_ms: float,
) -> Measures:
    """`next_ms` is when the next interaction began."""

    def since_speech(event: Event | None, is_audio: bool = True) -> float | None:
        t_ms = event and event.t_ms
        if is_audio and t_ms is not None:
            t_ms = line.heard_from(t_ms, next_ms if t_ms < next_ms else inf)
        if ended is None or ended.t_ms is None or t_ms is None:
            return None
        return t_ms - ended.t_ms if t_ms >= ended.t_ms else None

    first_audio = since_speech(interaction.first_audio)
    answer = interaction.answer or (interaction.complete and interaction.set_aside)
    known = [ms for ms in (first_audio, interaction.last_wait_ms) if ms is not None]
    known += [interaction.silence_ms] if known else []
    return Measures(
        interaction=number,
        conn=interaction.first.conn,
        model=interaction.model,
        seq=interaction.first.seq,
        speech_end_ms=ended.t_ms if ended else None,
        speech_end_source=ended.source if ended else None,
        first_audio_ms=first_audio,
        first_substantive_ms=since_speech(answer),
        task_complete_ms=since_speech(interaction.complete, is_audio=False),
        longest_silence_ms=max(known) if known else None,
        barge_in_stop_ms=interaction.barge_in_stop_ms,
        tool_ms=_tool_ms([state.calls[call] for call in interaction.calls]),
        calls=len(interaction.calls),
        interrupted=interaction.interrupted,
    )
