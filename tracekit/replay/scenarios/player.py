"""Takes a scenario's steps one by one, and waits for what the client has to do."""

import secrets
from collections.abc import Mapping, Sequence

from tracekit.replay.model import messages
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.model.deadlines import GRACE, KEEP_RECEIVING, Left, Opening, Unchecked, Unmet
from tracekit.replay.scenario import Scenario
from tracekit.replay.scenarios.allowed_tools import Tool, tool_for
from tracekit.replay.scenarios.expectations import Expectations
from tracekit.replay.scenarios.model import Model
from tracekit.replay.scenarios.observed import Observed, Situation
from tracekit.replay.scenarios.problems import Problem
from tracekit.replay.scenarios.reconnection import Client
from tracekit.replay.scenarios.steps import Step

_BEFORE_GREETING = 2.0  # seconds
_CALLER_SPEAKS = 0.5
_BEFORE_ANSWER = 0.3
_MOST_ANSWERS = 5  # in one `finish`, to a client that always has more to say
_LOOP = 3  # connections in a row that the client left for no reason
_CLOSING_ACTIONS = ("say", "turn", "pause", "finish")
_UNRESUMABLE = {"sessionResumptionUpdate": {"resumable": False}}


class ScenarioPlayer:
    def __init__(self, scenario: Scenario, tools: Sequence[Tool], greets: bool = True) -> None:
        """`greets` is False for a client that is known to say nothing, even when greeted."""
        self.openings: Mapping[int, Opening] = {}
        self._scenario, self._tools, self._greets = scenario, tools, greets
        # A client's backend may remember call ids between runs.
        self._observed = Observed(id_suffix=f"_{secrets.token_hex(3)}")
        self._should_fail: set[int] = set()  # call numbers
        self._must_be_slow: set[str] = set()  # labels
        self._free_to_leave: int | None = None  # if it hung up after an answer: the calls till then

    async def play(self, conversation: Conversation) -> Observed:
        session = await conversation.accepted_after(0)
        if session is None:
            raise Unmet("The client never connected and sent a setup.", kind=Problem.NO_SETUP)
        self._conversation, self._client = conversation, Client(conversation, session)
        self._model = Model(conversation, self._client, self._tools, self._observed.id_suffix)
        self._expectations = Expectations(conversation, self._client, self._model)
        try:
            await self._play_steps()
            self._require_what_was_meant()
        except (Unmet, Unchecked) as ending:
            ending.observed = self._seen()
            raise
        return self._seen()

    async def _play_steps(self) -> None:
        client = self._client
        kind = "extended-thinking" if client.connection.profile.extended_thinking else "standard"
        numbered = enumerate(self._scenario.steps, 1)
        numbers = [number for number, step in numbered if step.only in (None, kind)]
        steps = [self._scenario.steps[number - 1] for number in numbers]
        at = 0
        try:
            await client.new_handle()
            for at, step in enumerate(steps):
                client.settling &= step.means("await", "user")
                final = any(one.means("turn", "ends") for one in steps[at + 1 : at + 2])
                await self._take(step, numbers[at], final)
                situation = Situation.of(self._conversation.state, client.connection)
                self._observed.situations.append(situation)
        except Left:
            await self._judge_leaving(steps[at:])
        else:
            await self._let_it_react()

    async def _take(self, step: Step, number: int, final: bool) -> None:
        client, model = self._client, self._model
        match step.action, step.value:
            case "await", "user":
                await self._user()
            case "await", "results":
                await model.results()
            case "await", "error":
                await model.results()
                self._should_fail.add(len(self._conversation.state.calls))
            case "await", "reconnect":
                await client.reconnected()
            case "caller", words:
                await client.pause(_CALLER_SPEAKS)
                await client.send(messages.content(inputTranscription={"text": words}))
            case "say", _:
                await model.say(step, final)
            case "call", _:
                self._require_non_blocking(step)
                await model.call(step)
            case "cancel", labels:
                self._must_be_slow.update(() if step.may_cross else labels)
                await model.cancel(step)
            case "turn", _:
                await model.turn(step)
            case "pause", seconds:
                await client.pause(seconds)
            case "finish", seconds:
                await self._finish(seconds)
            case "handle", "new":
                await client.follow()
                await client.new_handle()
            case "handle", "unresumable":
                await client.send(_UNRESUMABLE)
            case "go_away", seconds:
                await client.go_away(seconds)
            case "close", code:
                await client.cut(int(code))
            case "send", message:
                await client.send(message)
            case "expect", _:
                await self._expectations.check(step, number)

    async def _user(self) -> None:
        """Some clients wait to be greeted, and some never speak. The model carries on anyway."""
        conversation, client, turns = self._conversation, self._client, self._conversation.turns

        async def speaks_within(seconds: float) -> bool:
            session = client.session
            await conversation.caught_up(session)
            await conversation.until(lambda: turns.has_input() or session.close, seconds)
            await client.follow()
            if client.session is not session:
                return await speaks_within(seconds)
            return turns.has_input() or client.connection.mic.in_activity

        silent = not await speaks_within(_BEFORE_GREETING) and not turns.had_input
        if silent and not self._greets:
            return
        if silent:
            await self._answer("Hello, how can I help?")
            await client.pause(1)  # a client that was only slow may take that for its answer
        if await speaks_within(GRACE):
            await conversation.until(lambda: turns.has_turn() or client.session.close)
            turns.take()
        await client.follow()
        self._model.answered = None
        self._observed.mute |= silent

    async def _answer(self, words: str) -> None:
        await self._model.say(Step("say", words), final=True)
        await self._model.turn(Step("turn", "ends"))

    async def _finish(self, seconds: float) -> None:
        client, model = self._client, self._model
        for _ in range(_MOST_ANSWERS):
            await model.results()
            if model.has_work:
                await client.pause(_BEFORE_ANSWER)
                await self._answer("Here is what I found.")
            session = client.session
            await client.pause(model.seconds_to_play + seconds, lambda: model.has_work)
            if client.session is session and not model.has_work:
                return

    async def _let_it_react(self) -> None:
        conversation = self._conversation
        for session in conversation.open_sessions:
            await conversation.caught_up(session)
        await conversation.until(lambda: not self._model.open_calls, GRACE)
        # The tool of a lost call may still be running, and its result must not turn up.
        lost = any(call.lost for call in list(conversation.state.calls)[-1:])
        await conversation.until(lambda: not conversation.open_sessions, GRACE if lost else 0.5)
        if self._client.session.close and not self._client.connection.go_away:
            self._free_to_leave = self._model.answered

    async def _judge_leaving(self, remaining: list[Step]) -> None:
        conversation, model, session = self._conversation, self._model, self._client.session
        if session.number > 1 and await conversation.until(
            lambda: len(conversation.sessions) >= session.number + _LOOP, GRACE
        ):
            problem = "The client keeps leaving each new connection and connecting again."
            help = "Forget a goAway when its connection has ended."
            raise Unmet(problem, help, kind=Problem.RECONNECT_LOOP)
        self._free_to_leave = model.answered
        calls = list(conversation.state.calls)[: model.answered]
        dropped = [call.label for call in calls if call.lost and call.lost.conn == session.number]
        if model.answered is None and self._client.connection.go_away:
            problem = "The client hung up after goAway, and did not reconnect."
            raise Unmet(problem, kind=Problem.NO_RECONNECT)
        if dropped or model.answered is None:
            how = "before the model had given its answer"
            how = f"without answering {', '.join(dropped)}" if dropped else how
            problem = f"The client hung up {how}."
            abruptly = session.close and session.close.code != 1000
            tool_raised = dropped and model.used_placeholders and abruptly
            if session.left_mid_task and not tool_raised:
                raise Unmet(problem, KEEP_RECEIVING, kind=Problem.LEFT_AT_TURN_COMPLETE)
            advice = model.help_with_arguments if dropped else None
            raise Unmet(problem, advice, kind=Problem.HUNG_UP)
        if any(step.action not in _CLOSING_ACTIONS for step in remaining):
            raise Unchecked("The client hung up after its first answer, before this could be seen.")

    def _require_non_blocking(self, step: Step) -> None:
        tools = filter(None, (tool_for(request, self._tools) for request in step.requests))
        if "non-blocking" in self._scenario.needs and any(map(self._model.blocks, tools)):
            raise Unchecked("It cannot happen here: this model waits for the tool's result.")

    def _require_what_was_meant(self) -> None:
        for label, call in self._model.calls.items():
            if call.number in self._should_fail and call.outcome == "success":
                raise Unchecked(f'{call.name} did not fail: its response has no "error" key.')
            if label in self._must_be_slow and call.cancelled and call.response:
                raise Unchecked(
                    f"{call.name} answered before a cancellation could count. "
                    "It needs a tool that takes over a second."
                )

    def _seen(self) -> Observed:
        observed, conversation, model = self._observed, self._conversation, self._model
        observed.mute &= not conversation.turns.had_input
        observed.extended_thinking = self._client.connection.profile.extended_thinking
        observed.blocking = frozenset(tool.name for tool in self._tools if model.blocks(tool))
        observed.responses = {
            label: conversation.responses[call.number][-1].get("response")
            for label, call in model.calls.items()
            if call.response and not call.abandoned
        }
        calls = list(conversation.state.calls)
        lost = list(filter(self._client.unavoidably_lost, calls))
        lost += [] if self._free_to_leave is None else calls[self._free_to_leave :]
        observed.unavoidably_lost = frozenset(call.id for call in lost)
        observed.timeout = conversation.timeout
        observed.wrong_response = self._expectations.wrong_response
        observed.watched = self._expectations.watched
        return observed
