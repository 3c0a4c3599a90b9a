"""Two handlers for `--reducer`: a state and a server message in, the next state out.

tracekit check samples/traces/correct-invoice.jsonl --reducer samples.reducers:naive
"""

from typing import NamedTuple

from google.genai.types import LiveServerMessage


class State(NamedTuple):
    busy: bool = False
    pending: frozenset[str] = frozenset()


def naive(state: State | None, message: LiveServerMessage) -> State:
    """The bug: the sentence is over, so the task must be."""
    content = message.server_content
    return State() if content and content.turn_complete else _work(state or State(), message)


def correct(state: State | None, message: LiveServerMessage) -> State:
    """A call leaves `pending` when the app answers it, which happens outside this function."""
    state, content = _work(state or State(), message), message.server_content
    if content and content.interaction_status:
        return state._replace(busy=content.interaction_status == "IN_PROGRESS")
    if content and content.turn_complete:  # a model that sends no status
        return state._replace(busy=False)
    return state


def _work(state: State, message: LiveServerMessage) -> State:
    content = message.server_content
    calls = (message.tool_call and message.tool_call.function_calls) or ()
    cancelled = (message.tool_call_cancellation and message.tool_call_cancellation.ids) or ()
    parts = (content and content.model_turn and content.model_turn.parts) or ()
    calls = [*calls, *(part.function_call for part in parts if part.function_call)]
    return State(
        busy=state.busy or bool(calls or parts),
        pending=state.pending.union(call.id for call in calls if call.id).difference(cancelled),
    )
