"""Evidence that a trace may lack. Each value tells the user how to supply it."""

from enum import Enum


class Need(Enum):
    TIMES = "the log has no times: add t_ms to each line, or record with tracekit.wrap(client)"
    CLIENT = "the log has no client frames: record both sides with tracekit.wrap(client)"
    SERVER = "the log has no server frames: record both sides with tracekit.wrap(client)"
    SETUP = "the log has no setup frame: record with tracekit.wrap(client)"
    MODEL = (
        "the model is not one that tracekit knows: declare it under [tool.tracekit.models], "
        'or name it in a log with no setup, {"event": "header", "model": ...}'
    )
    SPEECH = "the log leaves out the model's speech: record with tracekit.wrap(client)"
    CALLER = "the trace does not have the caller's side: record the server with tracekit record"
    READS = "only the SDK tap sees when the app reads a frame: client = tracekit.wrap(client)"
    ORIGIN = "only the proxy and a HAR file show a browser's handshake: tracekit proxy"
    REDUCER = "no handler was given: tracekit check --reducer MODULE:FUNCTION"
    BUSY = "the app does not report busy: rec.watch(busy=lambda: agent.busy)"
    PENDING = "the app does not report its open calls: rec.watch(pending=lambda: agent.pending)"
    PLAYBACK = "the app does not report playback: rec.watch(playback_ms=player.queued_ms)"
    EXECUTION = 'the app does not report its tools: rec.mark("tool_started", call_id=call.id)'
    EFFECTS = (
        "the app does not report side effects: "
        'rec.mark("side_effect", call_id=call.id, key=key, status="committed")'
    )
    CONFIRMATION = (
        "the app does not report what it tells the caller: "
        'rec.mark("action_confirmed", call_id=call.id, outcome="success")'
    )

    __hash__ = object.__hash__  # Enum's own is written in Python, and each trace tests many sets

    @property
    def key(self) -> str:
        """Its name in `NotChecked.need`."""
        return self.name.lower()
