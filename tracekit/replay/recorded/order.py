"""Keeps the recorded order of events when a tool answers sooner than it did.

Given a placeholder, a tool often fails at once, and its call is over before the frame that the
client mishandled. Sent in one burst with the call, that frame is read before any tool can answer.
"""

from collections.abc import Iterable, Iterator

from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.replay.recorded.steps import Action, Plan
from tracekit.rules.engine.rule import Finding

_STOPS_A_TOOL = (p.Cancellation, p.Interrupted, p.GoAway)


def calls_involved(plan: Plan, finding: Finding) -> Iterator[Call]:
    """Those that were open at some moment between its first evidence and itself."""
    first = min((finding.seq, *finding.related))
    for call in plan.calls:
        end = call.response or call.abandoned
        if call.issued.seq <= finding.seq and (end is None or end.seq >= first):
            yield call


def frames_while_open(plan: Plan, call: Call, until: int) -> list[Event]:
    """What the server sent between the call and its response, up to step `until`."""
    last = min(until, call.response.seq) if call.response else until
    steps = (step for step in plan.steps if step.action in (Action.SEND, Action.CLOSE))
    return [step.event for step in steps if call.issued.seq < step.event.seq <= last]


def stops_a_tool(event: Event) -> bool:
    return any(isinstance(part, _STOPS_A_TOOL) for part in event.parts)


def to_send_early(plan: Plan, involved: Iterable[tuple[Call, int]], boldly: bool) -> frozenset[int]:
    """The steps to send with no pause, for each call up to the step that is given with it.

    A cancellation that comes before its tool has started can hide a fault, so only `boldly`.
    """
    early = set()
    for call, until in involved:
        for event in frames_while_open(plan, call, until):
            idle = any(
                type(one) is p.TurnEnd and one.status is p.Status.IDLE for one in event.parts
            )
            if idle or not event.is_frame or (stops_a_tool(event) and not boldly):
                break  # no client could have answered before it
            early.add(event.seq)
    return frozenset(early)
