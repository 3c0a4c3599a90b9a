"""What a trace shows around a close, and the signs of each cause in it.

A sign is a function that gives one sentence of evidence, or None if there is none.
"""

import re
from dataclasses import dataclass, field
from typing import TypeVar

from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.setup_fields import Fields, built_in_tools, fields_of
from tracekit.rules.close_causes.suspect_settings import named_in
from tracekit.text import duration

_P = TypeVar("_P", bound=p.Part)
_JUST_BEFORE_MS = 2000
_SHORTEST_AGE_MS = 10_000  # connections that are refused at once all have the same age too
_SAME_AGE = 0.03
_ABOUT_AUDIO = re.compile(r"non-audio|modalit", re.IGNORECASE)


@dataclass
class Sent:
    """What the client has sent on one connection."""

    first: Event
    last: Event | None = None  # apart from audio
    first_audio: Event | None = None
    history: Event | None = None  # that holds a turn of the model's
    empty_activity: Event | None = None  # the last activityEnd, if no audio came before it
    audio_in_activity: bool = False
    first_video: Event | None = None
    setups: list[Event] = field(default_factory=list)  # the first, and the latest of any others


@dataclass(frozen=True)
class Circumstances:
    closed: Event
    reason: str
    connection: Connection  # just before the close
    sent: Sent
    earlier_ages_ms: list[float] = field(default_factory=list)  # of those cut with the same code
    accepted_before: bool = False  # an earlier connection had this setup, its handle aside
    resumed: bool = False  # the client went on to connect again with a handle

    @property
    def setup(self) -> Fields:
        return fields_of(self.sent.setups[0].body) if self.sent.setups else {}

    @property
    def refused(self) -> bool:
        """Whether the close answers the setup."""
        return len(self.sent.setups) == 1 and not self.connection.ready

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
    refused = setup and setup.handle and seen.refused
    return "The setup asked to resume with a handle, and was refused." if refused else None


def refused_setup(seen: Circumstances) -> str | None:
    return "The setup was refused." if seen.refused and not seen.accepted_before else None


def refused_again(seen: Circumstances) -> str | None:
    known_good = seen.refused and seen.accepted_before
    return "The same setup was accepted before, so it is not the cause." if known_good else None


def second_setup(seen: Circumstances) -> str | None:
    setups = seen.sent.setups
    if len(setups) > 1 and not seen.connection.ready:
        return "The client had just sent a second setup on the same socket."
    return None


def no_modality(seen: Circumstances) -> str | None:
    setup, profile = seen.connection.setup, seen.connection.profile
    about_audio = _ABOUT_AUDIO.search(seen.reason)
    needed = about_audio or (seen.refused and profile.version == (3, 1))
    if setup and needed and not setup.modalities and not seen.connection.turn.progress:
        return "The setup has no responseModalities."
    return None


def text_reply(seen: Circumstances) -> str | None:
    setup = seen.connection.setup
    if setup and "TEXT" in setup.modalities and (seen.refused or _ABOUT_AUDIO.search(seen.reason)):
        return "The setup asks for TEXT replies."
    return None


def search_tool(seen: Circumstances) -> str | None:
    tools = [name for name in built_in_tools(seen.setup) if name.startswith("googleSearch")]
    if tools and seen.refused:
        return f"The likely cause is the {tools[0]} tool in the setup, which has its own quota."
    return None


def named_setting(seen: Circumstances) -> str | None:
    named = named_in(seen.reason, seen.setup)
    return f"The reason points at {', '.join(named)} in this setup." if named else None


def ephemeral(seen: Circumstances) -> str | None:
    opened = seen.connection.opened
    if opened and opened.credential == "ephemeral" and not seen.connection.ready:
        return "The connection used an ephemeral token, and was refused."
    return None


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
    if setup and setup.proactivity and seen.refused:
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


def first_video(seen: Circumstances) -> str | None:
    video, last = seen.sent.first_video, seen.sent.last
    if video and (last is None or last.seq <= video.seq) and seen.just_before(video):
        return "The close came right after the first video frame."
    return None


def well_formed_result(seen: Circumstances) -> str | None:
    results = seen.last_sent(p.ToolResponse)
    if results and all(result.name and not result.malformed for result in results):
        return "The last frame sent was a well-formed result."
    return None
