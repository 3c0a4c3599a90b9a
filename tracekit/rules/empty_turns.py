"""What counts as an empty turn, for the rules about turns and about tools."""

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.engine.rule import StepView


def empty_turn_after(step: StepView, part: p.TurnEnd) -> Event | None:
    """The user's turn, if this part ends its answer and there was nothing in it."""
    turn = step.before.connection.turn
    goes_on = part.status is p.Status.IN_PROGRESS or turn.status is p.Status.IN_PROGRESS
    cut_off = turn.interrupted and not (turn.ended and turn.ended.seq > turn.interrupted.seq)
    if not part.complete or part.reason or goes_on or turn.generating or cut_off:
        return None
    return turn.asked or step.waits.speech(step.before.connection).heard
