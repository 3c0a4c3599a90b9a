"""Routine frames, taken many at a time.

Few routine frames change anything: the first of a reply, the first from the microphone, the first
sound after an answer. `steady_until` finds those, and they go through the reducer one by one. The
frames between them are *steady*: they only lengthen the playback queue.
"""

from collections.abc import Iterator
from itertools import compress

from tracekit.lifecycle import turns
from tracekit.lifecycle.reducer import SOUND_DB
from tracekit.lifecycle.state import State
from tracekit.protocol.event import Event
from tracekit.protocol.runs import EMPTY, MIC, MODEL, Run

_IS_MIC = bytes(code == ord(MIC) for code in range(256))


class Steady:
    """Steady frames, with the microphone's and the model's apart."""

    __slots__ = ("mic", "mic_rate", "mic_sizes", "mic_times", "model", "run")

    def __init__(self, run: Run) -> None:
        self.run = run
        _, _, kinds, times, sizes, _, templates, _ = run
        self.mic_rate = templates[MIC].rate if MIC in kinds else 0
        self.model: list[tuple[float, float]] = []  # each chunk's time, and its length in ms
        index = kinds.find(MODEL)
        while index >= 0:
            self.model.append((times[index], sizes[index] * 500 / templates[MODEL].rate))
            index = kinds.find(MODEL, index + 1)
        if self.model or EMPTY in kinds:
            mask = kinds.encode().translate(_IS_MIC)
            times, sizes = [*compress(times, mask)], [*compress(sizes, mask)]
        self.mic_times, self.mic_sizes = times, sizes
        self.mic = len(times)  # how many frames are the microphone's

    @property
    def mic_levels(self) -> list[int]:
        return [*compress(self.run.levels, self.run.kinds.encode().translate(_IS_MIC))]

    def mic_event(self, index: int) -> Event:
        indexes = [at for at, kind in enumerate(self.run.kinds) if kind == MIC]
        return self.run.event(indexes[index])

    def model_events(self) -> Iterator[Event]:
        run = self.run
        return (run.event(index) for index, kind in enumerate(run.kinds) if kind == MODEL)


def steady_until(state: State, run: Run, start: int, stop: int) -> int:
    """The index of the first frame from `start` on that is not steady, or else `stop`."""
    connection, kinds = state.connection, run.kinds
    if run.conn != connection.number:
        return start
    if (index := kinds.find(MODEL, start, stop)) >= 0 and not turns.mid_reply(connection):
        stop = index
    mic = connection.mic
    if not mic.streaming:
        index = kinds.find(MIC, start, stop)
        return stop if index < 0 else index
    if mic.answered and not connection.turn.generating and start < stop:
        levels = run.levels[start:stop]  # the model is not speaking, so none of them is its own
        if max(levels) >= SOUND_DB:
            return start + next(at for at, level in enumerate(levels) if level >= SOUND_DB)
    return stop


def reduce_steady(state: State, frames: Steady) -> State:
    """The same as `reduce` over each of the frames."""
    if not frames.model:
        return state
    run = frames.run
    return turns.more_audio(state, frames.model, run.event(run.kinds.rfind(MODEL)))
