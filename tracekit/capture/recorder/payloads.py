"""The little that must be read from a frame on the event loop. Audio is never parsed."""

import re

from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.protocol import parts as p
from tracekit.protocol.event import parse
from tracekit.trace.importers.frames import frame_entry

# How audio and video frames begin, the SDK's first. They come fifty times a second.
MEDIA_FRAMES = tuple(
    f'{{"{outer}":{space}{{"{key}"'
    for outer in ("realtime_input", "realtimeInput")
    for space in (" ", "")
    for key in ("audio", "video", "mediaChunks", "media_chunks")
)
AUDIO_KEY, AUDIO_KEY_WITHIN = b'"inlineData"', 192  # near the start of the model's audio

_HEAD = 2048  # a frame's keys come before anything long
_CALL_OR_HANDLE = re.compile(rb'"(?:tool_?[cC]all(?:_?[cC]ancellation)?|new_?[hH]andle)"')
_ENDS_A_TURN = re.compile(rb'"(?:turn_?[cC]omplete|interaction_?[sS]tatus)"')
SMALL_FRAME = 8192
_SOME_TURN_END = (p.TurnEnd(complete=True, status=None, reason=None),)

# Frames that an app needs promptly. Between turns, handles and empty frames may rightly wait.
_URGENT = (p.ModelAudio, p.ModelText, p.ToolCall, p.Cancellation, p.Interrupted, p.TurnEnd)


def parts_of(direction: str, payload: bytes | str) -> tuple[p.Part, ...]:
    try:
        return parse(0, frame_entry(None, 0, direction, payload)).parts
    except ValueError:
        return ()


def notable_parts(payload: bytes) -> tuple[p.Part, ...]:
    """The parts of a server frame about calls, turns or handles. Any other frame gives none.

    A turn's end is only recognised, since its usage is seldom worth parsing.
    """
    if _CALL_OR_HANDLE.search(payload, 0, _HEAD):
        return parts_of("server", payload)
    return _SOME_TURN_END if _ENDS_A_TURN.search(payload, 0, _HEAD) else ()


def ends_a_turn(payload: bytes) -> bool:
    return any(type(part) is p.TurnEnd for part in parts_of("server", payload))


def note_handle(buffer: TraceBuffer, payload: bytes) -> None:
    if len(payload) < SMALL_FRAME and (b"newHandle" in payload or b"new_handle" in payload):
        for part in parts_of("server", payload):
            if isinstance(part, p.NewHandle):
                buffer.issued(part.handle)


def is_urgent(payload: bytes) -> bool:
    """A status by itself is not: IDLE may repeat while the app waits for the user."""
    return any(
        isinstance(part, _URGENT) and getattr(part, "complete", True)
        for part in parts_of("server", payload)
    )
