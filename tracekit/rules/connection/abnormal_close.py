"""Connections that end badly, and why."""

from tracekit.protocol import parts as p
from tracekit.rules.engine.rule import Rule, Severity, at, on
from tracekit.rules.engine.symptoms import Symptom

_MEANINGS = {1007: "bad request", 1008: "policy or unknown session", 1011: "fault or deadline"}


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
    shows = (Symptom.CLOSE,)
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
        cause = self.step.explaining.get((Symptom.CLOSE, event.conn))
        cause = cause if close.by == "server" else None
        if cause:
            message += f" See {cause.rule} at step {cause.seq}."
        self.report(event, message, *(cause.evidence if cause else ()))
