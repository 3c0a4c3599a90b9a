"""One class for each thing that a frame or a signal can say.

`kind` is the word for it in a trace's `event` field, in SQL and in breakpoints.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, Literal, TypeVar, dataclass_transform

from tracekit.protocol.audio import Audio

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def _part(cls: type[_T]) -> type[_T]:
    return dataclass(frozen=True, slots=True)(cls)


class Part:
    __slots__ = ()
    kind: ClassVar[str]


class Status(StrEnum):
    IN_PROGRESS = "IN_PROGRESS"
    IDLE = "IDLE"


# From the client


@_part
class Declaration:
    name: str
    behavior: str | None
    required: tuple[str, ...] = ()  # the names of arguments


@_part
class Setup(Part):
    kind = "setup"
    model: str | None
    thinking_level: str | None
    declarations: tuple[Declaration, ...]
    affective_dialog: bool
    proactive_audio: bool | None
    manual_activity: bool
    wants_resumption: bool
    handle: str | None
    seeds_history: bool
    modalities: tuple[str, ...] = ()  # of the replies
    proactivity: bool = False  # it has that field, whatever is in it
    code_execution: bool = False
    thinking_budget: bool = False
    input_transcription: bool = False
    vertex: bool = False  # by the model's path, which redaction removes: False is "not known"


@_part
class ContextUpdate(Part):
    kind = "context_update"
    declarations: tuple[Declaration, ...]


@_part
class ClientContent(Part):
    kind = "client_content"
    text: str
    complete: bool
    audio: tuple[Audio, ...] = ()
    turns: int = 0
    has_model_turn: bool = False
    questions: tuple[str, ...] = ()  # the text of each of the user's turns
    results: tuple[str, ...] = ()  # ids, or else names, of its functionResponse parts


@_part
class RealtimeText(Part):
    kind = "realtime_text"
    text: str


@_part
class MicAudio(Part):
    kind = "mic_audio"
    audio: Audio


@_part
class Video(Part):
    kind = "video"


@_part
class MediaChunks(Part):
    """The frame uses the retired `mediaChunks` field. Its chunks are parts of their own."""

    kind = "media_chunks"


@_part
class ActivityStart(Part):
    kind = "activity_start"


@_part
class ActivityEnd(Part):
    kind = "activity_end"


@_part
class AudioStreamEnd(Part):
    kind = "audio_stream_end"


@_part
class ToolResponse(Part):
    kind = "tool_response"
    id: str | None
    name: str | None
    ok: bool
    interim: bool
    scheduling: str | None
    malformed: bool = False  # its `response` is not an object
    silent: bool = False  # SILENT, beside `response` or inside it

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.name, self.id))) or "a call with no id or name"


@_part
class UnknownKey(Part):
    """A client frame has a top-level key that is not in the protocol as we know it."""

    kind = "other"
    has_result: bool  # the key is one that belongs inside toolResponse


# From the server


@_part
class SetupComplete(Part):
    kind = "setup_complete"


@_part
class ModelAudio(Part):
    kind = "model_audio"
    audio: Audio


@_part
class ModelVideo(Part):
    """An avatar's answer."""

    kind = "model_video"


@_part
class ModelText(Part):
    kind = "model_text"
    text: str
    thought: bool = False


@_part
class InputTranscript(Part):
    kind = "input_transcript"
    text: str


@_part
class OutputTranscript(Part):
    kind = "output_transcript"
    text: str


@_part
class ToolCall(Part):
    kind = "tool_call"
    id: str | None
    name: str
    args: str | None  # JSON that is equal for equal arguments; None when they were not given
    in_model_turn: bool = False
    given: frozenset[str] | None = None  # the names of its arguments, if the log has them


@_part
class Cancellation(Part):
    kind = "cancellation"
    id: str


@_part
class Interrupted(Part):
    kind = "interrupted"


@_part
class GenerationComplete(Part):
    kind = "generation_complete"


@_part
class WaitingForInput(Part):
    kind = "waiting_for_input"


@_part
class TurnEnd(Part):
    """`turnComplete`, an interaction status, or both. Always the last part of its frame."""

    kind = "turn_complete"
    complete: bool
    status: Status | None = None
    reason: str | None = None
    unknown_status: bool = False  # it has a status, and not one of ours


@_part
class Tokens:
    direction: Literal["in", "out"]
    modality: str  # text, audio, image, video, thinking, or unspecified
    count: int


@_part
class Usage(Part):
    kind = "usage"
    tokens: tuple[Tokens, ...]


@_part
class GoAway(Part):
    kind = "go_away"
    time_left_ms: float | None


@_part
class NewHandle(Part):
    kind = "handle"
    handle: str


@_part
class NotResumable(Part):
    """A resumption update with no handle. The last handle still holds."""

    kind = "other"


@_part
class VoiceActivity(Part):
    kind = "voice_activity"
    started: bool


# About the socket and the file


@_part
class Open(Part):
    kind = "open"
    browser: bool
    credential: str | None  # api_key, ephemeral or bearer; never the credential itself
    framework: str | None = None  # pipecat, livekit or adk


@_part
class Close(Part):
    kind = "close"
    by: Literal["client", "server", "network"]
    code: int | None
    reason: str
    handshake_failed: bool = False

    @property
    def is_ordinary_exit(self) -> bool:
        """How Python's `websockets` closes when a cancellation or an exception ends its block."""
        return self.by == "client" and self.code == 1011 and not self.reason

    @property
    def ends_script(self) -> bool:
        """Whether it is tracekit's local server that closed, having played all that it had."""
        return self.by == "server" and self.code == 1000 and self.reason.startswith("tracekit")


@_part
class Gap(Part):
    kind = "gap"
    reason: str
    lost: int | None


@_part
class NoFooter(Part):
    kind = "no_footer"
    torn: bool


# Signals from the app


@_part
class AppState(Part):
    kind = "state"
    given: frozenset[str]  # the fields it speaks of; None in one of those means "unknown"
    busy: bool | None = None
    pending: frozenset[str] | None = None
    playback_ms: float | None = None
    mic: str | None = None
    closing: bool = False  # seen while the connection was being torn down


@_part
class ReadLate(Part):
    kind = "read_late"
    waited_ms: float | None
    receiver: str | None = None  # its task: waiting, returned, failed or cancelled


@_part
class ReadingStopped(Part):
    kind = "reading_stopped"
    waited_ms: float | None
    receiver: str | None = None  # its task: waiting, returned, failed or cancelled


@_part
class UserSpeechEnd(Part):
    kind = "user_speech_end"


@_part
class PlaybackFlushed(Part):
    kind = "playback_flushed"


@_part
class PlaybackDrained(Part):
    kind = "playback_drained"


@_part
class HangUp(Part):
    """The user's call ended, which may be before or after the socket closes."""

    kind = "hang_up"
    by: str | None  # app or caller
    unplayed_ms: float | None  # the speech that was thrown away


@_part
class Fallback(Part):
    kind = "fallback"


@_part
class ToolStarted(Part):
    kind = "tool_started"
    call_id: str | None


@_part
class ToolFinished(Part):
    kind = "tool_finished"
    call_id: str | None
    ok: bool | None


@_part
class ToolTimeout(Part):
    kind = "tool_timeout"
    call_id: str | None


@_part
class SideEffect(Part):
    kind = "side_effect"
    call_id: str | None
    key: str | None
    status: str | None


@_part
class ActionAcknowledged(Part):
    kind = "action_acknowledged"
    call_id: str | None


@_part
class ActionConfirmed(Part):
    kind = "action_confirmed"
    call_id: str | None
    outcome: str | None


@_part
class Note(Part):
    kind = "note"
    name: str
