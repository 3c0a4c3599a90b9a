"""What the client sends."""

from tracekit.protocol.audio import Audio
from tracekit.protocol.parts.base import Part, part


@part
class Declaration:
    name: str
    behavior: str | None
    required: tuple[str, ...] = ()  # the names of arguments


@part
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


@part
class ContextUpdate(Part):
    kind = "context_update"
    declarations: tuple[Declaration, ...]


@part
class ClientContent(Part):
    kind = "client_content"
    text: str
    complete: bool
    audio: tuple[Audio, ...] = ()
    turns: int = 0
    has_model_turn: bool = False
    questions: tuple[str, ...] = ()  # the text of each of the user's turns
    results: tuple[str, ...] = ()  # ids, or else names, of its functionResponse parts


@part
class RealtimeText(Part):
    kind = "realtime_text"
    text: str


@part
class MicAudio(Part):
    kind = "mic_audio"
    audio: Audio


@part
class Video(Part):
    kind = "video"


@part
class MediaChunks(Part):
    """The frame uses the retired `mediaChunks` field. Its chunks are parts of their own."""

    kind = "media_chunks"


@part
class ActivityStart(Part):
    kind = "activity_start"


@part
class ActivityEnd(Part):
    kind = "activity_end"


@part
class AudioStreamEnd(Part):
    kind = "audio_stream_end"


@part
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


@part
class UnknownKey(Part):
    """A client frame has a top-level key that is not in the protocol as we know it."""

    kind = "other"
    has_result: bool  # the key is one that belongs inside toolResponse
