"""Gives a `Leg` the frames of both legs, by a short way for the audio that is most of them."""

from typing import Any

from tracekit.protocol.audio import decode
from tracekit.protocol.caller import own_json
from tracekit.protocol.caller.leg import Leg
from tracekit.protocol.runs import MIC, MODEL
from tracekit.trace import limits
from tracekit.trace.format.routine_frames import OTHER, layout_of

# What a line reports, beside the model's frames, whose directions are "client" and "server".
FROM_CALLER, TO_CALLER, DIALECT, CLOSED = "from_caller", "to_caller", "dialect", "closed"

Frame = tuple[float, int, str, Any]  # its time, connection, direction and body

_JOINED_MS = 100  # the microphone's frames are taken together, for as long as a level lasts


class Feeder:
    def __init__(self, leg: Leg, has_caller: bool) -> None:
        self.leg = leg
        self.has_caller = has_caller  # a sound card has none until a stream is opened
        self._bare_size = -1  # of the caller's binary frames that are nothing but audio

    def feed(self, frames: list[Frame]) -> None:
        leg, spoken, began_ms, last_ms = self.leg, list[bytes](), 0.0, 0.0
        for t_ms, conn, direction, body in frames:
            is_bare = direction is FROM_CALLER and len(body) == self._bare_size
            if is_bare and type(body) is bytes:
                if spoken and t_ms - began_ms >= _JOINED_MS:
                    leg.caller_said(last_ms, b"".join(spoken))
                    spoken.clear()
                began_ms, last_ms = began_ms if spoken else t_ms, t_ms
                spoken.append(body)
            elif conn:
                self._model_frame(t_ms, conn, direction, body)
            else:
                if spoken and direction is not TO_CALLER:
                    leg.caller_said(last_ms, b"".join(spoken))
                    spoken.clear()
                self._line_frame(t_ms, direction, body)
                if leg.is_closed:
                    break
        if spoken:
            leg.caller_said(last_ms, b"".join(spoken))

    def _line_frame(self, t_ms: float, direction: str, body: Any) -> None:
        leg = self.leg
        if direction is FROM_CALLER:
            leg.from_caller(t_ms, body)
            if type(body) is bytes and len(own_json.read(body).audio) == len(body):
                self._bare_size = len(body)
        elif direction is TO_CALLER:
            leg.to_caller(t_ms, body)
        elif direction is DIALECT:
            self.has_caller, leg.dialect = True, body
        else:
            leg.closed(t_ms, *body)

    def _model_frame(self, t_ms: float, conn: int, direction: str, frame: str | bytes) -> None:
        if direction == "client" and not self.has_caller:
            return
        payload = frame.encode("utf-8", "replace") if isinstance(frame, str) else frame
        layout = layout_of(direction, payload)
        if layout.template and layout.kind in (MIC, MODEL):
            pcm, rate = decode(payload[layout.start : layout.end]), layout.template.rate
            if layout.kind == MIC:
                self.leg.model_got(t_ms, pcm, rate)
            else:
                self.leg.model_said(conn, pcm, rate)
        elif layout.kind == OTHER:
            try:
                message = limits.loads(payload)
            except ValueError:
                return
            if isinstance(message, dict):
                self.leg.model_frame(t_ms, conn, direction, message)
