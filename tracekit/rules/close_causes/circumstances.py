"""What a trace shows around a close, and the signs of each cause in it.

A sign is a function that gives one sentence of evidence, or None if there is none.
"""

from dataclasses import dataclass, field
from typing import TypeVar

from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.text import duration

_P = TypeVar("_P", bound=p.Part)
_JUST_BEFORE_MS = 2000
_SHORTEST_AGE_MS = 10_000  # connections that are refused at once all have the same age too
_SAME_AGE = 0.03


@dataclass
class Sent:
    """What the client has sent on one connection."""

    first: Event
    last: Event | None = None  # apart from audio
    first_audio: Event | None = None
    history: Event | None = None  # that holds a turn of the model's
    empty_activity: Event | None = None  # the last activityEnd, if no audio came before it
    audio_in_activity: bool = False


@dataclass(frozen=True)
class Circumstances:
    closed: Event
    connection: Connection  # just before the close
    sent: Sent
    earlier_ages_ms: list[float] = field(default_factory=list)  # of those cut with the same code

    @property
    def age_ms(self) -> float | None:
        return elapsed(self.sent.first, self.closed)

    def just_before(self, event: Event | None) -> bool:
        """Whether the model did nothing between `event` and the close, which came soon after."""
        progress = self.connection.turn.progress
        if event is None or (progress and progress.seq > event.seq):
            return False
        return (elapsed(event, self.closed) or 0) <= _JUST_BEFORE_MS

    def last_sent(self, kind: type[_P]) -> list[_P]:
        last = self.sent.last
        parts = last.parts if last and self.just_before(last) else ()
        return [part for part in parts if isinstance(part, kind)]


def resuming(seen: Circumstances) -> str | None:
    setup = seen.connection.setup
    refused = setup and setup.handle and not seen.connection.ready
    return "The setup asked to resume with a handle, and was refused." if refused else None


def refused_setup(seen: Circumstances) -> str | None:
    refused = seen.connection.setup and not seen.connection.ready
    return "The setup was refused." if refused else None


def same_age(seen: Circumstances) -> str | None:
    age = seen.age_ms or 0
    count = 1 + sum(abs(other - age) <= age * _SAME_AGE for other in seen.earlier_ages_ms)
    if count < 2 or age < _SHORTEST_AGE_MS or seen.connection.go_away:
        return None
    number = {2: "Two", 3: "Three"}.get(count, str(count))
    return f"{number} connections were cut at the same age, about {duration(age)}."


def after_go_away(seen: Circumstances) -> str | None:
    return "The server had warned with goAway." if seen.connection.go_away else None


def history(seen: Circumstances) -> str | None:
    setup, profile = seen.connection.setup, seen.connection.profile
    unannounced = setup and not setup.seeds_history and profile.since(3, 1)
    if unannounced and seen.just_before(seen.sent.history):
        return "The client had just sent history, which needs historyConfig on this model."
    return None


def proactivity(seen: Circumstances) -> str | None:
    setup = seen.connection.setup
    if setup and setup.proactivity and not seen.connection.ready:
        return "The setup has proactivity, which needs the v1alpha API."
    return None


def scheduling(seen: Circumstances) -> str | None:
    if any(result.scheduling for result in seen.last_sent(p.ToolResponse)):
        return "The last result had scheduling, which Vertex and extended thinking refuse."
    return None


def empty_activity(seen: Circumstances) -> str | None:
    ended = seen.sent.empty_activity
    if ended and (elapsed(ended, seen.closed) or 0) <= _JUST_BEFORE_MS and ended is seen.sent.last:
        return "The activity that had just ended held no audio."
    return None


def activity_marks(seen: Circumstances) -> str | None:
    setup = seen.connection.setup
    marks = [*seen.last_sent(p.ActivityStart), *seen.last_sent(p.ActivityEnd)]
    if marks and setup and not setup.manual_activity:
        return "The client marked an activity while the server's own detection was on."
    return None


def first_audio(seen: Circumstances) -> str | None:
    audio, last = seen.sent.first_audio, seen.sent.last
    nothing_since = audio and (last is None or last.seq <= audio.seq)
    if nothing_since and seen.connection.ready and seen.just_before(audio):
        return "The close came right after the first audio frame."
    return None


def well_formed_result(seen: Circumstances) -> str | None:
    results = seen.last_sent(p.ToolResponse)
    if results and all(result.name and not result.malformed for result in results):
        return "The last frame sent was a well-formed result."
    return None
