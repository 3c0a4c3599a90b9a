"""A silence in which the caller was owed something, and each owner's part of it."""

from enum import StrEnum
from typing import NamedTuple

from tracekit.lifecycle.moments import Owner
from tracekit.protocol.places import Place


class Ending(StrEnum):
    REPLY = "reply"
    CALLER_SPOKE = "caller_spoke"
    MODEL_FINISHED = "model_finished"  # with nothing more to say
    HANG_UP = "hang_up"
    DISCONNECT = "disconnect"
    TRACE_END = "trace_end"


class Wait(NamedTuple):
    """One owner's part of a silence."""

    owner: Owner
    start_ms: float
    end_ms: float
    seq: int  # the step at which it began, or the last before it
    tool: str | None = None
    at: tuple[Place, ...] = ()
    estimated: bool = False  # the server did not say when it noticed the end of speech

    @property
    def ms(self) -> float:
        return self.end_ms - self.start_ms


class Silence(NamedTuple):
    waits: tuple[Wait, ...]
    ended_by: Ending
    requested: bool  # it began with the caller's request, and not partway through the answer
    optional: bool  # the model was free to take the caller's speech as not meant for it

    @property
    def start_ms(self) -> float:
        return self.waits[0].start_ms

    @property
    def end_ms(self) -> float:
        return self.waits[-1].end_ms

    @property
    def ms(self) -> float:
        return self.end_ms - self.start_ms
