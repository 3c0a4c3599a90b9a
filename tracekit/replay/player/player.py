"""Takes a script's steps one by one, and waits for what the client has to do.

It waits for a cause, such as "this call has been answered", and never for the same bytes as before.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from tracekit.protocol import parts as p
from tracekit.protocol import player
from tracekit.protocol.event import elapsed
from tracekit.replay.deadlines import APART, GRACE
from tracekit.replay.model import messages
from tracekit.replay.model.conversation import Conversation, Stopped
from tracekit.replay.player.callers import App, Callers
from tracekit.replay.player.connections import Connections, Left
from tracekit.replay.player.model import Model
from tracekit.replay.player.observed import Answer, Directions, Observed, Situation, Unplayable
from tracekit.replay.player.results import Results
from tracekit.replay.script import steps as s
from tracekit.replay.script.steps import For
from tracekit.rules.lifecycle.receiver import ReceiverStalled
from tracekit.rules.testing.leaving import LOOP
from tracekit.text import duration

_BEFORE_GREETING = 2.0  # seconds
_CALLER_SPEAKS = 0.5
_BEFORE_ANSWER = 0.3
_SLOWEST_HANDSHAKE = 1.0
_SAME_BURST = 0.003
_MOST_ANSWERS = 5  # in one `finish`, to a client that always has more to say
_SILENT_TURNS = 2  # after that many in a row, nobody is there to speak
_UNRESUMABLE = {"sessionResumptionUpdate": {"resumable": False}}
_REFUSED = s.Opening(0, p.Close("server", None, "HTTP 503", handshake_failed=True), handshake=APART)
_BEFORE_SETUP = s.Refuse | s.DelaySetup | s.Speak | s.HangUp
_GREETING = "Hello, how can I help?"
_NO_BARGE_IN = "The app does not let the caller interrupt."
_TAKE_TURNS = (
    "The client must take each of the caller's turns: any text, or a stream of audio, will do."
)


class Player:
    def __init__(
        self,
        script: s.Script,
        directions: Directions,
        conversation: Conversation,
        app: App | None = None,
    ) -> None:
        """With no `app`, the client is not called, and has to connect by itself."""
        self._script, self._directions, self._conversation = script, directions, conversation
        conversation.openings.update(script.openings)
        # An app may rightly wait for a caller who does not read.
        stalls = any(isinstance(step, s.ReadSlowly) for step in script.steps)
        injects = script.injects | ({ReceiverStalled.name} if stalls else set())
        conversation.note(player.ScriptStart.kind, injects=sorted(injects))
        # A client's backend may remember call ids between runs.
        self._observed = observed = Observed(id_suffix=f"_{secrets.token_hex(3)}")
        self._callers = Callers(conversation, directions, observed, app)
        self._to = to = Connections(conversation, self._callers, script.verbatim)
        self._results = Results(conversation, to, observed)
        self._model = Model(conversation, to, self._results, script, directions.tools, observed)
        self._due = 0.0  # when the last step should have been played
        self._silent_turns = 0
        self._rung = self._seen_out = False
        self._reached: list[tuple[int, int]] = []  # the server's own step, and the recording's
        self._speaks_by_itself = not any(isinstance(step, s.Speak) for step in script.steps)

    async def play(self) -> Observed:
        """The connections to the model are left open."""
        observed = self._observed
        try:
            with suppress(Stopped):
                await self._play(self._script.steps)
                observed.stopped = False
            await self._see_out()
        except Unplayable as reason:
            observed.stopped = False
            observed.unplayable, observed.applies = str(reason), reason.applies
        finally:
            await self._callers.stop()
        self._callers.check_understood()
        return self._summed_up()

    async def _play(self, steps: s.Steps) -> None:
        self._observed.stopped = True
        conversation, to, at = self._conversation, self._to, 0
        try:
            for at, step in enumerate(steps):
                if self._callers.hung_up and isinstance(step, s.Await | s.Expect | s.Finish):
                    return
                await self._be_ready_for(step)
                if step.only in (None, self._kind_of_model()):
                    await self._keep_gap(step.gap)
                    await self._take(step, at + 1)
                    self._note_progress(step)
        except Left:
            if self._callers.hung_up:
                return
            conversation.note(player.ClientLeft.kind)
            if to.taken and (number := to.session.number) > 1:  # it may be going round in circles
                await conversation.until(lambda: len(conversation.sessions) > number + LOOP, GRACE)
            await self._see_out()
            self._require_nothing_of(steps[at:])
        else:
            if not self._script.verbatim:
                await self._let_it_react()

    async def _be_ready_for(self, step: s.Step) -> None:
        """The caller dials, and the client connects, before the first step that needs each."""
        seconds = self._patience(self._directions.first_wait)
        if not (self._rung or isinstance(step, s.Refuse | s.DelaySetup)):
            self._rung = True
            await self._callers.ring(seconds)
            self._due = time.monotonic()
            if "server" in self._script.needs:
                self._callers.one_who_dialled()
        if not (self._to.taken or self._script.verbatim or isinstance(step, _BEFORE_SETUP)):
            await self._to.first(seconds)

    async def _see_out(self) -> None:
        if not self._seen_out:
            self._seen_out = True
            with suppress(Stopped):
                await self._callers.see_out()

    async def _take(self, step: s.Step, number: int) -> None:
        to, model, callers = self._to, self._model, self._callers
        to.settling &= step == s.Await(For.USER) or not to.taken
        match step:
            case s.Await():
                await self._await(step)
                self._due = time.monotonic()
            case s.Ask():
                await (callers.take_a_turn() if callers.first else to.pause(_CALLER_SPEAKS))
                await to.send(messages.content(inputTranscription={"text": step.words}))
            case s.Say():
                await model.say(step)
            case s.CallTools():
                await model.call(step)
            case s.Cancel():
                await model.cancel(step)
            case s.EndTurn("interrupted") if callers.first and not await callers.barge_in():
                self._observed.unplayable, self._observed.applies = _NO_BARGE_IN, False
                await model.end_turn(replace(step, how="ends"))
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
            case s.Refuse():
                to.meet_next(_REFUSED, step.attempts)
            case s.DelaySetup():
                # The JavaScript SDK gives an app its session as soon as the socket is open.
                handshake = min(step.seconds / 2, _SLOWEST_HANDSHAKE)
                to.meet_next(s.Opening(step.seconds - handshake, handshake=handshake))
            case s.Speak() if callers.first:
                callers.first.speak(step.seconds * 1000)
            case _ if callers.dialled or not self._script.verbatim:
                await self._as_the_caller(step)

    async def _as_the_caller(self, step: s.Step) -> None:
        callers = self._callers
        match step:
            case s.Speak():
                callers.one_who_dialled().speak(step.seconds * 1000)
            case s.HangUp():
                await callers.put_through(self._conversation.timeout)
                await callers.one_who_dialled().hang_up(step.how == "politely")
            case s.ReadSlowly():
                callers.one_who_dialled().stall(step.seconds)
            case s.SecondCaller():
                await callers.second_call(step.seconds)
                self._due = time.monotonic()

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
            case For.TURN | For.SOUND if self._callers.first and self._speaks_by_itself:
                if not (turns.has_words() and turns.has_turn()):
                    await self._callers.take_a_turn()
                turns.take()
            case For.FIRST_WORDS if self._callers.first:
                pass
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

        if not self._callers.dialled:
            await speaks_within(_BEFORE_GREETING)
        if self._callers.first:
            return await self._callers_turn()
        if "caller" in self._script.needs:
            raise Unplayable("The client has no caller.", applies=False)
        silent = not (turns.had_input or to.connection.mic.in_activity)
        if silent and not self._directions.greets:
            return None
        if silent:
            await self._answer(_GREETING)
            await to.pause(1)  # a client that was only slow may take that for its answer
        if await speaks_within(GRACE):
            await conversation.until(lambda: turns.has_turn() or to.session.close)
            turns.take()
        await to.follow()
        self._observed.mute |= silent
        return None

    async def _callers_turn(self) -> None:
        """An app may first ask the model for a greeting, and may listen only after that."""
        to, turns = self._to, self._conversation.turns
        await to.pause(_BEFORE_ANSWER)
        if to.connection.turn.asked and to.connection.turn.text:
            turns.take()
            await self._answer(_GREETING)
        await self._callers.take_a_turn()
        await to.follow()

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
        if self._callers.hung_up:
            return
        for session in conversation.open_sessions:
            await conversation.caught_up(session)
        await conversation.until(lambda: not self._results.open_calls, GRACE)
        # The tool of a lost call may still be running, and its result must not turn up.
        lost = any(call.lost for call in conversation.state.calls.latest(1))
        await conversation.until(lambda: not conversation.open_sessions, GRACE if lost else 0.5)

    def _require_nothing_of(self, remaining: Sequence[s.Step]) -> None:
        """A client that has left misses nothing if the model only had its last words to say."""
        close = self._to.session.close if self._to.taken else None
        if not self._script.verbatim and (close is None or close.by == "server"):
            if any(s.requests_in(remaining)):
                raise Unplayable("The call ends with its connection.", applies=False)
            return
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
            connection = self._to.connection if self._to.taken else conversation.state.connection
            self._observed.situations.append(Situation.of(conversation.state, connection))
        elif isinstance(step, s.Send | s.Close):
            self._reached.append((conversation.last_sent, step.seq))

    def _summed_up(self) -> Observed:
        observed, conversation = self._observed, self._conversation
        observed.started = any(one.ready for one in conversation.sessions) or self._callers.hung_up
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
