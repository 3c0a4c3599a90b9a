"""A resumed session that is missing part of the conversation, or is given part of it twice."""

from typing import TypeVar

from tracekit.protocol import parts as p
from tracekit.protocol.endings import LeftUnread
from tracekit.protocol.event import Event, elapsed
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration

_REMEMBERED = 1000
_T = TypeVar("_T")


def _remember(table: dict[str, _T], key: str, value: _T) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > _REMEMBERED:
        del table[next(iter(table))]


class HandleOutdated(Rule):
    """The client resumes with a handle although it had read a newer one {threshold} or more before,
    or an update with `resumable: false` made it forget a good one.

    The session goes back to an earlier point, or starts again, and the model forgets what was said.
    """

    name = "handle-outdated"
    severity = Severity.WARNING
    needs = (Need.SETUP, Need.SERVER)
    wants = (Need.TIMES,)
    threshold_ms = 1000
    explains = (Symptom.CLOSE, Symptom.CONTEXT_LOST)
    help = "Keep the handle of every update that has one, and read it just before you reconnect."
    bad = """
        handle = update.new_handle  # None while the session cannot be resumed
    """
    good = """
        if update.resumable and update.new_handle:
            handle = update.new_handle
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._handles: dict[str, Event] = {}  # of this session and not yet tried, oldest first
        self._read_at: dict[int, Event | None] = {}  # by a handle's seq, if it was late or never
        self._unresumable: Event | None = None  # if that was the latest update
        self._opened: Event | None = None
        self._left: dict[int, Event] = {}  # the client's own close of the latest connection

    @on(p.NewHandle)
    def _handle(self, part: p.NewHandle) -> None:
        self._unresumable = None
        if part.handle not in self._handles:
            _remember(self._handles, part.handle, self.step.event)

    @on(p.NotResumable)
    def _no_handle(self, part: p.NotResumable) -> None:
        self._unresumable = self.step.event

    @on(p.ReadLate, p.ReadingStopped)
    def _behind(self, part: p.ReadLate | p.ReadingStopped) -> None:
        signal = self.step.event
        for issued in reversed(self._handles.values()):
            waiting = (elapsed(issued, signal) or 0) <= (part.waited_ms or 0)
            if not (waiting if signal.read is None else issued.seq > signal.read):
                break
            self._read_at[issued.seq] = signal if isinstance(part, p.ReadLate) else None

    @on(LeftUnread)
    def _never_read(self, part: LeftUnread) -> None:
        signal = self.step.event
        for issued in self._handles.values():
            if issued.conn == signal.conn and issued.seq > (signal.read or 0):
                self._read_at[issued.seq] = None

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        if close.by == "client" and not self.step.before.connection.closed:
            self._left = {self.step.event.conn: self.step.event}

    @on(p.Open)
    def _open(self, part: p.Open) -> None:
        self._opened = self.step.event

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        if setup.handle is None:
            self._judge_new_session(setup)
            self._handles.clear()
        elif used := self._handles.get(setup.handle):
            self._judge_resumption(used)
            # A client may fall back to an older handle once a newer one has been refused.
            self._handles = {setup.handle: used}
        self._unresumable = None

    def _judge_resumption(self, used: Event) -> None:
        event, opened = self.step.event, self._opened
        chosen = opened if opened and opened.conn == event.conn else event
        for newer in reversed(self._handles.values()):
            # A client that has begun to close reads no more, however long the close takes.
            until = min(self._left.get(newer.conn, chosen), chosen, key=lambda one: one.seq)
            had_for = elapsed(self._read_at.get(newer.seq, newer), until)
            if newer.seq > used.seq and had_for is not None and had_for >= self.threshold_ms:
                got = "read" if Need.READS in self.step.has else "been sent"
                message = (
                    f"The client resumed with the handle from {at(used).removeprefix('at ')}, "
                    f"although it had {got} a newer one {duration(had_for)} before."
                )
                self.report(event, message, used, newer)
                return

    def _judge_new_session(self, setup: p.Setup) -> None:
        update, good = self._unresumable, next(reversed(self._handles.values()), None)
        if update is None or good is None or not setup.wants_resumption:
            return
        before = self.step.before
        old = (
            before.connection
            if before.connection.number == update.conn
            else before.others[update.conn]
        )
        forced = old.go_away or (old.close and old.close.by != "client")
        asked = old.setup is not None and old.setup.wants_resumption
        if forced and asked and old.model == setup.model and not old.app.gave_up:
            message = (
                f"The client reconnected with no handle after the update {at(update)} said that "
                f"the session was not resumable. The handle from {at(good).removeprefix('at ')} "
                "was still good."
            )
            self.report(self.step.event, message, good, update)


class TurnResent(Rule):
    """After resuming with a handle, the client sends again a turn that the session had answered.

    The handle already carries the conversation, so the model answers, or acts, twice. Only what is
    sent within {threshold} of resuming and before the model's next output counts: after that, the
    user may be repeating themselves. After two tool calls, only turns from before the first count,
    because an app may tell the model of two results in the same words.
    """

    name = "turn-resent"
    severity = Severity.WARNING
    needs = (Need.SETUP, Need.SERVER)
    threshold_ms = 10_000
    explains = (Symptom.DUPLICATE_ACTION,)
    help = "Send the history or the opening turn only to a new session, never after a handle."
    bad = """
        async with connect(handle) as session:
            await session.send_client_content(turns=history)
    """
    good = """
        async with connect(handle) as session:
            if handle is None:
                await session.send_client_content(turns=history)
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._unanswered: dict[str, Event] = {}  # by their text
        self._answered: dict[str, tuple[Event, Event]] = {}  # each with its answer
        self._handles: dict[str, Event] = {}
        self._resumed: tuple[Event, Event] | None = None  # the setup, and its handle's update
        self._first_call: Event | None = None

    @on(p.NewHandle)
    def _handle(self, part: p.NewHandle) -> None:
        _remember(self._handles, part.handle, self.step.event)

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        issued = self._handles.get(setup.handle or "")
        self._resumed = (self.step.event, issued) if issued else None
        self._unanswered.clear()
        if setup.handle is None:
            self._answered.clear()

    @on(p.ClientContent, p.RealtimeText)
    def _sent(self, part: p.ClientContent | p.RealtimeText) -> None:
        event = self.step.event
        texts = part.questions if isinstance(part, p.ClientContent) else (part.text,)
        # Context with no turn of its own, such as the date, is harmless to give again.
        if isinstance(part, p.ClientContent) and not (part.complete or part.has_model_turn):
            return
        if self._resumed and (elapsed(self._resumed[0], event) or 0) <= self.threshold_ms:
            self._judge(texts, *self._resumed)
            return  # what opens a resumed connection, such as "Carry on", may open the next one too
        for text in texts:
            _remember(self._unanswered, text, event)

    def _judge(self, texts: tuple[str, ...], setup: Event, handle: Event) -> None:
        event = self.step.event
        for sent, answer in filter(None, map(self._answered.get, texts)):
            known = answer.seq < handle.seq and event.conn == setup.conn
            if known and not self._may_tell_a_result(sent):
                self._resumed = None
                message = (
                    f"After resuming with a handle, the client sent again the turn from "
                    f"{at(sent).removeprefix('at ')}, which the session had already answered."
                )
                self.report(event, message, sent, setup)
                return

    def _may_tell_a_result(self, sent: Event) -> bool:
        first = self._first_call
        return bool(first and first.seq < sent.seq and len(self.step.after.calls) > 1)

    @on(p.ToolCall)
    def _called(self, part: p.ToolCall) -> None:
        self._first_call = self._first_call or self.step.event

    @on(p.ModelAudio, p.ModelText, p.ModelVideo, p.ToolCall, steady=False)
    def _output(self, part: p.Part) -> None:
        self._resumed = None

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        turn = self.step.before.connection.turn
        finished = (
            turn.generating and not turn.interrupted and part.status is not p.Status.IN_PROGRESS
        )
        if self._unanswered and finished and not self.step.before.connection.calls.open:
            for text, sent in self._unanswered.items():
                _remember(self._answered, text, (sent, turn.first_audio or turn.progress or sent))
            self._unanswered.clear()
