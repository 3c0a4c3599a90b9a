"""Faults in moving a session to a new connection."""

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom


class GoAwayIgnored(Rule):
    """After `goAway` the server has to close the connection, and no newer one was open.

    Carrying on for a while is correct. Waiting for the deadline drops the call.
    """

    name = "go-away-ignored"
    severity = Severity.ERROR
    explains = (Symptom.CLOSE,)
    in_framework = frameworks.GO_AWAY
    help = "On go_away, reconnect with the latest resumption handle before time_left runs out."
    bad = """
        if message.go_away:
            log.info("going away")
    """
    good = """
        if message.go_away:
            tasks.create_task(reconnect_when_idle(handle))
    """

    _ABOUT_MS = 5000

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        was, event = self.step.before.connection, self.step.event
        if was.go_away is None or was.closed or close.by == "client" or self.step.replaced(was):
            return
        overdue = None not in (event.t_ms, was.deadline_ms) and (
            (event.t_ms or 0) >= (was.deadline_ms or 0)
        )
        # A drop, a refused request or an orderly close before the deadline has another cause.
        early = (was.deadline_ms or 0) - (
            event.t_ms or 0
        ) > self._ABOUT_MS and event.t_ms is not None
        other_cause = close.by != "server" or close.code == 1007 or (close.code == 1000 and early)
        if (overdue or not other_cause) and not close.ends_script:
            message = (
                f"The server sent goAway {at(was.go_away)} and had to close {at(event)}, "
                "with no newer connection open."
            )
            self.report(event, message, was.go_away)


class ResumptionUnused(Rule):
    """A connection that had a resumption handle is cut, and the next one starts without it.

    The model forgets the conversation. It stays silent if the client ended the connection,
    changed model, or signalled a `fallback`.
    """

    name = "resumption-unused"
    severity = Severity.WARNING
    needs = (Need.SETUP,)
    shows = (Symptom.CONTEXT_LOST,)
    help = "Keep the latest new_handle, and pass it in session_resumption when you reconnect."
    bad = """
        config = {"session_resumption": {}}
    """
    good = """
        config = {"session_resumption": {"handle": latest_handle}}
    """

    _cut: tuple[Event, str | None] | None = None

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        was = self.step.before.connection
        resumable = was.setup and was.setup.wants_resumption and was.has_handle
        moved_on = was.closed or was.app.gave_up or self.step.replaced(was)
        if resumable and close.by != "client" and not moved_on:
            self._cut = self.step.event, was.model

    @on(p.Fallback)
    def _fallback(self, part: p.Fallback) -> None:
        self._cut = None

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        cut, self._cut = self._cut, None
        if cut and cut[1] == setup.model and setup.handle is None:
            message = f"The connection was cut {at(cut[0])}, and the next did not use its handle."
            self.report(self.step.event, message, cut[0])


class ModelSwitched(Rule):
    """A handle is resumed under another model than the one that issued it."""

    name = "model-switched"
    severity = Severity.WARNING
    needs = (Need.SETUP,)
    gap_proof = True
    explains = (Symptom.CLOSE,)
    help = "To change model, start a new session with no handle and give it a summary."
    bad = """
        connect(model=STANDARD, config={"session_resumption": {"handle": thinking_handle}})
    """
    good = """
        connect(model=STANDARD, config={"system_instruction": prompt + summary})
    """

    _REMEMBERED = 1000

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._issued: dict[str, tuple[Event, str | None]] = {}

    @on(p.NewHandle)
    def _handle(self, part: p.NewHandle) -> None:
        self._issued[part.handle] = self.step.event, self.step.after.connection.model
        if len(self._issued) > self._REMEMBERED:
            del self._issued[next(iter(self._issued))]

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        issued, model = self._issued.get(setup.handle or "", (None, None))
        if model and setup.model and model != setup.model:
            message = f"A handle from {model} was resumed under {setup.model}."
            self.report(self.step.event, message, issued)
