"""One leg of a call that goes on after the other has ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import inf

from tracekit.lifecycle.state import Connection
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.caller.base import LAG_MS, CallerRule
from tracekit.rules.engine.rule import Finding, Severity, StepView, at, on
from tracekit.text import duration


class SessionOutlivesCaller(CallerRule):
    """The model's connection is open {threshold} after the caller left, with no tool at work.

    Until the service ends it, such a session counts against the project's limit on concurrent
    sessions, and whatever it is sent or says is billed.
    """

    name = "session-outlives-caller"
    severity = Severity.WARNING
    threshold_ms = 5000
    help = (
        "When the task that reads the caller ends, cancel the others, so that the connect block "
        "is left. asyncio.gather waits for all of them."
    )
    bad = """
        await asyncio.gather(hear_caller(), hear_model())
    """
    good = """
        done, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            task.cancel()
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._left: Event | None = None
        self._idle_from_ms = 0.0
        self._over = False

    @on(p.CallerClose)
    def _caller_leaves(self, part: p.CallerClose) -> None:
        if part.by != "test" and self._left is None:
            self._left = self.step.event
            self._count_from(part.when(self._left))

    @on(p.SetupComplete, p.ToolResponse, p.ToolFinished, p.ClientContent, p.RealtimeText)
    def _at_work(self, part: p.Part) -> None:
        """An app may have been connecting, or may ask the model to sum the call up."""
        if self._left:
            self._count_from(self.step.event.t_ms or 0)

    @on(p.Close)
    def _closed(self, part: p.Close) -> None:
        self._over |= part.ends_script

    def _count_from(self, t_ms: float) -> None:
        self._idle_from_ms = t_ms = max(t_ms, self._idle_from_ms)
        self.step.call_at(t_ms + self.threshold_ms, partial(self._due, t_ms))

    def _due(self, idle_from_ms: float) -> None:
        state, left = self.step.after, self._left
        if (
            self._over
            or self.step.played.ended
            or left is None
            or idle_from_ms != self._idle_from_ms
        ):
            return
        ready = [one for one in state.connections if one.ready and self.step.goes_on(one)]
        if ready and not any(map(self._is_working, ready)):
            self._over = True
            assert state.caller.closed_ms is not None
            message = (
                f"The caller's line closed at {duration(state.caller.closed_ms)}, and the session "
                f"with the model was still open {duration(self.threshold_ms)} later. It holds one "
                "of the project's concurrent sessions until the service ends it, and whatever it "
                "says is billed."
            )
            place = self.places.get("hang_up") or self.places.get("read")
            self.report(left, message, culprit=place)

    def _is_working(self, connection: Connection) -> bool:
        asked = connection.turn.text
        answering = asked and self._left and asked.seq > self._left.seq
        return bool(connection.calls.open or (answering and connection.turn.generating))


@dataclass(slots=True, eq=False)
class _Absence:
    """A time in which the app had no connection to the model."""

    close: Event
    from_ms: float  # since when the caller has had reason to expect something
    heard_until_ms: float  # the end of the speech that was still to play
    meant: bool  # the app closed the connection itself, in good order
    attempt_ms: float = (
        inf  # the start of one that has not failed: the wait for it is not the app's
    )
    ended: bool = False
    told: bool = False


class CallerLeftInSilence(CallerRule):
    """The connection to the model has been gone for {threshold}, and the caller's line is open
    with no word, sound or close.

    The caller goes on talking to nobody. If the app closed the connection itself and in good order,
    the time counts from when the caller next speaks.
    """

    name = "caller-left-in-silence"
    severity = Severity.ERROR
    threshold_ms = 5000
    help = (
        "When the connection ends, reconnect. If that fails or takes long, tell the caller, or "
        "close their socket so that the call can go on elsewhere."
    )
    bad = """
        asyncio.create_task(talk_to_model())  # nobody sees it end
        await hear_caller()
    """
    good = """
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await socket.close()
    """

    _EARLY_MS = 50  # the two legs' times may be taken in different places

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._absences: list[_Absence] = []
        self._asked_ms = -inf  # the caller's latest message, which may be from a Stop button
        self._over = False

    @property
    def _current(self) -> _Absence | None:
        return next((one for one in self._absences if not one.ended), None)

    @on(p.Close)
    def _closed(self, part: p.Close) -> None:
        event, was, state = self.step.event, self.step.before.connection, self.step.after
        self._over |= part.ends_script
        if was.closed or event.t_ms is None or self._over or self.step.played.ended:
            return
        live = [one for one in state.connections if self.step.goes_on(one)]
        if not (self._current or any(one.ready for one in live)):
            meant = part.by == "client" and part.code == 1000 and was.ready and not was.go_away
            heard_until = state.caller.sound_until_ms or 0
            absence = _Absence(event, inf if meant else event.t_ms, heard_until, meant)
            absence.told = meant and event.t_ms - self._asked_ms <= LAG_MS
            self._absences.append(absence)
        if current := self._current:
            current.attempt_ms = min(current.attempt_ms, event.t_ms) if live else inf

    @on(p.Open, p.Setup, p.SetupComplete)
    def _connecting(self, part: p.Part) -> None:
        event = self.step.event
        if current := self._current:
            current.attempt_ms = min(current.attempt_ms, event.t_ms or 0)
            if isinstance(part, p.SetupComplete):
                current.ended = True
                self.step.later(event, LAG_MS, partial(self._due, current))

    @on(p.CallerAudio)
    def _caller_speaks(self, part: p.CallerAudio) -> None:
        caller, current = self.step.after.caller, self._current
        if current and current.from_ms == inf and caller.spoke_from_ms is not None:
            gone = current.close.t_ms or 0
            if (caller.spoke_until_ms or 0) > gone:
                current.from_ms = max(gone, caller.spoke_from_ms)

    @on(p.CallerMessage)
    def _word(self, part: p.CallerMessage) -> None:
        now = part.when(self.step.event)
        if part.by == "caller":
            self._asked_ms = now
            for absence in self._during(now + LAG_MS):
                absence.told |= absence.meant and now <= (absence.close.t_ms or 0) + LAG_MS
        elif part.means != "routine":
            for absence in self._during(now):
                absence.told = True

    @on(p.CallerPlayback)
    def _sound(self, part: p.CallerPlayback) -> None:
        for piece in self.step.after.caller.played:
            if piece.audible and piece.span is None:
                for absence in self._during(piece.arrived_ms):
                    absence.told = True
            for absence in self._absences:
                if piece.audible and piece.arrived_ms <= absence.attempt_ms:
                    absence.heard_until_ms = max(absence.heard_until_ms, piece.ends_ms)

    def _during(self, t_ms: float) -> Iterator[_Absence]:
        for absence in self._absences:
            if (absence.close.t_ms or 0) - self._EARLY_MS <= t_ms:
                yield absence

    def _due(self, absence: _Absence) -> None:
        self._absences.remove(absence)
        self.emit(self._judge(absence))

    def provisional(self) -> Iterator[Finding | None]:
        return map(self._judge, self._absences)

    def _judge(self, absence: _Absence) -> Finding | None:
        until = min(absence.attempt_ms, self.seen_until_ms)
        silent = until - max(absence.from_ms, absence.heard_until_ms)
        opened = self.step.after.caller.opened
        # An app with a sound card has a terminal or a screen on which to say so.
        if absence.told or not opened or opened.dialect == "device" or silent < self.threshold_ms:
            return None
        message = (
            f"The connection to the model ended {at(absence.close)}. The caller's line then "
            f"stayed open for {duration(silent)} with no word, sound or close."
        )
        return self.finding(absence.close, message, culprit=self.places.get("read"))
