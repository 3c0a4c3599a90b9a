"""The socket's life, gaps in the file, and the app's signals."""

from typing import Literal

from tracekit.protocol.parts.base import Part, part


@part
class Open(Part):
    kind = "open"
    browser: bool
    credential: str | None  # api_key, ephemeral or bearer; never the credential itself
    framework: str | None = None  # pipecat, livekit or adk
    framework_version: tuple[int, ...] = ()


@part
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


@part
class Gap(Part):
    kind = "gap"
    reason: str
    lost: int | None


@part
class NoFooter(Part):
    kind = "no_footer"
    torn: bool


@part
class AppState(Part):
    kind = "state"
    given: frozenset[str]  # the fields it speaks of; None in one of those means "unknown"
    busy: bool | None = None
    pending: frozenset[str] | None = None
    playback_ms: float | None = None
    mic: str | None = None
    closing: bool = False  # seen while the connection was being torn down


@part
class ReadLate(Part):
    kind = "read_late"
    waited_ms: float | None
    receiver: str | None = None  # its task: waiting, returned, failed or cancelled


@part
class ReadingStopped(Part):
    kind = "reading_stopped"
    waited_ms: float | None
    receiver: str | None = None  # its task: waiting, returned, failed or cancelled


@part
class UserSpeechEnd(Part):
    kind = "user_speech_end"


@part
class PlaybackFlushed(Part):
    kind = "playback_flushed"


@part
class PlaybackDrained(Part):
    kind = "playback_drained"


@part
class HangUp(Part):
    """The user's call ended, which may be before or after the socket closes."""

    kind = "hang_up"
    by: str | None  # app or caller
    unplayed_ms: float | None  # the speech that was thrown away


@part
class Fallback(Part):
    kind = "fallback"


@part
class ToolStarted(Part):
    kind = "tool_started"
    call_id: str | None


@part
class ToolFinished(Part):
    kind = "tool_finished"
    call_id: str | None
    ok: bool | None


@part
class ToolTimeout(Part):
    kind = "tool_timeout"
    call_id: str | None


@part
class SideEffect(Part):
    kind = "side_effect"
    call_id: str | None
    key: str | None
    status: str | None


@part
class ActionAcknowledged(Part):
    kind = "action_acknowledged"
    call_id: str | None


@part
class ActionConfirmed(Part):
    kind = "action_confirmed"
    call_id: str | None
    outcome: str | None


@part
class Note(Part):
    kind = "note"
    name: str
