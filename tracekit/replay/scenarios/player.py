"""Plays a scenario in the manner of the model that the client asks for.

extended thinking   a sentence ends with IN_PROGRESS, and the work with IDLE
non-blocking        a turn ends with its calls open, and the answer is a second turn
blocking            the model says nothing until its calls are answered
"""

import secrets
from collections.abc import Mapping, Sequence

from tracekit.errors import TracekitError
from tracekit.lifecycle.calls import Call
from tracekit.protocol.shape import Json, items
from tracekit.replay.recorded.placeholders import Filler
from tracekit.replay.scenario import Scenario, Step
from tracekit.replay.scenarios.allowed_tools import Tool, tool_for
from tracekit.replay.scenarios.reconnection import Line
from tracekit.replay.server import messages
from tracekit.replay.server.conversation import Conversation, Session
from tracekit.replay.server.deadlines import GRACE, KEEP_RECEIVING, Left, Opening, Unchecked, Unmet
from tracekit.rules.reset import ResetOnTurnComplete

_CHUNK_SECONDS = 0.08
_BEFORE_GREETING = 2.0
_CLOSING_WORDS = ("say", "turn", "pause")
_TOO_EARLY = "before the model had given its answer"
_PLACEHOLDERS = (
    "Answer every call, with an error if its tool raises. "
    "The arguments were placeholders: --args gives real ones."
)


class Performance:
    def __init__(self, scenario: Scenario, tools: Sequence[Tool], greets: bool = True) -> None:
        """`greets` is False for a client that is known to say nothing, even when greeted."""
        self.openings: Mapping[int, Opening] = {}
        self._scenario, self._tools = scenario, tools
        self._requests: dict[str, Json] = {}  # by label
        self._unique = secrets.token_hex(3)  # a client may remember call ids between runs
        self._should_fail: set[int] = set()  # call numbers
        self._made_up = False  # some call had placeholders for arguments
        self._greets = greets
        # Where the client last had a whole answer, and so could leave, and after how many calls.
        self._answered: tuple[Session, int] | None = None
        self._greeted_in_vain = False
        self._conversation: Conversation
        self._line: Line

    @property
    def found_it_mute(self) -> bool:
        return self._greeted_in_vain and not self._conversation.turns.had_input

    async def play(self, conversation: Conversation) -> None:
        self._conversation = conversation
        session = await conversation.accepted_after(0)
        if session is None:
            raise Unmet("The client never connected and sent a setup.")
        self._line = line = Line(conversation, session)
        kind = (
            "extended-thinking" if self._line.connection.profile.extended_thinking else "standard"
        )
        steps = [step for step in self._scenario.steps if step.only in (None, kind)]
        at = 0
        try:
            await line.new_handle()
            for at, step in enumerate(steps):
                line.settling &= (step.action, step.value) == ("await", "user")
                await self._take(step, steps[at + 1 : at + 2])
        except Left:
            self._judge_leaving(steps[at:])
        else:
            await self._let_it_react()
        for call in conversation.state.calls:
            if call.number in self._should_fail and call.outcome == "success":
                raise Unchecked(f'{call.name} did not fail: its response has no "error" key.')
            if call.cancelled and call.response:
                raise Unchecked(
                    f"{call.name} answered before a cancellation could count. "
                    "It needs a tool that takes over a second."
                )

    @property
    def _open_calls(self) -> list[Call]:
        return [call for call in self._conversation.state.calls if call.is_open]

    @property
    def _about_arguments(self) -> str | None:
        return _PLACEHOLDERS if self._made_up else None

    def _require_declared(self) -> None:
        declared = self._line.session.schemas  # none at all: they may come later, or with a token
        for tool in self._tools:
            if declared and tool.name not in declared:
                has = ", ".join(declared)
                raise TracekitError(f"the client declares no tool {tool.name}; it has {has}")

    def _blocks(self, tool: Tool | Call) -> bool:
        declarations = self._line.session.setup.declarations if self._line.session.setup else ()
        behavior = next((one.behavior for one in declarations if one.name == tool.name), None)
        return behavior == "BLOCKING" if behavior else not self._line.connection.profile.since(3, 8)

    async def _take(self, step: Step, following: list[Step]) -> None:
        match step.action, step.value:
            case "await", "user":
                await self._user()
            case "await", "results":
                await self._results()
            case "await", "error":
                await self._results()
                self._should_fail.add(len(self._conversation.state.calls))
            case "await", "reconnect":
                await self._line.reconnected()
            case "say", words:
                final = any(one.action == "turn" and one.value == "ends" for one in following)
                await self._say(words, step.seconds, step.at_once, final)
            case "call", labels:
                calls = [self._request(label, step) for label in items(labels)]
                await self._line.send({"toolCall": {"functionCalls": calls}})
            case "cancel", label if label in self._requests:
                await self._line.send(
                    {"toolCallCancellation": {"ids": [self._requests[label]["id"]]}}
                )
            case "turn", how:
                await self._turn(how)
            case "pause", seconds:
                await self._line.pause(seconds)
            case "go_away", seconds:
                await self._line.go_away(seconds)
            case "close", code:
                await self._line.cut(int(code))
            case "send", message:
                await self._line.send(message)

    # The server's part

    async def _say(self, words: str, seconds: float, at_once: bool, final: bool) -> None:
        if any(map(self._blocks, self._open_calls)):
            await self._results()
        for chunk in range(max(1, round(seconds / _CHUNK_SECONDS))):
            await self._line.send(messages.audio(_CHUNK_SECONDS * 1000, None if chunk else words))
            if final and not self._open_calls:
                self._answered = self._line.session, len(self._conversation.state.calls)
            if not at_once:
                await self._conversation.until(lambda: self._line.session.close, _CHUNK_SECONDS)

    def _request(self, label: str, step: Step) -> Json:
        tool = tool_for(step, self._tools)
        assert tool
        self._require_declared()
        if "non-blocking" in self._scenario.needs and self._blocks(tool):
            raise Unchecked("It cannot happen here: this model waits for the tool's result.")
        args = tool.args_for(step)
        if args is None:
            args = Filler(self._line.session.schemas.get(tool.name)).example()
            self._made_up |= bool(args)
        request = {"id": f"call_{label}_{self._unique}", "name": tool.name, "args": args}
        return self._requests.setdefault(label, request)

    async def _turn(self, how: str) -> None:
        connection = self._line.connection
        thinking = connection.profile.extended_thinking
        generated = messages.content(generationComplete=True)
        if how == "continues":
            # A fast client may have answered already. The model would not have waited to see.
            numbers = (*connection.calls.open, *connection.calls.unspoken)
            calls = [self._conversation.state.calls[number] for number in numbers]
            if thinking or (calls and not any(map(self._blocks, calls))):
                await self._line.send(generated, messages.turn_complete("IN_PROGRESS" * thinking))
            return
        if how == "ends" and any(map(self._blocks, self._open_calls)):
            await self._results()
        if thinking or not (connection.calls.open or connection.calls.unspoken):
            self._answered = self._line.session, len(self._conversation.state.calls)
        first = messages.content(interrupted=True) if how == "interrupted" else generated
        await self._line.send(first, messages.turn_complete("IDLE" * thinking))
        if not self._open_calls:
            await self._line.new_handle()

    # Waiting for the client

    async def _user(self) -> None:
        """Some clients wait to be greeted, and some never speak. The model carries on anyway."""
        conversation, turns = self._conversation, self._conversation.turns

        async def speaks_within(seconds: float) -> bool:
            session = self._line.session
            await conversation.caught_up(session)
            await conversation.until(lambda: turns.has_input() or session.close, seconds)
            await self._line.follow()
            if self._line.session is not session:
                return await speaks_within(seconds)
            return turns.has_input() or conversation.connection(session).mic.in_activity

        silent = not await speaks_within(_BEFORE_GREETING) and not turns.had_input
        if silent and not self._greets:
            return
        if silent:
            await self._say("Hello, how can I help?", 0.4, at_once=False, final=True)
            await self._turn("ends")
            await self._line.pause(1)  # a client that was only slow may take that for its answer
        if await speaks_within(GRACE):
            await conversation.until(lambda: turns.has_turn() or self._line.session.close)
            turns.take()
        await self._line.follow()
        self._answered = None
        self._greeted_in_vain |= silent

    async def _results(self) -> None:
        waiting = [call.number for call in self._open_calls]
        await self._conversation.until(lambda: not self._open_calls)
        if unanswered := self._open_calls:
            labels = ", ".join(call.label for call in unanswered)
            raise Unmet(
                f"The client did not answer {labels} within {self._conversation.limit}.",
                self._about_arguments,
            )
        if any(self._conversation.state.calls[number].lost for number in waiting):
            await self._line.follow()

    async def _let_it_react(self) -> None:
        conversation = self._conversation
        for session in conversation.open_sessions:
            await conversation.caught_up(session)
        await conversation.until(lambda: not self._open_calls, GRACE)
        # The tool of a lost call may still be running, and its id must not turn up.
        lost = any(call.lost for call in list(conversation.state.calls)[-1:])
        await conversation.until(lambda: not conversation.open_sessions, GRACE if lost else 0.5)

    def _judge_leaving(self, remaining: list[Step]) -> None:
        session = self._line.session
        answered = self._answered[1] if self._answered and self._answered[0] is session else None
        calls = list(self._conversation.state.calls)[:answered]
        dropped = [call.label for call in calls if call.lost and call.lost.conn == session.number]
        if answered is None and self._line.connection.go_away:
            raise Unmet("The client hung up after goAway, and did not reconnect.")
        if dropped or answered is None:
            how = f"without answering {', '.join(dropped)}" if dropped else _TOO_EARLY
            problem = f"The client hung up {how}."
            tool_raised = dropped and self._made_up and session.close and session.close.code != 1000
            if session.left_mid_task and not tool_raised:
                raise Unmet(problem, KEEP_RECEIVING, ResetOnTurnComplete.name)
            raise Unmet(problem, self._about_arguments if dropped else None)
        if any(step.action not in _CLOSING_WORDS for step in remaining):
            raise Unchecked("The client hung up after its first answer, before this could be seen.")
