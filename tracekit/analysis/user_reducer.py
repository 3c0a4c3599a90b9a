"""Replays the server's messages through the user's own handler, and compares it with ours.

Their function never sees what the app sent, so it cannot know that the user spoke or that a call
was answered. It is therefore judged only where the server's messages alone settle the matter.
"""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from tracekit.errors import TracekitError
from tracekit.lifecycle.state import Server, State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.engine.rule import Finding, at
from tracekit.rules.lifecycle.busy import StuckBusy
from tracekit.rules.lifecycle.reducer import ReducerDisagrees
from tracekit.rules.lifecycle.reset import ResetOnTurnComplete
from tracekit.text import plain
from tracekit.trace.source import Source

_ABSENT = object()


@dataclass(frozen=True)
class UserReducer:
    name: str  # as given to --reducer
    function: Callable[[Any, Any], Any]


class Belief(NamedTuple):
    """Their state after a message. None is "their state does not say"."""

    busy: bool | None = None
    pending: frozenset[str] | None = None
    wrong_busy: bool = False
    missing: frozenset[str] = frozenset()  # open calls that `pending` lacks


def load_reducer(name: str) -> UserReducer:
    """From `module:function` or `file.py:function`, with the working folder on the import path."""
    where, _, attribute = (part.strip() for part in name.rpartition(":"))
    if not (where and attribute):
        raise TracekitError(f"--reducer {name}: expected MODULE:FUNCTION, such as app.live:reduce")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(where) if where.endswith(".py") else vars(import_module(where))
    except (Exception, SystemExit) as error:
        raise TracekitError(f"--reducer {name}: cannot load {where}: {_worded(error)}") from None
    function = names.get(attribute)
    if not callable(function):
        raise TracekitError(f"--reducer {name}: {where} has no function named {attribute}")
    if inspect.iscoroutinefunction(function):
        raise TracekitError(f"--reducer {name}: expected a plain function, and this one is async")
    return UserReducer(name, function)


class Comparison:
    """Feed it each event with our state after it. Each connection starts their state afresh."""

    def __init__(self, reducer: UserReducer, source: Source) -> None:
        # The SDK takes a second to import, and `check` needs it for nothing else.
        from tracekit.analysis.sdk_messages import sdk_message

        self.findings: list[Finding] = []
        self._reducer, self._source, self._message = reducer, source, sdk_message
        self._states: dict[int, Any] = {}
        self._beliefs: dict[int, Belief] = {}
        self._misled: set[int] = set()
        self._sees_responses = False

    def feed(self, event: Event, state: State) -> Belief:
        generation = state.connection.generation
        belief = before = self._beliefs.get(generation, Belief())
        if event.kind == "gap":
            self._misled.update(range(state.generations + 1))
        elif event.is_frame and event.dir == "client":
            self._sees_responses = True
        elif event.is_frame:
            belief = self._run(event, generation)
            if generation not in self._misled and not state.connection.closed:
                belief = self._judged(belief, before, event, state)
            self._beliefs[generation] = belief
        return belief

    def _run(self, event: Event, generation: int) -> Belief:
        theirs = self._states.get(generation)
        place = f"{self._source.path}, step {event.seq}: {self._reducer.name}"
        try:
            with redirect_stdout(sys.stderr):
                after = self._reducer.function(theirs, self._message(event.body))
            busy, pending = _field(after, "busy"), _field(after, "pending")
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = "" if frame.filename == __file__ else f" ({frame.filename}:{frame.lineno})"
            hint = "; the first state is None" if theirs is None else ""
            raise TracekitError(f"{place} raised {_worded(error)}{where}{hint}") from None
        if busy is _ABSENT and pending is _ABSENT:
            kind = "None" if after is None else f"a {type(after).__name__}"
            raise TracekitError(f"{place} returned {kind}; expected a state with busy or pending")
        if pending in (_ABSENT, None):
            pending = None
        elif isinstance(pending, str) or not isinstance(pending, Iterable):
            raise TracekitError(f"{place}: pending must be a collection of call ids")
        self._states[generation] = after
        return Belief(
            None if busy is _ABSENT or busy is None else bool(busy),
            None if pending is None else frozenset(_ids(pending)),
        )

    def _judged(self, belief: Belief, before: Belief, event: Event, state: State) -> Belief:
        turn, name = state.connection.turn, self._reducer.name
        missing = {}
        if belief.pending is not None and self._sees_responses:
            # After an explicit IDLE the model has given the call up, and so may they.
            given_up = turn.status is not None
            missing = {
                call.id: call
                for call in state.open_calls
                if call.id and call.id not in belief.pending and not (given_up and call.idle)
            }
        early = belief.busy is False and _promised_more(state)
        stuck = bool(belief.busy) and not belief.pending and _settled(state)
        if (early or stuck) and not (before.wrong_busy and before.busy == belief.busy):
            if early:
                text = f"{name} is not busy {at(event)}, though the status is IN_PROGRESS."
                self._report(event, text, ResetOnTurnComplete.help, turn.ended)
            else:
                text = f"{name} is still busy {at(event)}, though the model is done."
                self._report(event, text, StuckBusy.help, turn.ended)
        for call_id in sorted(missing.keys() - before.missing):
            call, had = missing[call_id], call_id in (before.pending or ())
            text = f"{name} {'dropped' if had else 'does not have'} {call.label} "
            text += f"{'from' if had else 'in'} pending {at(event)}, though the call is open."
            self._report(event, text, ReducerDisagrees.help, call.issued)
        return belief._replace(wrong_busy=early or stuck, missing=frozenset(missing))

    def _report(self, event: Event, message: str, fix: str, cause: Event | None) -> None:
        earlier = (cause,) if cause and cause.seq != event.seq else ()
        finding = Finding(
            rule=ReducerDisagrees.name,
            severity=ReducerDisagrees.severity,
            path=str(self._source.path),
            trace_id=self._source.header.trace_id,
            seq=event.seq,
            t_ms=event.t_ms,
            message=plain(message, 600),
            help=fix,
            related=tuple(one.seq for one in earlier),
            evidence=(*earlier, event),
        )
        self.findings.append(finding)


def _promised_more(state: State) -> bool:
    turn = state.connection.turn
    working = turn.status is p.Status.IN_PROGRESS and turn.phase is Server.IN_PROGRESS
    return working and not turn.interrupted


def _settled(state: State) -> bool:
    """The last thing that happened is that the model finished, owing nothing."""
    turn, calls = state.connection.turn, state.connection.calls
    if turn.ended is None or state.server is not Server.IDLE:
        return False
    return not (calls.open or calls.unspoken or turn.interrupted or turn.user_spoke)


def _field(state: object, name: str) -> Any:
    return state.get(name, _ABSENT) if isinstance(state, Mapping) else getattr(state, name, _ABSENT)


def _ids(pending: Iterable[object]) -> Iterator[str]:
    """Ids, or the calls themselves."""
    for item in pending:
        found = _field(item, "id")
        yield str(item if found is _ABSENT else found)


def _worded(error: BaseException) -> str:
    return plain(f"{type(error).__name__}: {error}", 300)
