"""A recording's script at another speed, or with some of its frames sent early.

Given a placeholder, a tool often fails at once, and its call is over before the frame that the
client mishandled. Sent in one burst with the call, that frame is read before any tool can answer.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.messages import server_parts
from tracekit.replay.deadlines import GRACE
from tracekit.replay.script import steps as s
from tracekit.replay.script.from_trace import Recording
from tracekit.rules.engine.rule import Finding

_STOPS_A_TOOL = (p.Cancellation, p.Interrupted, p.GoAway)


def paced(script: s.Script, speed: float, early: frozenset[int] = frozenset()) -> s.Script:
    """The frames of the steps in `early` are sent with no pause before them."""
    openings = {at: replace(one, delay=one.delay / speed) for at, one in script.openings.items()}
    return replace(script, steps=tuple(_steps(script.steps, speed, early)), openings=openings)


def _steps(steps: s.Steps, speed: float, early: frozenset[int]) -> Iterator[s.Step]:
    def deadline(seconds: float) -> float:
        """No speed may make it impossible for the client."""
        return max(seconds / speed, min(seconds, GRACE))

    owed = 0.0
    for step in steps:
        owed += step.gap / speed
        gap = 0.0 if step.seq in early or not step.gap else owed
        owed = owed if step.seq in early else 0.0
        if isinstance(step, s.Close):
            step = replace(step, notice=deadline(step.notice))
        elif isinstance(step, s.Send) and speed != 1:
            for part in server_parts(step.message):
                if isinstance(part, p.GoAway) and part.time_left_ms:
                    left = {"timeLeft": f"{math.ceil(deadline(part.time_left_ms / 1000))}s"}
                    step = replace(step, message=step.message | {"goAway": left})
        yield replace(step, gap=gap)


def calls_involved(recording: Recording, finding: Finding) -> Iterator[tuple[str, Call]]:
    """With its label, each that was open at some moment from its first evidence up to itself."""
    first = min((finding.seq, *finding.related))
    for label, call in recording.calls.items():
        end = call.response or call.abandoned
        if call.issued.seq <= finding.seq and (end is None or end.seq >= first):
            yield label, call


def frames_while_open(recording: Recording, call: Call, until: int) -> list[Event]:
    """What the server sent between the call and its response, up to step `until`."""
    last = min(until, call.response.seq) if call.response else until
    return [event for event in recording.sent if call.issued.seq < event.seq <= last]


def stops_a_tool(event: Event) -> bool:
    return any(isinstance(part, _STOPS_A_TOOL) for part in event.parts)


def to_send_early(
    recording: Recording, involved: Iterable[tuple[Call, int]], boldly: bool
) -> frozenset[int]:
    """The steps to send with no pause, for each call up to the step that is given with it.

    A cancellation that comes before its tool has started can hide a fault, so only `boldly`.
    """
    early = set()
    for call, until in involved:
        for event in frames_while_open(recording, call, until):
            idle = event.turn_end and event.turn_end.status is p.Status.IDLE
            if idle or not event.is_frame or (stops_a_tool(event) and not boldly):
                break  # no client could have answered before it
            early.add(event.seq)
    return frozenset(early)
