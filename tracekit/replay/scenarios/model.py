"""The frames that the client's model would send for each step.

extended thinking   a sentence ends with IN_PROGRESS, and the work with IDLE
non-blocking        a turn ends with its calls open, and the answer is a second turn
blocking            the model says nothing until its calls are answered
"""

import time
from collections.abc import Sequence

from tracekit.errors import TracekitError
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Server
from tracekit.protocol.shape import Json
from tracekit.replay.model import messages
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.model.deadlines import Unmet
from tracekit.replay.recorded.placeholders import Filler
from tracekit.replay.scenarios.allowed_tools import Tool, tool_for
from tracekit.replay.scenarios.problems import Problem
from tracekit.replay.scenarios.reconnection import Client
from tracekit.replay.scenarios.steps import Request, Step

SAY_SECONDS = 0.4
_CHUNK_SECONDS = 0.08
_CROSSING_SECONDS = 1.0  # how long after a response its cancellation can still arrive
_USAGE = {"promptTokenCount": 200, "responseTokenCount": 20, "totalTokenCount": 220}
_PLACEHOLDERS = (
    "Answer every call, with an error if its tool raises. "
    "The arguments were placeholders: --args gives real ones."
)


class Model:
    def __init__(
        self, conversation: Conversation, client: Client, tools: Sequence[Tool], id_suffix: str
    ) -> None:
        self.used_placeholders = False
        # How many calls there were when the client first had a whole answer, and so could leave.
        self.answered: int | None = None
        self._conversation, self._client, self._tools = conversation, client, tools
        self._id_suffix = id_suffix
        self._sent: dict[str, Json] = {}  # each call, by label
        self._responses_spoken = 0
        self._plays_until = 0.0

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self._conversation.state.calls if call.is_open]

    @property
    def calls(self) -> dict[str, Call]:
        """By label."""
        by_id = {call.id: call for call in self._conversation.state.calls}
        return {label: by_id[one["id"]] for label, one in self._sent.items() if one["id"] in by_id}

    @property
    def help_with_arguments(self) -> str | None:
        return _PLACEHOLDERS if self.used_placeholders else None

    @property
    def has_work(self) -> bool:
        connection = self._client.connection
        asked = connection.server is not Server.IDLE or connection.turn.user_spoke
        return asked or self._responses > self._responses_spoken

    @property
    def seconds_to_play(self) -> float:
        return max(0.0, self._plays_until - time.monotonic())

    def blocks(self, tool: Tool | Call) -> bool:
        setup = self._client.session.setup
        declarations = setup.declarations if setup else ()
        behavior = next((one.behavior for one in declarations if one.name == tool.name), None)
        default = self._client.connection.profile.blocking_default
        return behavior == "BLOCKING" if behavior else default

    async def say(self, step: Step, final: bool) -> None:
        """`final` if these words end the model's answer."""
        await self._blocking_results()
        seconds = SAY_SECONDS if step.seconds is None else step.seconds
        for chunk in range(max(1, round(seconds / _CHUNK_SECONDS))):
            frame = self._audio(None if chunk else step.value)
            await self._client.send(frame if chunk else self._with(frame, step.extras))
            self._responses_spoken = self._responses
            if final and not self.open_calls:
                self._has_answered()
            if not step.at_once:
                await self._conversation.until(lambda: self._client.session.close, _CHUNK_SECONDS)

    async def call(self, step: Step) -> None:
        await self._client.follow()
        lost = {label for label, call in self.calls.items() if call.lost}
        calls = [self._request(one) for one in step.requests if one.label not in lost]
        frame: Json = {"toolCall": {"functionCalls": calls}}
        if step.as_part:
            parts = [{"functionCall": call} for call in calls]
            frame = messages.content(modelTurn={"role": "model", "parts": parts})
        if calls:
            await self._client.send(self._with(frame, step.extras))

    async def cancel(self, step: Step) -> None:
        await self._client.follow()
        calls = [call for label, call in self.calls.items() if label in step.value]
        if step.may_cross:
            calls = list(filter(self._can_be_cancelled, calls))
        if calls:
            frame = {"toolCallCancellation": {"ids": [call.id for call in calls]}}
            await self._client.send(self._with(frame, step.extras))

    async def turn(self, step: Step) -> None:
        connection, how = self._client.connection, step.value
        thinking = connection.profile.extended_thinking
        if how == "continues":
            # A fast client may have answered already. The model would not have waited to see.
            numbers = (*connection.calls.open, *connection.calls.unspoken)
            calls = [self._conversation.state.calls[number] for number in numbers]
            if thinking or (calls and not any(map(self.blocks, calls))):
                await self._end_turn(step, "IN_PROGRESS" * thinking)
            return
        if how == "ends":
            await self._blocking_results()
            connection = self._client.connection
        if thinking or not (connection.calls.open or connection.calls.unspoken):
            self._has_answered()
        await self._end_turn(step, "IDLE" * thinking)
        if not self.open_calls:
            await self._client.new_handle()

    async def results(self) -> None:
        """Wait until every open call has its response."""
        conversation = self._conversation
        waiting = [call.number for call in self.open_calls]
        if not await conversation.until(lambda: not self.open_calls):
            raise self.no_response(self.open_calls)
        if any(conversation.state.calls[number].lost for number in waiting):
            await self._client.follow()

    def no_response(self, calls: Sequence[Call]) -> Unmet:
        labels = ", ".join(call.label for call in calls)
        problem = f"The client did not answer {labels} within {self._conversation.limit}."
        return Unmet(problem, self.help_with_arguments, kind=Problem.NO_RESPONSE)

    @property
    def _responses(self) -> int:
        return sum(call.response is not None for call in self._conversation.state.calls)

    def _has_answered(self) -> None:
        if self.answered is None:
            self.answered = len(self._conversation.state.calls)

    async def _blocking_results(self) -> None:
        if any(map(self.blocks, self.open_calls)):
            await self.results()

    def _can_be_cancelled(self, call: Call) -> bool:
        if call.response is None or call.lost:
            return call.is_open
        recent = self._conversation.seconds_since(call.response) < _CROSSING_SECONDS
        return recent and call.number in self._client.connection.calls.unspoken

    async def _end_turn(self, step: Step, status: str) -> None:
        first: Json = {"generationComplete": True}
        if step.value == "interrupted":
            first, self._plays_until = {"interrupted": True}, 0.0
        last = self._with(messages.turn_complete(status), step.extras)
        if step.one_frame or "audio" in step.extras:
            last["serverContent"] |= first
            await self._client.send(last)
        else:
            await self._client.send(messages.content(**first), last)

    def _audio(self, words: str | None = None) -> Json:
        self._plays_until = max(self._plays_until, time.monotonic()) + _CHUNK_SECONDS
        return messages.audio(_CHUNK_SECONDS * 1000, words)

    def _with(self, frame: Json, extras: Sequence[str]) -> Json:
        """The frame with more parts in it."""
        content = frame.get("serverContent", {})
        parts = content.get("modelTurn", {}).get("parts", [])
        if "thought" in extras:
            parts = [{"text": "Working out what to say.", "thought": True}, *parts]
        if "audio" in extras:
            parts = [*parts, *self._audio()["serverContent"]["modelTurn"]["parts"]]
        if parts:
            content["modelTurn"] = {"role": "model", "parts": parts}
        if "transcript" in extras:
            content.setdefault("outputTranscription", {"text": "That is all."})
        return frame | ({"usageMetadata": _USAGE} if "usage" in extras else {})

    def _request(self, request: Request) -> Json:
        tool = tool_for(request, self._tools)
        assert tool
        declared = self._client.session.schemas  # none: they may come later, or with a token
        for allowed in self._tools:
            if declared and allowed.name not in declared:
                has = ", ".join(declared)
                raise TracekitError(f"the client declares no tool {allowed.name}; it has {has}")
        args = tool.args_for(request)
        if args is None:
            args = Filler(declared.get(tool.name)).example()
            self.used_placeholders |= bool(args)
        call = {"id": f"call_{request.label}{self._id_suffix}", "name": tool.name, "args": args}
        return self._sent.setdefault(request.label, call)
