"""What the caller of a recorded call did, as steps."""

from dataclasses import replace
from typing import NamedTuple

from tracekit.lifecycle import caller as reducer
from tracekit.protocol import parts as p
from tracekit.protocol.caller.dialects import DIALECTS, OWN_JSON, Dialect, coded
from tracekit.protocol.event import Event
from tracekit.replay.script import steps as s
from tracekit.trace.source import Source

_SECOND_CALL_SECONDS = 1.5
_REPLY = s.Say("Hello.", _SECOND_CALL_SECONDS), s.EndTurn("ends")


class CallersMoves(NamedTuple):
    """Events here are dated when they happened, which is before they were written."""

    dialect: Dialect | None
    opened: Event
    moves: list[tuple[Event, s.Step]]  # in the order of time


def callers_moves(source: Source) -> CallersMoves | None:
    """None if the trace has no caller's leg."""
    found = None
    moves: dict[object, tuple[Event, s.Step]] = {}
    caller, ready, crossed, answered = reducer.Caller(), None, False, False
    for event in (item for item in source.events_and_runs() if isinstance(item, Event)):
        match part := next(iter(event.parts), None):
            case p.CallerOpen():  # again, once the app has read a frame that shows the dialect
                opened = found.opened if found else event._replace(t_ms=part.when(event))
                found = CallersMoves(_dialect(part), opened, [])
            case p.CallerAudio():
                for stretch in part.stretches:
                    caller = reducer.spoke(caller, replace(part, stretches=(stretch,)), event)
                    if (began := caller.spoke_from_ms) is not None:
                        seconds = round((caller.spoke_until_ms or 0) - began) / 1000
                        moves[began] = event._replace(t_ms=began), s.Speak(seconds)
            case p.CallerStalled():
                moves[event.seq, "stall"] = event, s.ReadSlowly(part.ms / 1000)
            case p.CallerClose(by="caller" | "network"):
                hang_up = s.HangUp("politely" if part.by == "caller" else "abruptly")
                moves.setdefault(hang_up.key, (event._replace(t_ms=part.when(event)), hang_up))
            case p.SetupComplete():
                ready = ready or event
            case p.CallerCrossed():
                crossed = True
            case p.CallerPlayback() | p.CallerForwarded():
                crossed |= any(span.foreign for span in part.spans)
        if isinstance(part, p.CallerPlayback):
            answered |= not all(span.foreign for span in part.spans)
        answered |= isinstance(part, p.CallerCrossed) and part.voice == "model"
    if crossed and ready:  # the trace does not say when the other call began
        just_after = ready._replace(t_ms=(ready.t_ms or 0) + 0.01)
        # Either call may be the one whose speech strays, so the model speaks in both.
        steps = s.SecondCaller(_SECOND_CALL_SECONDS), *(() if answered else _REPLY)
        moves |= {step.key: (just_after, step) for step in steps}
    return found and found._replace(moves=sorted(moves.values(), key=lambda one: one[0].t_ms or 0))


def _dialect(opened: p.CallerOpen) -> Dialect | None:
    """None for a caller who did not dial."""
    known = OWN_JSON if opened.dialect == OWN_JSON.name else DIALECTS.get(opened.dialect or "")
    return coded(known, opened.encoding, opened.rate) if known and known.network else known
