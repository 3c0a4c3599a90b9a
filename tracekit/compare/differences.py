"""Where two traces part ways.

A trace is reduced to its milestones: the events that show what happened. Times, ids, words, the
chunking of audio, empty frames, usage and handles are left out, since they differ between any two
runs. Each side (server, client, app) is compared by itself, so a harmless race between two of them
is no difference. Where the order across sides does matter, the milestone says it.
"""

from bisect import bisect
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from tracekit.lifecycle import actions
from tracekit.lifecycle.state import State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.text import counted
from tracekit.trace.header import Header
from tracekit.why.story import Story

_AS_THEY_ARE = {
    p.SetupComplete: "accepts the setup",
    p.Interrupted: "reports an interruption",
    p.GoAway: "sends goAway",
    p.ContextUpdate: "updates the context",
    p.RealtimeText: "sends a user turn",
    p.ActivityEnd: "sends a user turn",
    p.ReadingStopped: "stops reading",
    p.PlaybackFlushed: "flushes playback",
    p.Fallback: "falls back",
}


class Milestone(NamedTuple):
    event: Event
    rank: int  # among the milestones of every side
    lane: str  # the side, with the app's belief apart from its other signals
    what: str
    args: str | None = None


class Difference(NamedTuple):
    side: str
    first: Milestone | None  # None: that trace has no more on this side
    second: Milestone | None


def milestones(story: Story) -> list[Milestone]:
    """Runs the story's analysis to its end."""
    analysis = story.analysis
    found: list[Milestone] = []
    turn_ends: list[int] = []
    for event in analysis.source.events():
        before, after = analysis.state, analysis.feed(event)
        story.observe(event, after)
        if after.tally.turn_completes > before.tally.turn_completes:
            turn_ends.append(event.seq)
        for part in event.parts:
            if isinstance(part, p.AppState):
                read = bisect(turn_ends, event.seq if event.read is None else event.read)
                lane, what = "busy", _busy(part, before, read)
            else:
                lane, what = event.dir, _what(part, before, after)
            if what:
                args = part.args if isinstance(part, p.ToolCall) else None
                found.append(Milestone(event, len(found), lane, what, args))
    return found


def same_values(first: Header, second: Header) -> bool:
    """Whether equal arguments look equal in both. A replay's are placeholders."""
    if "replay" in {*first.tags, *second.tags}:
        return False
    return _stored_as(first) == _stored_as(second)


def _stored_as(header: Header) -> tuple[str | None, str | None, bool]:
    """From version 3 on, the keys of arguments can be digests too."""
    return header.content, header.keys.get("digest"), (header.version or 0) >= 3


def first_difference(
    first: list[Milestone], second: list[Milestone], with_args: bool
) -> Difference | None:
    def rank(difference: Difference) -> int:
        return min(milestone.rank for milestone in difference[1:] if milestone)

    # An app that reports nothing in one of the traces has not thereby behaved differently.
    lanes = {"server", "client"} | {mark.lane for mark in first} & {mark.lane for mark in second}
    found = (next(_differences(lane, first, second, with_args), None) for lane in sorted(lanes))
    return min(filter(None, found), key=rank, default=None)


def _differences(
    lane: str, first: list[Milestone], second: list[Milestone], with_args: bool
) -> Iterator[Difference]:
    side = "app" if lane == "busy" else lane
    both = ([mark for mark in trace if mark.lane == lane] for trace in (first, second))
    for one, other in zip_longest(*both):
        if one is None or other is None or one.what != other.what:
            yield Difference(side, one, other)
        elif with_args and one.args != other.args:
            yield Difference(side, one, other._replace(what=f"{other.what} with other arguments"))


def _busy(report: p.AppState, before: State, turns_read: int) -> str | None:
    if report.busy is None or report.closing or report.busy == bool(before.connection.app.busy):
        return None
    return f"goes {'busy' if report.busy else 'ready'} after {counted(turns_read, 'turnComplete')}"


def _what(part: p.Part, before: State, after: State) -> str | None:
    match part:
        case p.Setup():
            tools = ", ".join(sorted(tool.name for tool in part.declarations)) or "no tools"
            return f"{'resumes' if part.handle else 'sets up'} {part.model} with {tools}"
        case p.ClientContent(complete=True):
            return "sends a user turn"
        case p.ToolCall():
            return f"calls {part.name}"
        case p.ToolResponse():
            call = actions.answered_by(before, part)
            result = "an interim result" if part.interim else "success" if part.ok else "an error"
            late = " after the IDLE" if call and call.while_out(after.tally).idles else ""
            return f"answers {_named(after, call and call.number)} with {result}{late}"
        case p.Cancellation() | p.ToolStarted() | p.ToolTimeout() | p.ActionConfirmed():
            call_id = part.id if isinstance(part, p.Cancellation) else part.call_id
            call = actions.signalled(after, call_id)
            return f"reports {part.kind} for {_named(after, call and call.number)}"
        case p.TurnEnd(complete=True):
            return " ".join(filter(None, ("sends turnComplete", part.status, part.reason)))
        case p.TurnEnd() if part.status != before.connection.turn.status:
            return f"sends {part.status}"
        case p.Close():
            # A client's 1011 with no reason is only how its library leaves.
            return "closes" if part.by == "client" else f"ends the connection with {part.code}"
    return _AS_THEY_ARE.get(type(part))


def _named(state: State, number: int | None) -> str:
    return f"call {number} ({state.calls[number].name})" if number else "an unknown call"
