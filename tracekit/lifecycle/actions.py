"""How events move calls. A result belongs to its call id, whatever arrived in between."""

from typing import Any

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Server, State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.places import TaskReport


def redelivered(state: State, part: p.ToolCall) -> Call | None:
    """The call that `part` merely repeats, as when one comes as a toolCall and as a part."""
    connection = state.connection
    known = state.calls.with_id(part.id, connection.generation)
    if known and (known.generation, known.name) == (connection.generation, part.name):
        # An id can be used again for a later request.
        turn = connection.turn
        working = turn.phase is Server.IN_PROGRESS or known.number in connection.calls.unspoken
        same_work = working and turn.interaction == known.interaction
        same_args = known.args == part.args
        still_open = known.is_open and (same_args or None in (known.args, part.args))
        if still_open or _is_twin(known, part) or (same_work and same_args):
            return known
    latest = state.calls.find("name", part.name)
    for call in [*state.open_calls, *([latest] if latest else [])]:
        here = call.generation == connection.generation
        if here and not (call.id and part.id) and _is_twin(call, part):
            return call
    return None


def _is_twin(call: Call, part: p.ToolCall) -> bool:
    same = (call.name, call.args or "{}") == (part.name, part.args or "{}")
    return same and call.awaits_twin is (not part.in_model_turn)


def join_twin(state: State, call: Call, part: p.ToolCall) -> State:
    """Only one of the two ways may carry the id."""
    call = call._replace(redelivered=True)
    if part.id and not call.id:
        return state._replace(calls=state.calls.add(call._replace(id=part.id, awaits_twin=None)))
    return (
        state.with_call(call, awaits_twin=None) if _is_twin(call, part) else state.with_call(call)
    )


def answered_by(state: State, part: p.ToolResponse) -> Call | None:
    """The call that a response is for. Vertex calls may have no id: oldest of that name."""
    if call := state.calls.with_id(part.id, state.connection.generation):
        sharing = _open_with_id(state, call.id) if call.shares_id else []
        return min(sharing, key=lambda one: one.name != part.name, default=call)
    latest = state.calls.find("name", part.name)
    for call in [*state.open_calls, *([latest] if latest else [])]:
        if not (call.id and part.id) and part.name in (call.name, None):
            return call
    return None


def signalled(state: State, call_id: str | None) -> Call | None:
    call = state.calls.with_id(call_id, state.connection.generation)
    if call and call.shares_id and not call.is_open:
        return next(iter(_open_with_id(state, call_id)), call)
    return call


def _open_with_id(state: State, call_id: str | None) -> list[Call]:
    return [call for call in state.open_calls if call.id == call_id]


def issue(state: State, part: p.ToolCall, event: Event) -> State:
    connection = state.connection
    earlier = signalled(state, part.id)
    shares_id = bool(earlier and earlier.is_open and earlier.generation == connection.generation)
    if earlier and shares_id:
        state = state.with_call(earlier, shares_id=True)
    call = Call(
        number=len(state.calls) + 1,
        id=part.id,
        name=part.name,
        args=part.args,
        generation=connection.generation,
        interaction=connection.turn.interaction,
        issued=event,
        tally_at_issue=state.tally,
        awaits_twin=part.in_model_turn,
        shares_id=shares_id,
    )
    return state._replace(calls=state.calls.add(call)).with_outstanding(
        open=(*connection.calls.open, call.number),
        before_idle=(*connection.calls.before_idle, call.number),
    )


def respond(state: State, part: p.ToolResponse, event: Event) -> State:
    call = answered_by(state, part)
    if call is None or call.response:
        return state
    if part.interim:
        return state.with_call(call, interim=event)
    due = call.is_open and call.generation == state.connection.generation
    if due and not part.silent:
        state = state.with_outstanding(unspoken=(*state.connection.calls.unspoken, call.number))
    failed = not part.ok or call.outcome == "failure"  # the app knows better than its response
    return _end(state, call, response=event, outcome="failure" if failed else "success")


def cancel(state: State, part: p.Cancellation, event: Event) -> State:
    # A cancellation that crosses the response still means the model will not use the result.
    call = signalled(state, part.id)
    if call is None or call.cancelled:
        return state
    unspoken = _without(state.connection.calls.unspoken, call)
    state = _end(state.with_outstanding(unspoken=unspoken), call, cancelled=event)
    for other in _open_with_id(state, call.id) if call.shares_id else ():
        state = _end(state, other, cancelled=event)
    return state


def lose_open_calls(state: State, event: Event) -> State:
    calls = state.open_calls
    for call in calls:
        state = state.with_call(call, lost=event, tally_at_end=state.tally)
    return state.with_outstanding(open=(), unspoken=(), speaking=(), before_idle=())


def model_spoke(state: State) -> State:
    calls = state.connection.calls
    if not (calls.unspoken or calls.just_told):
        return state
    return state.with_outstanding(
        unspoken=(), speaking=calls.speaking + calls.unspoken, just_told=()
    )


def model_finished(state: State, event: Event) -> State:
    """The model's work ended: what it has said since a result, the caller has been told."""
    calls = state.connection.calls
    for number in calls.before_idle:
        state = state.with_call(state.calls[number], idle=event)
    for call in map(state.calls.__getitem__, calls.speaking):
        if call.confirmed is None and call.cancelled is None:
            state = state.with_call(call, confirmed=event, confirmed_outcome=call.outcome)
    told = calls.speaking or calls.just_told
    return state.with_outstanding(before_idle=(), speaking=(), just_told=told)


def model_cut_off(state: State, audio_was_playing: bool) -> State:
    for call in map(state.calls.__getitem__, state.connection.calls.just_told):
        if audio_was_playing and call.confirmation_inferred:
            state = state.with_call(call, confirmed=None, confirmed_outcome=None)
    return state.with_outstanding(speaking=(), just_told=())


def acknowledge(state: State, part: p.ActionAcknowledged, event: Event) -> State:
    return _first(state, part.call_id, "acknowledged", event)


def start(state: State, part: p.ToolStarted, event: Event) -> State:
    call = to_start(state, part.call_id)
    return state.with_call(call, started=event) if call and not call.started else state


def to_start(state: State, call_id: str | None) -> Call | None:
    """The call that a `tool_started` is for. Calls that share an id each start once."""
    call = signalled(state, call_id)
    sharing = _open_with_id(state, call_id) if call and call.shares_id else []
    return next((one for one in sharing if not one.started), call)


def note_task(state: State, part: TaskReport, event: Event) -> State:
    if part.call_id:
        call = signalled(state, part.call_id)
    else:
        call = next((one for one in state.open_calls if one.name == part.tool), None)
    return state.with_call(call, task=event) if call and call.is_open else state


def time_out(state: State, part: p.ToolTimeout, event: Event) -> State:
    return _first(state, part.call_id, "timed_out", event)


def finish(state: State, part: p.ToolFinished, event: Event) -> State:
    call = signalled(state, part.call_id)
    if call is None:
        return state
    known = part.ok is False or (part.ok and call.response is None)
    outcome = ("success" if part.ok else "failure") if known else call.outcome
    return state.with_call(call, finished=event, outcome=outcome)


def confirm(state: State, part: p.ActionConfirmed, event: Event) -> State:
    call = signalled(state, part.call_id)
    return state.with_call(call, confirmed=event, confirmed_outcome=part.outcome) if call else state


def side_effect(state: State, part: p.SideEffect, event: Event) -> State:
    call = signalled(state, part.call_id)
    if call and part.status == "committed":
        keys = call.unreconciled | {part.key}
        changed = call._replace(committed=event, reconciled=None, unreconciled=keys)
        return state._replace(calls=state.calls.put(changed, ("key", part.key)))
    if part.status == "reconciled":
        # A retry can settle, by its key, what an earlier call committed.
        for settled in filter(None, (call, state.calls.find("key", part.key))):
            state = _reconcile(state, settled, part.key, event)
    return state


def _reconcile(state: State, call: Call, key: str | None, event: Event) -> State:
    """With no key, or one that the call never committed, it settles the whole call."""
    left = call.unreconciled - {key} if key and key in call.unreconciled else frozenset()
    return state.with_call(call, unreconciled=left, reconciled=None if left else event)


def _first(state: State, call_id: str | None, moment: str, event: Event) -> State:
    call = signalled(state, call_id)
    if call is None or getattr(call, moment):
        return state
    return state.with_call(call, **{moment: event})


def _without(numbers: tuple[int, ...], call: Call) -> tuple[int, ...]:
    if call.number not in numbers:
        return numbers
    at = numbers.index(call.number)
    return numbers[:at] + numbers[at + 1 :]


def _end(state: State, call: Call, **changes: Any) -> State:
    state = state.with_call(call, tally_at_end=call.tally_at_end or state.tally, **changes)
    if call.issued.conn == state.connection.number:
        return state.with_outstanding(open=_without(state.connection.calls.open, call))
    owner = state.others[call.issued.conn]
    owner = owner._replace(calls=owner.calls._replace(open=_without(owner.calls.open, call)))
    return state._replace(others=state.others.insert(owner.number, owner))
