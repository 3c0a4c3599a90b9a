"""Takes a script's steps one by one, and waits for what the client has to do.

It waits for a cause, such as "this call has been answered", and never for the same bytes as before.
"""

import secrets
import time
from collections.abc import Callable, Sequence

from tracekit.protocol import player
from tracekit.protocol.event import elapsed
from tracekit.replay.model import messages
from tracekit.replay.model.conversation import Conversation, Stopped
from tracekit.replay.model.deadlines import GRACE
from tracekit.replay.player.connections import Connections, Left
from tracekit.replay.player.model import Model
from tracekit.replay.player.observed import Answer, Directions, Observed, Situation, Unplayable
from tracekit.replay.player.results import Results
from tracekit.replay.script import steps as s
from tracekit.replay.script.steps import For
from tracekit.rules.testing.leaving import LOOP
from tracekit.text import duration

_BEFORE_GREETING = 2.0  # seconds
_CALLER_SPEAKS = 0.5
_BEFORE_ANSWER = 0.3
_SAME_BURST = 0.003
_MOST_ANSWERS = 5  # in one `finish`, to a client that always has more to say
_SILENT_TURNS = 2  # after that many in a row, nobody is there to speak
_UNRESUMABLE = {"sessionResumptionUpdate": {"resumable": False}}
_TAKE_TURNS = (
    "The client must take each of the caller's turns: any text, or a stream of audio, will do."
)


class Player:
    def __init__(self, script: s.Script, directions: Directions, conversation: Conversation):
        self._script, self._directions, self._conversation = script, directions, conversation
        # A client's backend may remember call ids between runs.
        self._observed = observed = Observed(id_suffix=f"_{secrets.token_hex(3)}")
        self._to = to = Connections(conversation, script.verbatim)
        self._results = Results(conversation, to, observed)
        self._model = Model(conversation, to, self._results, script, directions.tools, observed)
        self._due = 0.0  # when the last step should have been played
        self._silent_turns = 0
        self._reached: list[tuple[int, int]] = []  # the server's own step, and the recording's
        conversation.openings.update(script.openings)
        conversation.note(player.ScriptStart.kind, injects=sorted(script.injects))

    async def play(self) -> Observed:
        """The connections are left open."""
        observed, steps = self._observed, self._script.steps
        try:
            if not self._script.verbatim:
                await self._to.first(self._patience(self._directions.first_wait))
            await self._play(steps)
        except Stopped:
            observed.stopped = True
        except Unplayable as reason:
            observed.unplayable, observed.applies = str(reason), reason.applies
        return self._summed_up()

    async def _play(self, steps: s.Steps) -> None:
        conversation, to, at = self._conversation, self._to, 0
        try:
            for at, step in enumerate(steps):
                if step.only in (None, self._kind_of_model()):
                    await self._keep_gap(step.gap)
                    await self._take(step, at + 1)
                    self._note_progress(step)
        except Left:
            conversation.note(player.ClientLeft.kind)
            self._observed.left = True
            if (number := to.session.number) > 1:  # it may be going round in circles
                await conversation.until(lambda: len(conversation.sessions) > number + LOOP, GRACE)
            self._require_nothing_of(steps[at:])
        else:
            if not self._script.verbatim:
                await self._let_it_react()

    async def _take(self, step: s.Step, number: int) -> None:
        to, model = self._to, self._model
        to.settling &= step == s.Await(For.USER)
        match step:
            case s.Await():
                await self._await(step)
                self._due = time.monotonic()
            case s.Ask():
                await to.pause(_CALLER_SPEAKS)
                await to.send(messages.content(inputTranscription={"text": step.words}))
            case s.Say():
                await model.say(step)
            case s.CallTools():
                await model.call(step)
            case s.Cancel():
                await model.cancel(step)
            case s.EndTurn():
                await model.end_turn(step)
            case s.Send():
                await model.send(step)
            case s.Pause():
                await to.pause(step.seconds)
            case s.Finish():
                await self._finish(step.seconds)
            case s.Handle(kind="new"):
                await to.follow()
                await to.new_handle()
            case s.Handle():
                await to.send(_UNRESUMABLE)
            case s.GoAway():
                await to.go_away(step.seconds)
            case s.Close(connection=None):
                await to.cut(int(step.code))
            case s.Close(connection=int(connection)):
                await to.close_as_recorded(connection, step.code, step.reason, step.notice)
                self._due = time.monotonic()
            case s.Expect():
                await self._results.expect(step, number)

    async def _await(self, step: s.Await) -> None:
        conversation, to, turns = self._conversation, self._to, self._conversation.turns
        match step.what:
            case For.USER:
                await self._user()
            case For.RESULTS if step.label:
                await self._results.of_one(step)
            case For.RESULTS | For.ERROR:
                await self._results.of_all()
            case For.RECONNECT:
                await to.reconnected()
            case For.CONNECTION:
                patience = step.patience if to.taken else self._directions.first_wait
                await to.next_attempt(self._patience(patience, step.optional), step.optional)
            case For.LOST_CALLS:
                await to.lost_calls_failed()
            case For.FIRST_WORDS:
                await self._input(step, lambda: turns.had_input)
            case For.TURN:
                await self._input(step, turns.has_turn)
                turns.take()
            case For.SOUND:
                if self._silent_turns < _SILENT_TURNS:
                    await self._input(step, turns.has_input)
                self._silent_turns = 0 if turns.has_input() else self._silent_turns + 1
                turns.take()
            case For.CLOSE:
                for session in conversation.open_sessions:
                    await conversation.caught_up(session)
                await conversation.until(lambda: not conversation.open_sessions, step.patience)

    def _patience(self, seconds: float, optional: bool = False) -> float:
        return seconds if optional else seconds + self._conversation.timeout

    def _kind_of_model(self) -> str:
        thinking = self._to.taken and self._to.connection.profile.extended_thinking
        return "extended-thinking" if thinking else "standard"

    async def _keep_gap(self, seconds: float) -> None:
        """Counted from when the step before was due, so that delays do not add up."""
        self._due += seconds
        if seconds and (left := self._due - time.monotonic()) > _SAME_BURST:
            await self._conversation.until(lambda: not self._to.expected, left)

    async def _input(self, step: s.Await, done: Callable[[], object]) -> None:
        seconds = self._patience(step.patience, step.optional)
        await self._conversation.until(lambda: done() or not self._to.expected, seconds)
        if not (done() or step.optional):
            await self._to.follow()
            waited = f"Waited {duration(seconds * 1000)} for the caller's turn"
            raise Unplayable(f"{waited} (step {step.seq} of the recording). {_TAKE_TURNS}")

    async def _user(self) -> None:
        """Some clients wait to be greeted, and some never speak. The model carries on anyway."""
        conversation, to, turns = self._conversation, self._to, self._conversation.turns

        async def speaks_within(seconds: float) -> bool:
            session = to.session
            await conversation.caught_up(session)
            await conversation.until(lambda: turns.has_input() or session.close, seconds)
            await to.follow()
            if to.session is not session:
                return await speaks_within(seconds)
            return turns.has_input() or to.connection.mic.in_activity

        silent = not await speaks_within(_BEFORE_GREETING) and not turns.had_input
        if silent and not self._directions.greets:
            return
        if silent:
            await self._answer("Hello, how can I help?")
            await to.pause(1)  # a client that was only slow may take that for its answer
        if await speaks_within(GRACE):
            await conversation.until(lambda: turns.has_turn() or to.session.close)
            turns.take()
        await to.follow()
        self._observed.mute |= silent

    async def _answer(self, words: str) -> None:
        await self._model.say(s.Say(words))
        await self._model.end_turn(s.EndTurn("ends"))

    async def _finish(self, seconds: float) -> None:
        to, model = self._to, self._model
        for _ in range(_MOST_ANSWERS):
            await self._results.of_all()
            if model.has_work:
                await to.pause(_BEFORE_ANSWER)
                await self._answer("Here is what I found.")
            session = to.session
            await to.pause(model.seconds_to_play + seconds, lambda: model.has_work)
            if to.session is session and not model.has_work:
                return

    async def _let_it_react(self) -> None:
        conversation = self._conversation
        for session in conversation.open_sessions:
            await conversation.caught_up(session)
        await conversation.until(lambda: not self._results.open_calls, GRACE)
        # The tool of a lost call may still be running, and its result must not turn up.
        lost = any(call.lost for call in conversation.state.calls.latest(1))
        await conversation.until(lambda: not conversation.open_sessions, GRACE if lost else 0.5)

    def _require_nothing_of(self, remaining: Sequence[s.Step]) -> None:
        """A client that has left misses nothing if the model only had its last words to say."""
        if not self._script.verbatim:
            if not all(
                isinstance(one, s.Say | s.EndTurn | s.Pause | s.Finish) for one in remaining
            ):
                raise Unplayable("The client hung up before this could be seen.")
            return
        hung_up = f"The client hung up before step {remaining[0].seq}"
        if any(isinstance(one, s.Await) and not one.optional for one in remaining):
            raise Unplayable(f"{hung_up}, with more to do. {_TAKE_TURNS}")
        if not self._reached:
            raise Unplayable(f"{hung_up}, so nothing was replayed. {_TAKE_TURNS}")
        self._observed.remarks.append(f"{hung_up}.")

    def _note_progress(self, step: s.Step) -> None:
        conversation = self._conversation
        if not self._script.verbatim:
            self._observed.situations.append(Situation.of(conversation.state, self._to.connection))
        elif isinstance(step, s.Send | s.Close):
            self._reached.append((conversation.last_sent, step.seq))

    def _summed_up(self) -> Observed:
        observed, conversation = self._observed, self._conversation
        observed.started = any(session.ready for session in conversation.sessions)
        observed.mute &= not conversation.turns.had_input
        observed.had_audio = conversation.turns.had_audio
        observed.reached = self._reached[-1][1] if self._reached else 0
        if self._to.taken:
            connection = self._to.connection
            observed.model = next((one.model for one in conversation.state.connections), None)
            observed.extended_thinking = connection.profile.extended_thinking
            observed.declared = tuple(connection.tools)
            names = (*connection.tools, *(tool.name for tool in self._directions.tools))
            observed.blocking = frozenset(filter(self._model.blocks, names))
        for label, call in self._results.calls.items():
            if call.response and not call.lost:
                before = (seq for own, seq in reversed(self._reached) if own < call.response.seq)
                observed.answers[label] = Answer(
                    call.name,
                    self._results.responses(call)[-1],
                    elapsed(call.issued, call.response) or 0,
                    call.outcome == "failure",
                    call.cancelled is not None,
                    next(before, 0),
                )
        return observed
