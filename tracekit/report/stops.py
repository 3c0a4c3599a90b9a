"""Where each kind of event, each call and each change of state is, for jumps and breakpoints."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection, State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.engine.rule import Finding

_FIELDS: dict[str, Callable[[Connection], object]] = {
    "server": lambda now: now.server,
    "status": lambda now: now.turn.status,
    "interaction": lambda now: now.turn.interaction,
    "open_calls": lambda now: now.calls.open,
    "playback": lambda now: (now.playback.epoch, now.playback.reported_ms),
    "mic": lambda now: (now.mic.streaming, now.mic.in_activity, now.app.mic),
    "connection": lambda now: (now.generation, now.ready, now.has_handle, now.go_away, now.close),
    "busy": lambda now: now.app.busy,
    "pending": lambda now: now.app.pending,
}
_AUDIO = (p.MicAudio, p.ModelAudio)


class Breakpoint(NamedTuple):
    on: str  # kind, call, rule or field
    name: str

    def __str__(self) -> str:
        return f"{self.on} {self.name}"


TURNS = [
    Breakpoint("kind", part.kind)
    for part in (p.ClientContent, p.RealtimeText, p.ActivityEnd, p.UserSpeechEnd, p.TurnEnd)
]
CALLS = [Breakpoint("kind", p.ToolCall.kind)]


class Stops:
    def __init__(self) -> None:
        self.kinds: defaultdict[str, array[int]] = defaultdict(partial(array, "I"))
        self.fields: defaultdict[str, array[int]] = defaultdict(partial(array, "I"))
        self.call_ids: defaultdict[str, list[int]] = defaultdict(list)
        self._values: dict[str, object] = {}

    def observe(self, index: int, before: State, event: Event, after: State) -> None:
        self.kinds[event.kind].append(index)
        for part in event.parts:
            if part.kind != event.kind:
                self.kinds[part.kind].append(index)
            if not isinstance(part, _AUDIO):
                call_id = getattr(part, "id", None) or getattr(part, "call_id", None)
                if call_id:
                    self.call_ids[call_id].append(index)
        if after is not before:
            known = self._values or {
                name: read(before.connection) for name, read in _FIELDS.items()
            }
            self._values = {name: read(after.connection) for name, read in _FIELDS.items()}
            if self._values != known:
                for name, value in self._values.items():
                    if value != known[name]:
                        self.fields[name].append(index)

    def offered(
        self, findings: Iterable[Finding], calls: Iterable[Call], index_of: Callable[[int], int]
    ) -> dict[Breakpoint, Sequence[int]]:
        """Every breakpoint that the trace offers, with the indexes at which it stops."""
        rules: defaultdict[str, list[int]] = defaultdict(list)
        for finding in findings:
            rules[finding.rule].append(index_of(finding.seq))
        labels: defaultdict[str, set[int]] = defaultdict(set)
        for call in calls:
            moments = (index_of(one.seq) for one in call if isinstance(one, Event))
            labels[call.label].update(moments, self.call_ids.get(call.id or "", ()))
        groups = {
            "rule": rules.items(),
            "field": self.fields.items(),
            "kind": self.kinds.items(),
            "call": [(label, sorted(indexes)) for label, indexes in labels.items()],
        }
        return {Breakpoint(on, name): at for on, group in groups.items() for name, at in group}


def nearest(places: Iterable[Sequence[int]], index: int, direction: int) -> int | None:
    """The closest index in any of these sorted lists that lies after `index`, or before it."""
    if direction > 0:
        later = (one[at] for one in places if (at := bisect_right(one, index)) < len(one))
        return min(later, default=None)
    return max((one[at - 1] for one in places if (at := bisect_left(one, index))), default=None)
