"""Turns that end badly."""

from tracekit.protocol import parts as p
from tracekit.rules.engine.rule import Rule, Severity, at, on


class TurnRejected(Rule):
    """A turn ends with a `turnCompleteReason` other than `NEED_MORE_INPUT`.

    The model refused or failed to answer, and the caller hears nothing unless the app steps in.
    """

    name = "turn-rejected"
    severity = Severity.WARNING
    blames = "server"
    gap_proof = True
    help = "Read turn_complete_reason, and tell the caller or try again."
    bad = """
        if content.turn_complete:
            listen()
    """
    good = """
        if content.turn_complete_reason not in (None, "NEED_MORE_INPUT"):
            await apologise_and_retry()
    """

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        if part.reason not in (None, "NEED_MORE_INPUT"):
            event = self.step.event
            self.report(event, f"The server ended the turn {at(event)} with {part.reason}.")
