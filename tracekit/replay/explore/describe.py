"""An order in words: "two calls are open and the older is cancelled"."""

import re
from collections.abc import Sequence

from tracekit.protocol import parts as p
from tracekit.protocol.messages import server_parts
from tracekit.replay.explore.grammar import Grammar, Order, Position
from tracekit.replay.scenarios.steps import Step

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


def sentence(order: Order, played: int, grammar: Grammar, consequence: str) -> str:
    """`played` is how many steps were finished before the client failed one."""
    clauses, at = [], Position()
    begun = [step for step in order[played : played + 1] if step.action != "finish"]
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


def _clauses(step: Step, at: Position) -> list[str]:
    """Empty for a step that only waits."""
    match step.action:
        case "caller":
            return ["the caller asks for more"]
        case "say":
            return ["the model's speech arrives in a burst" if step.at_once else "the model speaks"]
        case "call":
            return [_call(step, at)]
        case "cancel":
            return [_cancel(step, at)]
        case "turn":
            return [
                _TURNS[step.value] + " before the result" * (step.value == "ends" and bool(at.open))
            ]
        case "pause" if step.value > 1:
            return [f"{step.value:g} s pass"]
        case "finish" if not at.settled:
            return ["the model gives its answer"]
        case "handle":
            return [_HANDLES[step.value]]
        case "go_away":
            return [f"goAway gives {step.value:g} s"]
        case "close":
            return [
                "the connection drops"
                if step.value == 1006
                else f"the server closes with {step.value}"
            ]
        case "send":
            return [_frame(step)]
    return []


def _call(step: Step, at: Position) -> str:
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


def _cancel(step: Step, at: Position) -> str:
    labels = [request.label for request in (*at.just_answered, *at.open)]
    late = any(request.label in step.value for request in at.just_answered)
    if len(step.value) == len(labels):
        which = {1: "it is", 2: "both are"}.get(len(labels), "all are")
    elif len(labels) == 2:
        which = "the older is" if step.value[0] == labels[0] else "the newer is"
    else:
        names = _listed([f"call_{label}" for label in step.value])
        which = f"{names} {'is' if len(step.value) == 1 else 'are'}"
    return f"{which} cancelled" + " just after its response" * late


def _frame(step: Step) -> str:
    if part := next(server_parts(step.value), None):
        return _FRAMES[type(part)]
    content = step.value.get("serverContent")
    if content:
        return "a transcript arrives with no text"
    return "an empty frame arrives" if content is None else "an empty serverContent arrives"


def _also(step: Step) -> str:
    extras = [_EXTRAS[name] for name in step.extras]
    if step.one_frame:
        extras.append("turnComplete" if step.value == "interrupted" else "generationComplete")
    return f" (with {_listed(extras)} in the same frame)" if extras else ""


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
