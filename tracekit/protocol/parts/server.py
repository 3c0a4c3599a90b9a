"""What the server sends."""

from enum import StrEnum
from typing import Literal

from tracekit.protocol.audio import Audio
from tracekit.protocol.parts.base import Part, part


class Status(StrEnum):
    IN_PROGRESS = "IN_PROGRESS"
    IDLE = "IDLE"


@part
class SetupComplete(Part):
    kind = "setup_complete"


@part
class ModelAudio(Part):
    kind = "model_audio"
    audio: Audio


@part
class ModelVideo(Part):
    """An avatar's answer."""

    kind = "model_video"


@part
class ModelText(Part):
    kind = "model_text"
    text: str
    thought: bool = False


@part
class InputTranscript(Part):
    kind = "input_transcript"
    text: str


@part
class InterimTranscript(Part):
    """A first guess at what the user is still saying. An `InputTranscript` replaces it."""

    kind = "interim_transcript"
    text: str


@part
class OutputTranscript(Part):
    kind = "output_transcript"
    text: str


@part
class ToolCall(Part):
    kind = "tool_call"
    id: str | None
    name: str
    args: str | None  # JSON that is equal for equal arguments; None when they were not given
    in_model_turn: bool = False
    given: frozenset[str] | None = None  # the names of its arguments, if the log has them


@part
class Cancellation(Part):
    kind = "cancellation"
    id: str


@part
class Interrupted(Part):
    kind = "interrupted"


@part
class GenerationComplete(Part):
    kind = "generation_complete"


@part
class WaitingForInput(Part):
    kind = "waiting_for_input"


@part
class TurnEnd(Part):
    """`turnComplete`, an interaction status, or both. Always the last part of its frame."""

    kind = "turn_complete"
    complete: bool
    status: Status | None = None
    reason: str | None = None
    unknown_status: bool = False  # it has a status, and not one of ours


@part
class Tokens:
    direction: Literal["in", "out"]
    modality: str  # text, audio, image, video, thinking, or unspecified
    count: int


@part
class Usage(Part):
    kind = "usage"
    tokens: tuple[Tokens, ...]


@part
class GoAway(Part):
    kind = "go_away"
    time_left_ms: float | None


@part
class ServerError(Part):
    """An error that comes as a frame, where most come as a close."""

    kind = "server_error"
    code: int | None  # as in HTTP
    status: str | None  # such as RESOURCE_EXHAUSTED
    message: str


@part
class NewHandle(Part):
    kind = "handle"
    handle: str


@part
class NotResumable(Part):
    """A resumption update with no handle. The last handle still holds."""

    kind = "other"


@part
class VoiceActivity(Part):
    kind = "voice_activity"
    started: bool
