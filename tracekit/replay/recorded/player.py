"""Plays a trace's steps to a client, and notes how the rerun went.

Speed scales the server's gaps but not the client's tools. So wherever the server would overtake
the client, at an IDLE or a deadline, the client first gets the real time that it had before.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.replay.model.conversation import Conversation, Session
from tracekit.replay.model.deadlines import GRACE, KEEP_RECEIVING, Left, Unmet
from tracekit.replay.model.refusals import close_code
from tracekit.replay.recorded.arguments import RealArguments
from tracekit.replay.recorded.restore import Restorer
from tracekit.replay.recorded.steps import Action, Plan, Step
from tracekit.text import duration

_MARGIN = 1.0
_SAME_BURST = 0.003
_SILENT_TURNS = 2  # after that many in a row, nobody is there to speak
_HELP = {
    Action.TURN: "A replay plays only the model. The client must take each of the caller's turns: "
    "any text, or a stream of audio, will do."
}


class Answer(NamedTuple):
    """A call's first final response in the rerun."""

    after: int  # the last step of the recording that the server had played by then
    ms: float
    failed: bool


@dataclass
class Played:
    connected: bool = False
    model: str | None = None
    reached: int = 0  # the last step of the recording that was played
    answers: dict[int, Answer] = field(default_factory=dict)  # by the recorded call's number
    had_audio: bool = False
    notes: list[str] = field(default_factory=list)


class RecordingPlayer:
    def __init__(
        self,
        plan: Plan,
        speed: float,
        arguments: RealArguments,
        early: frozenset[int] = frozenset(),
    ) -> None:
        """The steps in `early` are sent with no pause before them."""
        self.openings = {
            number: replace(opening, delay=opening.delay / speed)
            for number, opening in plan.openings.items()
        }
        self.plan, self.speed, self.arguments, self.early = plan, speed, arguments, early
        self.first_wait: float | None = None  # for the client to connect, if not the usual time
        self._played = Played()
        self._sessions: dict[int, Session] = {}
        self._go_aways: dict[Session, Event] = {}
        self._calls: dict[int, int] = {}  # the rerun's number for each recorded call
        self._clock: tuple[float, float] | None = None  # a moment, here and in the recording
        self._silent_turns = 0
        self._previous: Event | None = None
        self._conversation: Conversation

    async def play(self, conversation: Conversation) -> Played:
        self._conversation, steps = conversation, self.plan.steps
        try:
            for at, step in enumerate(steps):
                try:
                    await self._follow(step)
                except Left:
                    self._judge_leaving(steps[at:])
                    break
                self._previous = step.event
        except Unmet as unmet:
            unmet.observed = self._played
            raise
        finally:
            self._note_answers()
            self._played.had_audio = conversation.turns.had_audio
        return self._played

    def _note_answers(self) -> None:
        for recorded in self._calls.keys() - self._played.answers.keys():
            call = self._conversation.state.calls[self._calls[recorded]]
            if call.response:
                ms, failed = elapsed(call.issued, call.response) or 0, call.outcome == "failure"
                self._played.answers[recorded] = Answer(self._played.reached, ms, failed)

    def _judge_leaving(self, remaining: list[Step]) -> None:
        hung_up = f"The client hung up before step {remaining[0].event.seq}"
        advice = KEEP_RECEIVING if self._conversation.sessions[-1].left_mid_task else None
        if owed := next((step for step in remaining if step.required), None):
            raise Unmet(
                f"{hung_up}, and never sent {self._what(owed)}.", advice or _HELP.get(owed.action)
            )
        parts = (part for step in remaining for part in step.event.parts)
        if advice and any(isinstance(part, p.ModelAudio | p.ToolCall) for part in parts):
            raise Unmet(f"{hung_up}, while the model was still working.", advice)
        if not self._played.reached:
            raise Unmet(f"{hung_up}, so nothing was replayed.", _HELP[Action.TURN])
        self._played.notes.append(f"{hung_up}.")

    async def _follow(self, step: Step) -> None:
        conversation = self._conversation
        match step.action:
            case Action.SEND:
                await self._send(step)
            case Action.CLOSE:
                await self._close(step)
            case Action.CONNECTION:
                await self._connection(step)
            case Action.INPUT:
                await self._await(step, lambda: conversation.turns.had_input)
            case Action.TURN:
                await self._await(step, conversation.turns.has_turn)
                conversation.turns.take()
            case Action.VOICE:
                await self._reach(step.event)
                await self._await(step, conversation.turns.has_input)
                self._silent_turns = 0 if conversation.turns.has_input() else self._silent_turns + 1
                conversation.turns.take()
            case Action.RESPONSE:
                await self._response(step)
            case Action.HANG_UP:
                await self._hang_up(step.event)

    # The clock

    def _remaining(self, event: Event) -> float:
        if self._clock is None or event.t_ms is None:
            return 0.0
        here, there = self._clock
        return here + (event.t_ms / 1000 - there) / self.speed - time.monotonic()

    async def _reach(self, event: Event) -> None:
        """Keep the recorded gap, unless nobody is left to notice."""
        conversation, remaining = self._conversation, self._remaining(event)
        if remaining > _SAME_BURST:
            await conversation.until(
                lambda: not (conversation.open_sessions or self._go_aways), remaining
            )

    def _count_from(self, event: Event, later: float = 0.0) -> None:
        if event.t_ms is not None:
            self._clock = time.monotonic(), event.t_ms / 1000 + later

    def _scaled(self, seconds: float) -> float:
        """A deadline for the client, which no speed may make impossible."""
        return max(seconds / self.speed, min(seconds, GRACE))

    # Waiting for the client

    def _what(self, step: Step) -> str:
        what = step.action.value
        if step.action is Action.RESPONSE:
            what = f"the response to {self.plan.calls[step.calls[0]].label}"
        when = "" if step.event.t_ms is None else f", at {duration(step.event.t_ms)}"
        return f"{what} (step {step.event.seq} of the recording{when})"

    def _patience(self, step: Step, since: Event | None) -> float:
        took = max(0, elapsed(since, step.event) or 0) / 1000
        if step.action is Action.VOICE:
            return GRACE if self._silent_turns < _SILENT_TURNS else 0.0
        return took + self._conversation.timeout if step.required else max(GRACE, took + _MARGIN)

    async def _await(
        self, step: Step, done: Callable[[], object], since: Event | None = None
    ) -> None:
        def over() -> object:
            return done() or not (self._conversation.open_sessions or self._go_aways)

        patience = self._patience(step, since or self._previous)
        await self._conversation.until(over, patience)
        if step.required and not done():
            if not self._conversation.open_sessions:
                raise Left
            raise Unmet(
                f"Waited {duration(patience * 1000)} for {self._what(step)}.",
                _HELP.get(step.action),
            )
        self._count_from(step.event)

    async def _connection(self, step: Step) -> None:
        taken = max((session.number for session in self._sessions.values()), default=0)
        patience = self._patience(step, self._previous)
        session = await self._conversation.session(
            taken + 1, patience if taken else self.first_wait
        )
        if session is None and not taken:
            raise Unmet("The client never connected and sent a setup.", kind="no-setup")
        if session is None and step.required:
            raise Unmet(f"The client did not reconnect: it never opened {self._what(step)}.")
        self._sessions[step.generation] = session or self._conversation.sessions[taken - 1]
        opening = self.plan.openings.get(step.generation)
        self._count_from(step.event, opening.delay if opening else 0.0)
        asked = session.setup.model if session and session.setup else None
        self._played.connected, self._played.model = True, self._played.model or asked
        if not taken and asked and self.plan.model not in (None, asked):
            self._played.notes.append(
                f"The trace is of {self.plan.model}; the client asked for {asked}."
            )

    async def _response(self, step: Step) -> None:
        conversation, number = self._conversation, self._calls.get(step.calls[0])
        if number is None:
            return

        def answered() -> bool:
            call = conversation.state.calls[number]
            if not step.required:
                return len(conversation.responses[number]) >= step.count
            return bool(call.response or (call.lost and self._go_aways))

        await self._await(step, answered, self.plan.calls[step.calls[0]].issued)

    async def _time_to_answer(self, event: Event) -> None:
        """Calls that the recording left open at `event` get the time that they had."""
        conversation = self._conversation
        for recorded, number in self._calls.items():
            if (call := conversation.state.calls[number]).is_open:
                then = self.plan.calls[recorded]
                had = (elapsed(then.issued, event) or 0) / 1000
                allowed = had if then.response else max(had, GRACE)
                await self._answered(call, allowed - conversation.seconds_since(call.issued))
        if self._remaining(event) < 0:
            self._count_from(event)

    async def _answered(self, call: Call, seconds: float) -> None:
        await self._conversation.until(
            lambda: not self._conversation.state.calls[call.number].is_open, seconds
        )

    # The server's part

    async def _session(self, step: Step) -> Session:
        """After a goAway, the conversation follows the client to its next connection."""
        session = self._sessions[step.generation]
        if session.close and session in self._go_aways:
            return await self._conversation.session(session.number + 1) or session
        return session

    async def _send(self, step: Step) -> None:
        event, conversation = step.event, self._conversation
        if event.seq not in self.early:
            await self._reach(event)
        if any(
            isinstance(part, p.TurnEnd) and part.status is p.Status.IDLE for part in event.parts
        ):
            await self._time_to_answer(event)
        session = await self._session(step)
        # Only Vertex clients can answer a call that has no id.
        ids = () if session.vertex else (f"call_{number}" for number in step.calls)
        calls = (part for part in event.parts if isinstance(part, p.ToolCall))
        real = (self.arguments.for_call(call.name, call.args) for call in calls)
        message = Restorer(session.schemas, self.plan.schemas, iter(ids), real).frame(event.body)
        for part in event.parts:
            if isinstance(part, p.GoAway):
                self._go_aways[session] = event
                if part.time_left_ms:
                    seconds = math.ceil(self._scaled(part.time_left_ms / 1000))
                    message["goAway"] = {"timeLeft": f"{seconds}s"}
        known = len(conversation.state.calls)
        self._note_answers()
        if not (
            await conversation.send(session, message)
            or await conversation.send(await self._session(step), message)
        ):
            raise Left
        self._played.reached = event.seq
        fresh = range(known + 1, len(conversation.state.calls) + 1)
        if fresh:
            recorded = (call.number for call in self.plan.calls if call.issued.seq == event.seq)
            self._calls.update(zip(recorded, fresh, strict=False))

    async def _close(self, step: Step) -> None:
        conversation, session, close = (
            self._conversation,
            self._sessions[step.generation],
            step.event.parts[0],
        )
        assert isinstance(close, p.Close)
        await conversation.until(lambda: session.close, self._remaining(step.event))
        if warned := conversation.connection(session).go_away:
            had = (elapsed(self._go_aways.get(session), step.event) or GRACE * 1000) / 1000
            await conversation.until(
                lambda: session.close, self._scaled(had) - conversation.seconds_since(warned)
            )
        await conversation.caught_up(session)
        self._note_answers()
        await conversation.close(session, close_code(close), close.reason)
        self._played.reached = step.event.seq
        self._count_from(step.event)

    async def _hang_up(self, last: Event) -> None:
        conversation = self._conversation
        quiet = (elapsed(self._previous, last) or 0) / 1000
        await conversation.until(lambda: not conversation.open_sessions, self._remaining(last))
        await self._time_to_answer(last)
        for session in conversation.open_sessions:
            await conversation.caught_up(session)
        # When the client hangs up can itself be the finding, so let it go first.
        await conversation.until(
            lambda: not conversation.open_sessions, min(quiet, GRACE) + _MARGIN / 2
        )
