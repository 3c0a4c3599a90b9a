"""Calls that the app stops tracking, or that the model does, while they are open."""

from collections.abc import Iterator
from functools import partial

from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.rules import frameworks
from tracekit.rules.empty_turns import empty_turn_after
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.rules.tools.pending import Drop, Drops
from tracekit.rules.tools.unanswered import about


class CallForgotten(Rule):
    """The app drops an open call from `pending`, and does not answer it within {threshold}.

    Nothing in the app is working on that call any more, so its answer will never come. A swallowed
    exception, or removing the wrong id, is the usual cause. Clearing `pending` on reading a
    `turnComplete` is `reset-on-turn-complete` instead.
    """

    name = "call-forgotten"
    severity = Severity.WARNING
    needs = (Need.PENDING, Need.TIMES, Need.CLIENT)
    threshold_ms = 1000
    shows = (Symptom.CALL_DROPPED,)
    explains = (Symptom.NO_ANSWER, Symptom.SILENCE)
    help = (
        "Take a call out of pending only when you send its response, an error included, "
        "or when that very id is cancelled."
    )
    bad = """
        try:
            await respond(call, await run(call))
        finally:
            pending.discard(call.id)
    """
    good = """
        try:
            result = await run(call)
        except Exception as error:
            result = {"error": type(error).__name__}
        await respond(call, result)
        pending.discard(call.id)
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._drops = Drops(self, self._unanswered)

    @on(*Drops.KINDS)
    def _observe(self, part: p.Part) -> None:
        self._drops.observe(part)

    def _unanswered(self, call: Call, drop: Drop) -> None:
        if drop.reset_by is None:
            when = (
                ", at an interruption that did not cancel it,"
                if drop.interrupted
                else " while it was open,"
            )
            message = (
                f"The app dropped {call.label} from pending {at(drop.event)}{when} "
                f"and did not answer it."
            )
            self.report(drop.event, message, call.issued, drop.interrupted, **about(call))


class CallDroppedByInterruption(Rule):
    """A blocking call is open at an interruption and gets no cancellation, and the app still
    commits its side effect or answers it.

    The model can drop such a call without saying so, and then tell the caller that nothing was
    done. A response within {threshold} of the interruption merely crossed it in flight.
    """

    name = "call-dropped-by-interruption"
    severity = Severity.WARNING
    needs = (Need.SETUP, Need.SERVER, Need.TIMES)
    threshold_ms = 250
    rests_on_timing = True
    help = (
        "On interrupted, stop each open blocking call and answer it with an error. If its action "
        "has already happened, tell the model so in a new turn."
    )
    bad = """
        if content.interrupted:
            player.flush()
    """
    good = """
        if content.interrupted:
            player.flush()
            for call, task in blocking_calls:
                task.cancel()
                await respond(call, {"error": "interrupted"})
    """

    _CANCELLED_WITHIN_MS = 1000

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._interruptions: dict[int, Event] = {}  # by call number
        self._acted: dict[int, Event] = {}

    @on(p.Interrupted)
    def _interrupted(self, part: p.Interrupted) -> None:
        state = self.step.before
        for call in state.open_calls:
            # A model that ended its turn with the call open was not waiting for it.
            if state.blocks_on(call) and not call.while_out(state.tally).turn_completes:
                self._interruptions.setdefault(call.number, self.step.event)

    @on(p.ToolResponse, p.SideEffect)
    def _acts(self, part: p.ToolResponse | p.SideEffect) -> None:
        if not self._interruptions:
            return
        state, event = self.step.before, self.step.event
        if isinstance(part, p.SideEffect):
            call = actions.signalled(state, part.call_id) if part.status == "committed" else None
        else:
            call = actions.answered_by(state, part) if part.ok and not part.interim else None
        interrupted = self._interruptions.get(call.number) if call and call.is_open else None
        if call and interrupted and (elapsed(interrupted, event) or 0) > self.threshold_ms:
            self._acted.setdefault(call.number, event)
            self.step.later(interrupted, self._CANCELLED_WITHIN_MS, partial(self._due, call.number))

    def _due(self, number: int) -> None:
        if number in self._acted:
            self.emit(self._finding(number))
            del self._acted[number], self._interruptions[number]

    def provisional(self) -> Iterator[Finding | None]:
        return map(self._finding, self._acted)

    def _finding(self, number: int) -> Finding | None:
        call, acted = self.step.after.calls[number], self._acted[number]
        if call.cancelled:
            return None
        interrupted = self._interruptions[number]
        what = "committed its side effect" if acted.dir == "app" else "answered it"
        message = (
            f"{call.label} was blocking the model when it was interrupted {at(interrupted)}, and "
            f"got no cancellation. The app still {what} {at(acted)}, so the model may tell the "
            "caller that nothing was done."
        )
        return self.finding(acted, message, call.issued, interrupted, call=call)


class LostCallNotClosed(Rule):
    """A session is resumed with a call lost, and the next turn comes back empty.

    From 3.8 on, a resumed session goes on waiting for that call, and gives empty turns until its id
    is answered with an error.
    """

    name = "lost-call-not-closed"
    severity = Severity.WARNING
    needs = (Need.SETUP, Need.SERVER, Need.SPEECH)
    explains = (Symptom.SILENCE,)
    in_framework = frameworks.LOST_CALL
    help = "After resuming, first answer each lost call with an error. Then send the new turn."
    bad = """
        pending.clear()
        await session.send_client_content(turns=question)
    """
    good = """
        for call in lost_calls:
            await respond(call, {"error": "The connection was lost."})
        await session.send_client_content(turns=question)
    """

    _lost: tuple[int, ...] = ()  # call numbers
    _resumed: Event | None = None
    _new_session_at = 0  # calls before this step belong to another session

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        state, self._resumed = self.step.after, self.step.event
        if setup.handle is None:
            self._new_session_at = self.step.event.seq
        stuck = state.connection.profile.stuck_on_lost_call
        lost = (call for call in state.unanswered() if call.issued.seq > self._new_session_at)
        self._lost = tuple(call.number for call in lost) if stuck else ()

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        if not (self._lost and self._resumed and self._resumed.conn == self.step.event.conn):
            return
        was, event = self.step.before.connection, self.step.event
        if was.turn.generating:  # it is not stuck
            self._lost = ()
            return
        asked = empty_turn_after(self.step, part)
        calls = map(self.step.after.calls.__getitem__, self._lost)
        lost = [call for call in calls if not (call.response and call.outcome == "failure")]
        if asked and lost:
            self._lost = ()
            message = (
                f"The session was resumed with {', '.join(call.label for call in lost[:3])} lost. "
                f"The client sent a new turn {at(asked)} without first answering it with an "
                "error, and that turn came back empty."
            )
            self.report(event, message, lost[0].issued, self._resumed, asked)
