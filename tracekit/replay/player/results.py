"""The calls that a script has made, waiting for their responses, and the `expect` step."""

import orjson

from tracekit.lifecycle.calls import Call
from tracekit.protocol import player
from tracekit.protocol.shape import Json
from tracekit.replay.deadlines import GRACE, TIMEOUT
from tracekit.replay.model.conversation import Conversation, Stopped
from tracekit.replay.player.connections import Connections
from tracekit.replay.player.observed import Observed, Unplayable
from tracekit.replay.script.steps import Await, Expect
from tracekit.rules.tools.unanswered import CallUnanswered
from tracekit.text import plain
from tracekit.yaml_file import Unquoted

_TO_REACT = 0.5  # seconds before a watched value is read


class Results:
    def __init__(self, conversation: Conversation, to: Connections, observed: Observed) -> None:
        self.numbers: dict[str, int] = {}  # of the calls so far, by label
        self._conversation, self._to, self._observed = conversation, to, observed
        self._seconds = timeout = conversation.timeout
        # Unless the user has asked for less, a slow tool has as long as it would in a real call.
        self._overtime = max(0, CallUnanswered.threshold_ms / 1000 - timeout) * (timeout >= TIMEOUT)

    @property
    def calls(self) -> dict[str, Call]:
        calls = self._conversation.state.calls
        return {label: calls[number] for label, number in self.numbers.items()}

    @property
    def open_calls(self) -> list[Call]:
        state = self._conversation.state
        return [state.calls[number] for one in state.connections for number in one.calls.open]

    def responses(self, call: Call) -> list[object]:
        return [one.get("response") for one in self._conversation.responses.get(call.number, ())]

    async def of_all(self) -> None:
        await self._answered(self.open_calls, self._seconds)

    async def of_one(self, step: Await) -> None:
        conversation, call = self._conversation, self.calls.get(step.label or "")
        if call is None:
            return
        seconds = max(0.0, step.patience - conversation.seconds_since(call.issued))
        if not step.optional:
            await self._answered([call], seconds + self._seconds)
        elif step.responses:
            enough = step.responses
            await conversation.until(
                lambda: len(self.responses(call)) >= enough or not self._to.expected, seconds
            )
        else:
            await conversation.until(lambda: not self._still_open([call]), seconds)

    async def expect(self, step: Expect, number: int) -> None:
        if "watched" in step.that:
            await self._to.pause(_TO_REACT if step.seconds is None else step.seconds)
            wanted = dict(step.that["watched"])
            if "pending" in wanted:
                calls = self.calls
                wanted["pending"] = [
                    calls[one].id if one in calls else one for one in wanted["pending"]
                ]
            self._conversation.note(player.ExpectedState.kind, step=number, **wanted)
        elif "handle" in step.that:
            self._handle(step.that["handle"], number)
        elif "no_response" in step.that:
            call = self._labelled(step.that["no_response"])
            seconds = GRACE if step.seconds is None else step.seconds
            await self._to.pause(seconds, lambda: self.responses(call))
            if got := self.responses(call):
                raise self._mismatch(number, "no_response", call, f"It got {_shown(got[-1])}.")
        else:
            await self._response(step.that, number)

    async def _answered(self, calls: list[Call], seconds: float) -> None:
        conversation = self._conversation
        if not await conversation.until(lambda: not self._still_open(calls), seconds):
            for call in self._still_open(calls):
                conversation.timed_out("response", seconds, call_id=call.id)
            if not await conversation.until(lambda: not self._still_open(calls), self._overtime):
                raise Stopped
        if any(conversation.state.calls[call.number].lost for call in calls):
            await self._to.follow()

    def _still_open(self, calls: list[Call]) -> list[Call]:
        return [call for call in calls if self._conversation.state.calls[call.number].is_open]

    def _labelled(self, label: str) -> Call:
        if label not in self.numbers:
            raise Unplayable(f"Call {label} was not made on this kind of model.")
        return self.calls[label]

    async def _response(self, expected: Json, number: int) -> None:
        await self._answered([self._labelled(expected["call"])], self._seconds)
        call, wanted = self._labelled(expected["call"]), expected.get("response", {})
        if call.abandoned and "response" not in expected:
            return
        got = self.responses(call)[-1] if call.response else None
        if not _contains(got, wanted):
            remark = f"Step {number} expects {_shown(wanted)}, and got {_shown(got)}."
            raise self._mismatch(number, "response", call, remark)
        other = expected.get("not_response")
        if other is not None and _contains(got, other, exactly=True):
            raise self._mismatch(number, "own_result", call, f"It got {_shown(got)}.")

    def _handle(self, expected: str, number: int) -> None:
        setup = self._to.session.setup
        used = setup.handle if setup else None
        wanted = {"latest": self._to.latest_handle, "none": None}.get(expected, expected)
        if used != wanted:
            remark = f"Step {number} expects {wanted or 'no handle'}, and got {used or 'none'}."
            raise self._mismatch(number, "handle", None, remark)

    def _mismatch(self, number: int, expected: str, call: Call | None, remark: str) -> Stopped:
        call_id = call and call.id
        self._conversation.note(
            player.Mismatch.kind, step=number, expected=expected, call_id=call_id
        )
        self._observed.remarks.append(remark)
        return Stopped()


def _contains(value: object, expected: object, exactly: bool = False) -> bool:
    """Unless `exactly`, an object may have more fields than are expected, at any depth."""
    if isinstance(value, dict) and isinstance(expected, dict):
        if exactly and value.keys() != expected.keys():
            return False
        return all(k in value and _contains(value[k], one, exactly) for k, one in expected.items())
    if isinstance(value, list) and isinstance(expected, list):
        alike = (_contains(*pair, exactly=True) for pair in zip(value, expected, strict=True))
        return len(value) == len(expected) and all(alike)
    if isinstance(expected, Unquoted) and not isinstance(value, str):
        expected = expected.value
    return value == expected and isinstance(value, bool) == isinstance(expected, bool)


def _shown(value: object) -> str:
    return plain(orjson.dumps(value).decode(), 200)
