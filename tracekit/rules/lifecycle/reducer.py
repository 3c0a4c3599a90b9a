"""The user's own handler, run offline. `analysis.user_reducer` does the comparing."""

from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity
from tracekit.rules.engine.symptoms import Symptom


class ReducerDisagrees(Rule):
    """Your own handler, run by `check --reducer` or `view --reducer`, loses track of the model.

    It is not busy while the status is IN_PROGRESS, is still busy when the model is done, or lacks
    an open call in `pending`. It is given the server's messages alone, so the trace needs no
    signals from the app.
    """

    name = "reducer-disagrees"
    severity = Severity.ERROR
    needs = (Need.REDUCER,)
    on_request = True
    shows = (Symptom.REDUCER_WRONG,)
    help = "Add each call to pending, and take it out only when it is answered or cancelled."
    bad = """
        if content.turn_complete:
            return State(busy=False, pending=set())
    """
    good = """
        if content.interaction_status == "IDLE":
            return replace(state, busy=False)
    """
