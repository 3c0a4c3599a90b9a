"""An order in words: "two calls are open and the older is cancelled"."""

import re
from collections.abc import Sequence

from tracekit.protocol import parts as p
from tracekit.protocol.messages import server_parts
from tracekit.replay.explore.grammar import FOR_GOOD, Grammar, Position
from tracekit.replay.script import steps as s

_MOST_CLAUSES = 6
_TURNS = {
    "continues": "the model ends a sentence with its work unfinished",
    "ends": "the model ends its turn",
    "interrupted": "the caller interrupts",
}
_HANDLES = {"new": "a new handle arrives", "unresumable": "an update arrives with no handle"}
_EXTRAS = {
    "usage": "usageMetadata",
    "transcript": "a transcript",
    "audio": "one more piece of audio",
    "thought": "a thought",
}
_FRAMES: dict[type[p.Part], str] = {
    p.GenerationComplete: "generationComplete arrives",
    p.ModelText: "a thought arrives with no audio",
    p.OutputTranscript: "a transcript arrives by itself",
    p.TurnEnd: "IDLE is repeated",
}


def sentence(order: s.Steps, played: int, grammar: Grammar, consequence: str) -> str:
    """`played` is how many steps were finished before the client failed one."""
    clauses, at = [], Position()
    begun = [step for step in order[played : played + 1] if not isinstance(step, s.Finish)]
    for step, after in grammar.walk((*order[:played], *begun)):
        clauses += [clause + _also(step) for clause in _clauses(step, at)]
        at = after
    if len(clauses) > _MOST_CLAUSES:
        clauses = [
            "after several other steps " + clauses[-_MOST_CLAUSES],
            *clauses[1 - _MOST_CLAUSES :],
        ]
    situation = _listed(clauses or ["the call starts"])
    joined = re.sub(r"(^|\. )([A-Z])(?=[a-z ])", _as_a_clause, consequence)
    return f"When {situation}: {joined}"


def _as_a_clause(start: re.Match[str]) -> str:
    return "; " * bool(start[1]) + start[2].lower()


def _clauses(step: s.Step, at: Position) -> list[str]:
    """Empty for a step that only waits."""
    match step:
        case s.Ask():
            return ["the caller asks for more"]
        case s.Say(parts=parts) if parts > 1:
            return [f"the model speaks with {parts} parts of audio in each frame"]
        case s.Speak():
            return ["the caller speaks while the app is connecting"]
        case s.HangUp(how):
            ends = "the caller hangs up" if how == "politely" else "the caller's line is cut"
            return [ends + " while the app is connecting" * isinstance(at.last, s.DelaySetup)]
        case s.SecondCaller():
            return ["a second caller dials"]
        case s.ReadSlowly(seconds):
            return [f"the caller reads nothing for {seconds:g} s"]
        case s.Close() if at.refusing:
            which = "each" if at.refusing >= FOR_GOOD else "the first"
            return [f"the connection ends and {which} attempt to reconnect is refused"]
        case s.Say():
            return ["the model's speech arrives in a burst" if step.at_once else "the model speaks"]
        case s.CallTools():
            return [_call(step, at)]
        case s.Cancel():
            return [_cancel(step, at)]
        case s.EndTurn(how):
            return [_TURNS[how] + " before the result" * (how == "ends" and bool(at.open))]
        case s.Pause(seconds) if seconds > 1:
            return [f"{seconds:g} s pass"]
        case s.Finish() if not at.settled:
            return ["the model gives its answer"]
        case s.Handle(kind):
            return [_HANDLES[kind]]
        case s.GoAway(seconds):
            return [f"goAway gives {seconds:g} s"]
        case s.Close(code):
            return ["the connection drops" if code == 1006 else f"the server closes with {code}"]
        case s.Send():
            return [_frame(step)]
    return []


def _call(step: s.CallTools, at: Position) -> str:
    if step.requests[0].label in at.labels:
        return "the same call arrives again" + " as a part" * step.as_part
    tools = [str(request.tool) for request in step.requests]
    if len(tools) == 1:
        return f"{tools[0]} is called" + (" too" if at.open else " next" if at.labels else "")
    if len(set(tools)) == 1:
        return (
            f"{tools[0]} is called {'twice' if len(tools) == 2 else f'{len(tools)} times'} at once"
        )
    return f"{_listed(tools)} are called together"


def _cancel(step: s.Cancel, at: Position) -> str:
    labels = [request.label for request in (*at.just_answered, *at.open)]
    late = any(request.label in step.labels for request in at.just_answered)
    if len(step.labels) == len(labels):
        which = {1: "it is", 2: "both are"}.get(len(labels), "all are")
    elif len(labels) == 2:
        which = "the older is" if step.labels[0] == labels[0] else "the newer is"
    else:
        names = _listed([f"call_{label}" for label in step.labels])
        which = f"{names} {'is' if len(step.labels) == 1 else 'are'}"
    return f"{which} cancelled" + " just after its response" * late


def _frame(step: s.Send) -> str:
    if part := next(server_parts(step.message), None):
        return _FRAMES[type(part)]
    content = step.message.get("serverContent")
    if content:
        return "a transcript arrives with no text"
    return "an empty frame arrives" if content is None else "an empty serverContent arrives"


def _also(step: s.Step) -> str:
    extras = [_EXTRAS[name] for name in getattr(step, "extras", ())]
    if isinstance(step, s.EndTurn) and step.one_frame:
        extras.append("turnComplete" if step.how == "interrupted" else "generationComplete")
    return f" (with {_listed(extras)} in the same frame)" if extras else ""


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
