"""Rules about how connections end and resume, and about the trace itself."""

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Rule, Severity, Step, at, on
from tracekit.text import counted

_MEANINGS = {1007: "bad request", 1008: "policy or unknown session", 1011: "fault or deadline"}


def _superseded(step: Step) -> bool:
    """Whether the client had already opened a newer connection than this one."""
    generation = step.before.connection.generation
    return step.before.generations > generation and any(
        other.generation > generation and (other.ready or not other.closed)
        for other in step.before.others.values()
    )


class GoAwayIgnored(Rule):
    """After `goAway` the server has to close the connection, and no newer one was open.

    Carrying on for a while is correct. Waiting for the deadline drops the call.
    """

    name = "go-away-ignored"
    severity = Severity.ERROR
    explains_close = True
    help = "On go_away, reconnect with the latest resumption handle before time_left runs out."
    bad = """
        if message.go_away:
            log.info("going away")
    """
    good = """
        if message.go_away:
            tasks.create_task(reconnect_when_idle(handle))
    """

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        was, event = self.step.before.connection, self.step.event
        if was.go_away is None or was.closed or close.by == "client" or _superseded(self.step):
            return
        overdue = None not in (event.t_ms, was.deadline_ms) and (
            (event.t_ms or 0) >= (was.deadline_ms or 0)
        )
        # A drop or a refused request before the deadline has another cause.
        if overdue or (close.by == "server" and close.code != 1007):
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
        moved_on = was.closed or was.app.gave_up or _superseded(self.step)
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
    gap_proof = explains_close = True
    help = "To change model, start a new session with no handle and give it a summary."
    bad = """
        connect(model=STANDARD, config={"session_resumption": {"handle": thinking_handle}})
    """
    good = """
        connect(model=STANDARD, config={"system_instruction": prompt + summary})
    """

    _REMEMBERED = 1000

    def __init__(self, step: Step) -> None:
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


class AbnormalClose(Rule):
    """A connection ends badly.

    The server closes with a code other than 1000, 1001 or 1005, the socket drops (1006), the
    handshake fails, or the client closes on a keepalive timeout. A client's own 1011 with no
    reason is how `websockets` leaves after an exception or a cancellation, and does not count.
    """

    name = "abnormal-close"
    severity = Severity.ERROR
    blames = "server"
    gap_proof = True
    help = "Fix what the reason or the earlier finding names; otherwise reconnect with a handle."
    bad = """
        async with client.aio.live.connect(model=model, config=config) as session:
            await converse(session)  # a drop ends the call
    """
    good = """
        try:
            await converse(session)
        except errors.APIError as error:
            if error.code == 1007:
                raise  # the request is wrong, and would be again
            await reconnect(handle)
    """

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        event = self.step.event
        if self.step.before.connection.closed:
            return
        if close.handshake_failed:
            message = f"The connection could not be opened {at(event)}"
        elif close.by == "network" and close.code == 1006:
            message = f"The socket dropped {at(event)} with no close frame (1006)"
        elif close.by == "network":
            message = f"The client closed the connection {at(event)}"
        elif close.by == "server" and close.code not in (None, 1000, 1001, 1005):
            meaning = f" ({_MEANINGS[close.code]})" if close.code in _MEANINGS else ""
            message = f"The server closed the connection {at(event)} with {close.code}{meaning}"
        else:
            return
        message += f": {close.reason[:300].rstrip('.')}." if close.reason else "."
        cause = self._cause() if close.by == "server" else None
        if cause:
            message += f" See {cause.rule} at step {cause.seq}."
        self.report(event, message, *(cause.evidence if cause else ()))

    def _cause(self) -> Finding | None:
        conn = self.step.event.conn
        suspects = {rule.name for rule in Rule.__subclasses__() if rule.explains_close}
        for finding in reversed(self.step.findings[-100:]):
            if finding.rule in suspects and finding.evidence[-1].conn == conn:
                return finding
        return None


class TraceGap(Rule):
    """The recorder had to drop events, or the file has a damaged line.

    Rules that the gap could mislead stay silent. It is only info when nothing but the footer is
    missing: the call is still going, or the process was killed.
    """

    name = "trace-gap"
    severity = Severity.WARNING
    blames = "recorder"
    gap_proof = True
    help = "Look for tracekit's warning in the app's log, and run `tracekit verify` on the file."
    bad = """
        tracekit.wrap(client, dir="/mnt/slow-network-share")
    """
    good = """
        tracekit.wrap(client, dir="/var/lib/agent/traces")  # a local disk with room
    """

    _SHOWN = 20
    _count = 0

    @on(p.Gap)
    def _gap(self, gap: p.Gap) -> None:
        self._count += 1
        lost = f"{counted(gap.lost, 'event')} lost: " if gap.lost else ""
        more = " Later gaps are not listed." if self._count == self._SHOWN else ""
        if self._count <= self._SHOWN:
            self.report(self.step.event, f"The trace has a gap: {lost}{gap.reason}.{more}")

    @on(p.NoFooter)
    def _no_footer(self, part: p.NoFooter) -> None:
        where = "in the middle of a line" if part.torn else "with no footer"
        message = f"The file ends {where}: it is still being written, or its process was killed."
        self.report(self.step.event, message, severity=Severity.INFO)
