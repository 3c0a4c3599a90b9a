"""Plays a scenario in the manner of the model that the client asks for.

extended thinking   a sentence ends with IN_PROGRESS, and the work with IDLE
non-blocking        a turn ends with its calls open, and the answer is a second turn
blocking            the model says nothing until its calls are answered
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracekit.errors import TracekitError
from tracekit.lifecycle.calls import Call
from tracekit.protocol.profiles import Profile
from tracekit.protocol.shape import Json, items
from tracekit.replay import frames
from tracekit.replay.placeholders import Filler
from tracekit.replay.scenario import Scenario, Step
from tracekit.replay.stage import GRACE, Link, Opening, Stage, Unchecked, Unmet
from tracekit.text import duration

_CHUNK_SECONDS = 0.08
_BEFORE_GREETING = 2.0
_CLOSING_WORDS = ("say", "turn", "pause")


@dataclass(frozen=True)
class Tool:
    """One that the user lets us call."""

    name: str
    args: Json | None = None
    failing_args: Json | None = None


class _Left(Exception):
    """The client has closed the connection."""


def unplayable(scenario: Scenario, tools: Sequence[Tool]) -> str | None:
    """What the user would have to give for the scenario to be played."""
    for step in scenario.steps:
        if step.action == "call":
            tool = _tool_for(step, tools)
            if tool is None:
                return f"It needs --tool {step.tool if isinstance(step.tool, str) else 'NAME'}."
            if step.args == "failing" and tool.failing_args is None:
                return f"It needs --failing-args: arguments that make {tool.name} fail."
    return None


def _tool_for(step: Step, tools: Sequence[Tool]) -> Tool | None:
    if isinstance(step.tool, str):
        return next((tool for tool in tools if tool.name == step.tool), None)
    return tools[(int(step.tool) - 1) % len(tools)] if tools else None


class Performance:
    def __init__(self, scenario: Scenario, tools: Sequence[Tool]) -> None:
        self.openings: Mapping[int, Opening] = {}
        self._scenario, self._tools = scenario, tools
        self._requests: dict[str, Json] = {}  # by label
        self._unique = secrets.token_hex(3)  # a client may remember call ids between runs
        self._handles: set[str] = set()
        self._should_fail: set[int] = set()  # call numbers
        self._settling = True  # the model has done nothing yet but greet
        self._doomed: Link | None = None  # we closed it, or said that we would
        # How many calls there were when the client last had a whole answer, and so could leave.
        self._answered_at: int | None = None
        self._stage: Stage
        self._link: Link

    async def play(self, stage: Stage) -> None:
        self._stage = stage
        link = await stage.accepted_after(0)
        if link is None:
            raise Unmet("The client never connected and sent a setup.")
        self._link = link
        kind = "extended-thinking" if self._profile.extended_thinking else "standard"
        steps = [step for step in self._scenario.steps if step.only in (None, kind)]
        at = 0
        try:
            await self._adopt(link)
            for at, step in enumerate(steps):
                self._settling &= (step.action, step.value) == ("await", "user")
                await self._take(step, steps[at + 1 : at + 2])
        except _Left:
            self._judge_leaving(steps[at:])
        else:
            await self._let_it_react()
        for call in stage.state.calls:
            if call.number in self._should_fail and call.outcome == "success":
                raise Unchecked(f'{call.name} did not fail: its response has no "error" key.')
            if call.cancelled and call.response:
                raise Unchecked(
                    f"{call.name} answered before a cancellation could count. "
                    "It needs a tool that takes over a second."
                )

    @property
    def _profile(self) -> Profile:
        return self._stage.connection(self._link).profile

    @property
    def _open_calls(self) -> list[Call]:
        return [call for call in self._stage.state.calls if call.is_open]

    def _require_declared(self) -> None:
        declared = self._link.schemas  # none at all: they may come later, or with a token
        for tool in self._tools:
            if declared and tool.name not in declared:
                has = ", ".join(declared)
                raise TracekitError(f"the client declares no tool {tool.name}; it has {has}")

    def _blocks(self, tool: Tool | Call) -> bool:
        declarations = self._link.setup.declarations if self._link.setup else ()
        behavior = next((one.behavior for one in declarations if one.name == tool.name), None)
        return behavior == "BLOCKING" if behavior else not self._profile.since(3, 8)

    async def _take(self, step: Step, following: list[Step]) -> None:
        match step.action, step.value:
            case "await", "user":
                await self._user()
            case "await", "results":
                await self._results()
            case "await", "error":
                await self._results()
                self._should_fail.add(len(self._stage.state.calls))
            case "await", "reconnect":
                await self._reconnect()
            case "say", words:
                final = any(one.action == "turn" and one.value == "ends" for one in following)
                await self._say(words, step.seconds, step.at_once, final)
            case "call", labels:
                calls = [self._request(label, step) for label in items(labels)]
                await self._send({"toolCall": {"functionCalls": calls}})
            case "cancel", label if label in self._requests:
                await self._send({"toolCallCancellation": {"ids": [self._requests[label]["id"]]}})
            case "turn", how:
                await self._turn(how)
            case "pause", seconds:
                await self._pause(seconds)
            case "go_away", seconds:
                await self._send({"goAway": {"timeLeft": f"{seconds:g}s"}})
                self._doomed = self._link
            case "close", code:
                await self._pause(0)
                self._doomed = self._link
                await self._stage.close(self._link, int(code))
            case "send", message:
                await self._send(message)

    # The server's part

    async def _adopt(self, link: Link) -> None:
        self._link = link
        await self._new_handle()

    async def _new_handle(self) -> None:
        """Some clients, on resuming, send again all that came after their last handle."""
        self._handles.add(handle := f"handle-{secrets.token_hex(8)}")
        await self._stage.send(self._link, frames.handle(handle))

    async def _connected(self) -> None:
        """A client that was told to go away may do so at any moment."""
        while self._link.close:
            if self._link is self._doomed:
                await self._next_link()
            # Frameworks connect again when they learn their tools or instructions.
            elif self._settling and (link := await self._stage.accepted_after(self._link.number)):
                await self._adopt(link)
            else:
                raise _Left

    async def _send(self, *messages: Json) -> None:
        for message in messages:
            while not await self._stage.send(self._link, message):
                if self._link.close is None:
                    raise _Left
                await self._connected()

    async def _pause(self, seconds: float) -> None:
        if not await self._stage.caught_up(self._link):
            raise Unmet(f"The client hangs: it took nothing from its socket for {self._limit}.")
        await self._stage.until(lambda: self._link.close, seconds)
        await self._connected()

    async def _say(self, words: str, seconds: float, at_once: bool, final: bool) -> None:
        if any(map(self._blocks, self._open_calls)):
            await self._results()
        for chunk in range(max(1, round(seconds / _CHUNK_SECONDS))):
            await self._send(frames.audio(_CHUNK_SECONDS * 1000, None if chunk else words))
            if final and not self._open_calls:
                self._answered_at = len(self._stage.state.calls)
            if not at_once:
                await self._stage.until(lambda: self._link.close, _CHUNK_SECONDS)

    def _request(self, label: str, step: Step) -> Json:
        tool = _tool_for(step, self._tools)
        assert tool
        self._require_declared()
        if "non-blocking" in self._scenario.needs and self._blocks(tool):
            raise Unchecked("It cannot happen here: this model waits for the tool's result.")
        args = tool.failing_args if step.args == "failing" else step.args
        args = tool.args if args is None else args
        if args is None:
            args = Filler(self._link.schemas.get(tool.name)).example()
        request = {"id": f"call_{label}_{self._unique}", "name": tool.name, "args": args}
        return self._requests.setdefault(label, request)

    async def _turn(self, how: str) -> None:
        thinking, connection = self._profile.extended_thinking, self._stage.connection(self._link)
        generated = frames.content(generationComplete=True)
        if how == "continues":
            # A fast client may have answered already. The model would not have waited to see.
            numbers = (*connection.calls.open, *connection.calls.unspoken)
            calls = [self._stage.state.calls[number] for number in numbers]
            if thinking or (calls and not any(map(self._blocks, calls))):
                await self._send(generated, frames.turn_complete("IN_PROGRESS" * thinking))
            return
        if how == "ends" and any(map(self._blocks, self._open_calls)):
            await self._results()
        if thinking or not (connection.calls.open or connection.calls.unspoken):
            self._answered_at = len(self._stage.state.calls)
        first = frames.content(interrupted=True) if how == "interrupted" else generated
        await self._send(first, frames.turn_complete("IDLE" * thinking))
        if not self._open_calls:
            await self._new_handle()

    # Waiting for the client

    @property
    def _limit(self) -> str:
        return duration(self._stage.timeout * 1000)

    async def _user(self) -> None:
        """Some clients wait to be greeted, and some never speak. The model carries on anyway."""
        stage, ear = self._stage, self._stage.ear

        async def speaks_within(seconds: float) -> bool:
            link = self._link
            await stage.caught_up(link)
            await stage.until(lambda: ear.has_input() or link.close, seconds)
            await self._connected()
            if self._link is not link:
                return await speaks_within(seconds)
            return ear.has_input() or stage.connection(link).mic.in_activity

        if not await speaks_within(_BEFORE_GREETING) and not ear.heard_anything:
            await self._say("Hello, how can I help?", 0.4, at_once=False, final=True)
            await self._turn("ends")
            await self._pause(1)  # a client that was only slow may take that for its answer
        if await speaks_within(GRACE):
            await stage.until(lambda: ear.has_turn() or self._link.close)
            ear.take()
        await self._connected()
        self._answered_at = None

    async def _results(self) -> None:
        waiting = [call.number for call in self._open_calls]
        await self._stage.until(lambda: not self._open_calls)
        if unanswered := self._open_calls:
            labels = ", ".join(call.label for call in unanswered)
            raise Unmet(f"The client did not answer {labels} within {self._limit}.")
        if any(self._stage.state.calls[number].lost for number in waiting):
            await self._connected()

    async def _reconnect(self) -> None:
        stage, old = self._stage, self._doomed or self._link
        if old is self._link:
            connection = stage.connection(old)
            if connection.go_away and connection.deadline_ms is not None:
                left = (connection.deadline_ms - (connection.go_away.t_ms or 0)) / 1000
                left -= stage.seconds_since(connection.go_away)
                await stage.caught_up(old)
                await stage.until(lambda: old.close or stage.links[-1] is not old, max(left, GRACE))
                if old.close is None and stage.links[-1] is old:
                    await stage.close(old, 1011, "Deadline expired.")
                    raise Unmet(
                        "The client was still on its connection when goAway's time ran out."
                    )
            await self._next_link()
        await self._pause(0.3)

    async def _next_link(self) -> None:
        old = self._link
        new = await self._stage.accepted_after(old.number)
        if new is None or new.setup is None:
            if old.close and old.close.by == "client":
                raise _Left
            raise Unmet("The client did not reconnect after its connection was cut.")
        asked = old.setup and old.setup.wants_resumption and old.setup.model == new.setup.model
        if asked and new.setup.handle not in self._handles:
            raise Unmet("The client asked for resumption, and then reconnected without its handle.")
        self._answered_at = None
        await self._adopt(new)

    async def _let_it_react(self) -> None:
        stage = self._stage
        for link in stage.open_links:
            await stage.caught_up(link)
        await stage.until(lambda: not self._open_calls, GRACE)
        # The tool of a lost call may still be running, and its id must not turn up.
        lost = any(call.lost for call in list(stage.state.calls)[-1:])
        await stage.until(lambda: not stage.open_links, GRACE if lost else 0.5)

    def _judge_leaving(self, remaining: list[Step]) -> None:
        calls = list(self._stage.state.calls)[: self._answered_at]
        dropped = [call for call in calls if call.lost and call.lost.conn == self._link.number]
        if dropped:
            labels = ", ".join(call.label for call in dropped)
            raise Unmet(f"The client hung up without answering {labels}.")
        if self._answered_at is None:
            raise Unmet("The client hung up before the model had given its answer.")
        if any(step.action not in _CLOSING_WORDS for step in remaining):
            raise Unchecked("The client hung up after its first answer, before this could be seen.")
