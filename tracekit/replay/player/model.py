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
from tracekit.replay.player.connections import Connections
from tracekit.replay.player.observed import Observed, Unplayable
from tracekit.replay.player.placeholders import Filler
from tracekit.replay.player.restore import Restorer
from tracekit.replay.player.results import Results
from tracekit.replay.script import steps as s
from tracekit.replay.script.notation import labels_used
from tracekit.replay.script.schemas import typed
from tracekit.replay.script.tools import Tool, tool_for

_CHUNK_SECONDS = 0.08
_LEAD_SECONDS = 0.24
_CROSSING_SECONDS = 1.0  # how long after a response its cancellation can still arrive
_USAGE = {"promptTokenCount": 200, "responseTokenCount": 20, "totalTokenCount": 220}
_PLACEHOLDERS = "The tools' arguments were placeholders: --args gives real ones."


class Model:
    def __init__(
        self,
        conversation: Conversation,
        to: Connections,
        results: Results,
        script: s.Script,
        tools: Sequence[Tool],
        observed: Observed,
    ) -> None:
        self._conversation, self._to, self._results = conversation, to, results
        self._script, self._tools, self._observed = script, tools, observed
        self._sent: dict[str, Json] = {}  # each call, by label
        self._responses_spoken = 0
        self._plays_until = 0.0

    @property
    def has_work(self) -> bool:
        connection = self._to.connection
        asked = connection.server is not Server.IDLE or connection.turn.user_spoke
        return asked or self._responses > self._responses_spoken

    @property
    def seconds_to_play(self) -> float:
        return max(0.0, self._plays_until - time.monotonic())

    def blocks(self, tool: str) -> bool:
        declared = self._to.connection.tools.get(tool)
        behavior = declared and declared.behavior
        return behavior == "BLOCKING" if behavior else self._to.connection.profile.blocking_default

    async def say(self, step: s.Say) -> None:
        await self._blocking_results()
        seconds = _CHUNK_SECONDS * step.parts
        thinking = self._to.connection.profile.extended_thinking
        # Extended thinking speaks in real time, and other models keep a little ahead of it.
        at_once, due = step.at_once and not (thinking and self._heard), time.monotonic()
        frames = max(1, round(step.seconds / seconds))
        for number in range(frames):
            frame = self._audio(None if number else step.words, step.parts)
            await self._to.send(frame if number else self._with(frame, step.extras))
            self._responses_spoken, due = self._responses, due + seconds
            ahead = _LEAD_SECONDS * (self._heard and number < frames - 1)
            if not at_once and (left := due - ahead - time.monotonic()) > 0:
                await self._conversation.until(lambda: self._to.session.close, left)

    async def call(self, step: s.CallTools) -> None:
        await self._to.follow()
        lost = {label for label, call in self._results.calls.items() if call.lost}
        requests = [one for one in step.requests if one.label not in lost]
        calls = [self._call_for(one, step) for one in requests]
        frame: Json = {"toolCall": {"functionCalls": calls}}
        if step.as_part:
            parts = [{"functionCall": call} for call in calls]
            frame = messages.content(modelTurn={"role": "model", "parts": parts})
        if calls:
            await self._deliver(self._with(frame, step.extras), requests)

    async def cancel(self, step: s.Cancel) -> None:
        await self._to.follow()
        calls = [call for label, call in self._results.calls.items() if label in step.labels]
        if step.may_cross:
            calls = list(filter(self._can_be_cancelled, calls))
        if calls:
            frame = {"toolCallCancellation": {"ids": [call.id for call in calls]}}
            await self._to.send(self._with(frame, step.extras))

    async def end_turn(self, step: s.EndTurn) -> None:
        connection = self._to.connection
        thinking = connection.profile.extended_thinking
        if step.how == "continues":
            # A fast client may have answered already. The model would not have waited to see.
            numbers = (*connection.calls.open, *connection.calls.unspoken)
            names = [self._conversation.state.calls[number].name for number in numbers]
            if thinking or (names and not any(map(self.blocks, names))):
                await self._end_turn(step, "IN_PROGRESS" * thinking)
            return
        if step.how == "ends":
            await self._blocking_results()
        await self._end_turn(step, "IDLE" * thinking)
        if not self._results.open_calls:
            await self._to.new_handle()

    async def send(self, step: s.Send) -> None:
        if step.connection is None:
            return await self._to.send(typed(step.message, None, {}))
        self._to.turn_to(step.connection)
        await self._to.follow()
        session = self._to.session
        # Only Vertex clients can answer a call that has no id.
        ids = (None if session.vertex else f"call_{one.label}" for one in step.requests)
        real = (one.args if isinstance(one.args, dict) else None for one in step.requests)
        restorer = Restorer(
            session.schemas, self._script.schemas, zip(ids, real, strict=True), self._heard
        )
        return await self._deliver(restorer.frame(step.message), step.requests)

    @property
    def _heard(self) -> bool:
        return any(caller.connected for caller in self._conversation.callers)

    @property
    def _responses(self) -> int:
        return sum(call.response is not None for call in self._conversation.state.calls)

    async def _deliver(self, frame: Json, requests: Sequence[s.Request]) -> None:
        known, numbers = len(self._conversation.state.calls), self._results.numbers
        await self._to.send(frame)
        labels = dict.fromkeys(one.label for one in requests if one.label not in numbers)
        fresh = range(known + 1, len(self._conversation.state.calls) + 1)
        numbers.update(zip(labels, fresh, strict=False))

    async def _blocking_results(self) -> None:
        if any(self.blocks(call.name) for call in self._results.open_calls):
            await self._results.of_all()

    def _can_be_cancelled(self, call: Call) -> bool:
        if call.response is None or call.lost:
            return call.is_open
        recent = self._conversation.seconds_since(call.response) < _CROSSING_SECONDS
        return recent and call.number in self._to.connection.calls.unspoken

    async def _end_turn(self, step: s.EndTurn, status: str) -> None:
        first: Json = {"generationComplete": True}
        if step.how == "interrupted":
            first, self._plays_until = {"interrupted": True}, 0.0
        last = self._with(messages.turn_complete(status), step.extras)
        joined = step.one_frame or "audio" in step.extras
        if joined:
            last["serverContent"] |= first
        else:
            await self._to.send(messages.content(**first))
        if self._heard and not status:  # turnComplete waits for the estimated playback
            await self._conversation.until(lambda: self._to.session.close, self.seconds_to_play)
        await self._to.send(last)

    def _audio(self, words: str | None = None, parts: int = 1) -> Json:
        self._plays_until = max(self._plays_until, time.monotonic()) + _CHUNK_SECONDS * parts
        frame = messages.speech(_CHUNK_SECONDS * 1000, words)
        frame["serverContent"]["modelTurn"]["parts"] *= parts
        return frame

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

    def _call_for(self, request: s.Request, step: s.CallTools) -> Json:
        if request.label in self._sent:
            return self._sent[request.label]
        tool = tool_for(request, self._tools)
        assert tool
        declared = self._to.session.schemas  # none: they may come later, or with a token
        for allowed in self._tools:
            if declared and allowed.name not in declared:
                has = ", ".join(declared)
                raise TracekitError(f"the client declares no tool {allowed.name}; it has {has}")
        if tool.name == s.UNDECLARED and (not declared or tool.name in declared):
            raise Unplayable("The client declares no tools.", applies=False)
        if "non-blocking" in self._script.needs and self.blocks(tool.name):
            raise Unplayable("This model waits for the tool's result.", applies=False)
        schema, args = declared.get(tool.name, {}), tool.args_for(request)
        if args == tool.args and tool in self._tools:
            self._observed.meant_to_work.add(request.label)
        if args is None:
            args = Filler(schema).example()
            if args and _PLACEHOLDERS not in self._observed.remarks:
                self._observed.remarks.append(_PLACEHOLDERS)
        elif args not in (tool.args, tool.failing_args):
            args = typed(args, schema, schema)
        call = self._sent[request.label] = {"name": tool.name, "args": args}
        if self._needs_an_id(request, step):
            call["id"] = f"call_{request.label}{self._observed.id_suffix}"
        return call

    def _needs_an_id(self, request: s.Request, step: s.CallTools) -> bool:
        """Vertex may leave it out. The player does so where nothing could then be confused."""
        if not (self._to.session.vertex and self._to.connection.profile.calls_may_lack_ids):
            return True
        steps = self._script.steps
        labels = [one.label for one in s.requests_in(steps)]
        labels += (label for one in steps for label in labels_used(one))
        in_company = len(step.requests) > 1 or bool(self._results.open_calls)
        return in_company or labels.count(request.label) > 1
