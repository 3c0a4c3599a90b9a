"""One call as the observations read it."""

import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple, Self, TypeVar

from tracekit.analysis.run import Analysis
from tracekit.lifecycle.state import State
from tracekit.lifecycle.steady import Steady
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.runs import Run, is_routine
from tracekit.protocol.setup_fields import Fields, fields_of
from tracekit.report.setup import credential_of
from tracekit.settings import Settings
from tracekit.text import plain
from tracekit.trace import keys
from tracekit.trace.redaction.redactor import Redactor
from tracekit.trace.source import Source
from tracekit.why.traffic import Microphone, kinds_of
from tracekit.why.turns import Turns

_P = TypeVar("_P", bound=p.Part)
_SHORT_ID = 8


class Setup(NamedTuple):
    event: Event
    part: p.Setup
    fields: Fields  # as a hashed trace has them


class Story:
    """Give `observe` each step of the analysis, from the first. It can be read at any point."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.source = analysis, analysis.source
        self.turns, self.microphone = Turns(), Microphone()
        self.kinds: dict[tuple[str, str], int] = {}  # by side and kind: the first step
        self._events: dict[type[p.Part], list[tuple[Event, p.Part]]] = {}
        self.setups: list[Setup] = []
        self._before = analysis.state

    @classmethod
    def read(cls, source: Source, settings: Settings) -> Self:
        story = cls(Analysis(source, settings, priced=False))
        for item, state in story.analysis.steps(source.events_and_runs()):
            story.observe(item, state)
        return story

    def observe(self, item: Event | Run, after: State) -> None:
        before, self._before = self._before, after
        if isinstance(item, Run):
            if (frames := Steady(item)).mic:
                ms = sum(frames.mic_sizes) * 500 / frames.mic_rate
                self.microphone.add(frames.mic_times, frames.mic_levels, frames.mic, ms)
            return
        was = before.others.get(item.conn, before.connection)
        for part in item.parts:
            for kind in kinds_of(part, was) if item.is_frame else ():
                self.kinds.setdefault((item.dir, kind), item.seq)
            if isinstance(part, p.MicAudio):
                self.microphone.add_frame(item, part)
            elif not isinstance(part, p.ModelAudio | p.OutputTranscript | p.CallerPart):
                self._events.setdefault(type(part), []).append((item, part))
            if isinstance(part, p.Setup):
                self.setups.append(Setup(item, part, hashed_fields(self.source, item)))
        if not is_routine(item):
            self.turns.observe(item)
        elif item.kind == p.ModelAudio.kind:
            self.turns.add(item.parts[0], item)

    def each(self, kind: type[_P]) -> list[tuple[Event, _P]]:
        """Every part of this kind, with its event. Audio and its transcripts are not kept."""
        return self._events.get(kind, [])  # type: ignore[return-value]

    def between(self, kind: type[p.Part], from_ms: float, to_ms: float) -> list[Event]:
        found = self.each(kind)
        start, stop = bisect_left(found, from_ms, key=_time), bisect_right(found, to_ms, key=_time)
        return [event for event, _ in found[start:stop]]

    def commits(self) -> Iterator[Event]:
        """Each frame with which the app asks for an answer, in no order."""
        yield from (event for event, part in self.each(p.ClientContent) if part.complete)
        yield from (event for event, _ in (*self.each(p.RealtimeText), *self.each(p.ActivityEnd)))

    @cached_property
    def name(self) -> str:
        """The start of its id, or the name that someone has given its file."""
        trace_id, file = self.source.trace_id, self.source.path.name
        return trace_id[:_SHORT_ID] if trace_id in file else plain(file, 80)

    @property
    def credential(self) -> str | None:
        return credential_of(self.analysis.state)

    @property
    def setup(self) -> Setup | None:
        """The first that was accepted, or else the first."""
        accepted = (event.seq for event, _ in self.each(p.SetupComplete))
        until = next(accepted, 0)
        earlier = [one for one in self.setups if one.event.seq < until]
        return earlier[-1] if earlier else next(iter(self.setups), None)

    @property
    def fields(self) -> Fields:
        return self.setup.fields if self.setup else {}


def hashed_fields(source: Source, setup: Event) -> Fields:
    if source.header.content == "hashed":
        return fields_of(setup.body)
    return fields_of(Redactor(_digest_key()).frame("client", setup.body))


def digests_match(one: Source, other: Source) -> bool:
    """Whether `hashed_fields` gives equal texts equal digests in both."""
    ours = keys.key_id(_digest_key())
    ids = (
        s.header.keys.get("digest") if s.header.content == "hashed" else ours for s in (one, other)
    )
    return len(set(ids)) == 1


def _digest_key() -> bytes:
    return keys.stored_key("digest") or _passing_key()


@cache
def _passing_key() -> bytes:
    return secrets.token_bytes(32)


def _time(found: tuple[Event, p.Part]) -> float:
    return found[0].t_ms or 0
