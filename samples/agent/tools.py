"""Tool state. Nothing here makes the receiver wait."""

import asyncio
import hashlib
import json
import logging
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from google.genai import types
from jsonschema import Draft202012Validator

import tracekit

Json = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    """`run(args, key)` gives a result or raises. Pass `key` on as the backend's idempotency key.

    A tool with a side effect has `undo(key)`, which reverses it and says whether it had happened.
    """

    name: str
    description: str
    parameters: Json
    run: Callable[[Json, str], Awaitable[Json]]
    undo: Callable[[str], Awaitable[bool]] | None = None
    deadline: float = 8.0

    def declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name,
            description=self.description,
            parameters_json_schema=self.parameters,
            behavior=types.Behavior.NON_BLOCKING,
        )


class Call:
    """One call, tied to the connection that issued it: its id means nothing on another."""

    task: asyncio.Task[None]

    def __init__(self, request: types.FunctionCall, session: object, salt: str) -> None:
        self.id, self.name, self.args = request.id, request.name or "", request.args or {}
        self.session = session
        self.mark = tracekit.recording(session).mark
        # The model may ask for one action again under a new id, so the key leaves the id out.
        action = json.dumps([salt, self.name, self.args], sort_keys=True)
        self.key = hashlib.sha256(action.encode()).hexdigest()[:32]
        self.result: Json = {}
        self.committed = False

    def side_effect(self, status: str) -> None:
        self.committed = status == "committed"
        self.mark("side_effect", call_id=self.id, key=self.key, status=status)


def error(code: str, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


class Workers:
    """Runs calls, `limit` at a time, and hands each to `deliver` once, with its result."""

    def __init__(self, tools: Iterable[Tool], deliver: Callable[[Call], None], limit: int) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.pending: list[Call] = []
        self.calls: dict[tuple[object, str | None], Call] = {}
        self._deliver = deliver
        self._salt = secrets.token_hex(16)
        self._slots = asyncio.Semaphore(limit)
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._done: dict[str, Json] = {}  # the results of actions, by key

    def submit(self, request: types.FunctionCall, session: object) -> None:
        if request.id and (session, request.id) in self.calls:
            return  # one call can be delivered twice
        call = self.calls[session, request.id] = Call(request, session, self._salt)
        call.mark("action_acknowledged", call_id=call.id)
        self.pending.append(call)
        call.task = asyncio.create_task(self._work(call))

    def claim(self, call: Call) -> bool:
        """Completion, timeout and cancellation race for a call. With no await here, one wins."""
        won = call in self.pending
        if won:
            self.pending.remove(call)
        return won

    def cancel(self, call: Call) -> bool:
        """False if it is too late."""
        return self.claim(call) and call.task.cancel()

    async def close(self) -> None:
        for call in self.pending.copy():
            self.cancel(call)
        await asyncio.gather(*(call.task for call in self.calls.values()), return_exceptions=True)

    def _finish(self, call: Call, result: Json) -> None:
        if self.claim(call):
            call.result = result
            self._deliver(call)

    def _time_out(self, call: Call) -> None:
        call.mark("tool_timeout", call_id=call.id)
        self._finish(call, error("timeout", f"{call.name} took too long and was stopped."))
        call.task.cancel()

    async def _work(self, call: Call) -> None:
        tool = self.tools.get(call.name)
        if tool is None:
            return self._finish(call, error("unknown_tool", f"There is no tool {call.name}."))
        if problem := next(Draft202012Validator(tool.parameters).iter_errors(call.args), None):
            return self._finish(call, error("invalid_arguments", problem.message))
        timer = asyncio.get_running_loop().call_later(tool.deadline, self._time_out, call)
        try:
            async with self._locks[call.key] if tool.undo else nullcontext(), self._slots:
                self._finish(call, self._done.get(call.key) or await self._run(tool, call, timer))
        finally:
            timer.cancel()

    async def _run(self, tool: Tool, call: Call, timer: asyncio.TimerHandle) -> Json:
        call.mark("tool_started", call_id=call.id, key=call.key)
        try:
            result = {"output": await tool.run(call.args, call.key)}
        except asyncio.CancelledError:
            timer.cancel()  # it must not cut the undo short
            await self._reconcile(tool, call)
            raise
        except Exception as problem:
            result = error("failed", str(problem))
        call.mark("tool_finished", call_id=call.id, ok="output" in result)
        if tool.undo and "output" in result:
            self._done[call.key] = result
            call.side_effect("committed")
        return result

    async def _reconcile(self, tool: Tool, call: Call) -> None:
        """The model believes that the action did not happen, so make that true."""
        if tool.undo is None:
            return
        try:
            if await asyncio.wait_for(tool.undo(call.key), tool.deadline):
                call.side_effect("committed")
                call.side_effect("reconciled")
        except Exception:
            call.side_effect("committed")  # it may have been, and `tracekit check` will say so
            logging.exception("could not undo %s, key %s", call.name, call.key)
