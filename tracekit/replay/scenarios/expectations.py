"""The `expect` step: a response's fields, no response, the handle used, or a watched value."""

from collections.abc import Iterable, Sequence

import orjson

from tracekit.lifecycle.reducer import reduce
from tracekit.lifecycle.state import initial
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.shape import Json
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.model.deadlines import GRACE, Unchecked, Unmet
from tracekit.replay.scenarios.model import Model
from tracekit.replay.scenarios.observed import Moment, Watched
from tracekit.replay.scenarios.problems import Problem
from tracekit.replay.scenarios.reconnection import Client
from tracekit.replay.scenarios.steps import Step
from tracekit.text import plain

_TO_REACT = 0.5  # seconds before a watched value is read


class Expectations:
    def __init__(self, conversation: Conversation, client: Client, model: Model) -> None:
        self.watched: list[Watched] = []
        self.wrong_response: str | None = None  # a call's id
        self._conversation, self._client, self._model = conversation, client, model

    async def check(self, step: Step, number: int) -> None:
        expected = step.value
        if "watched" in expected:
            await self._client.pause(_TO_REACT if step.seconds is None else step.seconds)
            self.watched.append(Watched(number, self._client.moment, expected["watched"]))
        elif "handle" in expected:
            self._handle(expected["handle"], number)
        elif "no_response" in expected:
            await self._no_response(step, number)
        else:
            await self._response(expected, number)

    def _responses(self, label: str) -> Sequence[object]:
        if label not in self._model.calls:
            raise Unchecked(f"Call {label} was not made on this kind of model.")
        responses = self._conversation.responses.get(self._model.calls[label].number, ())
        return [one.get("response") for one in responses]

    async def _response(self, expected: Json, number: int) -> None:
        label = expected["call"]
        self._responses(label)
        await self._conversation.until(lambda: not self._model.calls[label].is_open)
        call = self._model.calls[label]
        if call.abandoned and "response" not in expected:
            return
        if call.response is None:
            raise self._model.no_response([call])
        response = self._responses(label)[-1]
        if not _contains(response, expected.get("response", {})):
            self.wrong_response, wanted = call.id, _shown(expected["response"])
            raise _unexpected(number, f"{call.label} to get {wanted}", _shown(response))
        if "not_response" in expected and response == expected["not_response"]:
            self.wrong_response = call.id
            raise Unmet(
                f"The client answered {call.label} with another call's result, {_shown(response)}.",
                "Keep each result with the id of the call that it is for, whatever finishes first.",
                kind=Problem.WRONG_RESULT,
            )

    async def _no_response(self, step: Step, number: int) -> None:
        label = step.value["no_response"]
        seconds = GRACE if step.seconds is None else step.seconds
        await self._client.pause(seconds, lambda: self._responses(label))
        if responses := self._responses(label):
            call = self._model.calls[label]
            self.wrong_response = call.id
            raise _unexpected(number, f"no response to {call.label}", _shown(responses[-1]))

    def _handle(self, expected: str, number: int) -> None:
        setup = self._client.session.setup
        used = setup.handle if setup else None
        wanted = {"latest": self._client.latest_handle, "none": None}.get(expected, expected)
        if used != wanted:
            said = f"the connection to use {f'the handle {wanted}' if wanted else 'no handle'}"
            raise _unexpected(number, said, used or "none")


def check_watched(expected: Watched, events: Iterable[Event]) -> Unmet | str | None:
    """What is wrong; or the name of a value that the client does not report."""
    reported = _reported_at(expected.moment, events)
    for name, wanted in expected.values.items():
        value = reported.get(name)
        if value is None:
            return name
        if name == "pending":  # ids are `call_LABEL_SUFFIX`
            value = sorted(one.removeprefix("call_").rpartition("_")[0] or one for one in value)
            wanted = sorted(wanted)
        if value != wanted:
            return _unexpected(expected.step, f"{name} to be {_shown(wanted)}", _shown(value))
    return None


def _reported_at(moment: Moment, events: Iterable[Event]) -> Json:
    state, reported = initial(), {}
    connections = frames = 0
    conn, until = None, float("inf")
    for event in events:
        if (event.t_ms or 0) > until:
            break
        state = reduce(state, event)
        if p.SetupComplete() in event.parts:
            connections += 1
            conn = event.conn if connections == moment.connection else conn
        elif event.conn == conn and event.dir == "server" and event.is_frame:
            frames += 1
            until = (event.t_ms or 0) + moment.ms if frames == moment.frames else until
        if event.conn == conn:
            app, playback = state.connection.app, state.connection.playback
            reported = app._asdict() | {"playback_ms": playback.reported_ms}
    return reported


def _contains(value: object, expected: object) -> bool:
    """An object may have more fields than are expected, at any depth."""
    if isinstance(value, dict) and isinstance(expected, dict):
        return all(key in value and _contains(value[key], one) for key, one in expected.items())
    return value == expected and isinstance(value, bool) == isinstance(expected, bool)


def _shown(value: object) -> str:
    return plain(orjson.dumps(value).decode(), 200)


def _unexpected(number: int, wanted: str, got: str) -> Unmet:
    return Unmet(f"Step {number} expects {wanted}, and got {got}.", kind=Problem.UNEXPECTED)
