"""The frames of each kind of caller, as one row each.

A frame that the caller sends is a template, in which a string such as `$audio` stands for a value:
see `replay.caller.templates`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tracekit.protocol.audio import MIC_RATE, MODEL_RATE
from tracekit.protocol.caller.coding import ENCODINGS, Coding
from tracekit.protocol.shape import Json


@dataclass(frozen=True)
class Network:
    """What a phone network takes from the app, and what it answers."""

    signature: str  # a path that only its first frames have
    verbs: Mapping[str, str]  # its word for each of audio, mark, flush and other
    key: str = "event"  # the field that has that word
    mark_name: str = "mark.name"
    stream: str | None = None  # the field that must have the stream's id
    fields: Mapping[str, frozenset[str]] = field(default_factory=dict)  # if it allows no others
    queue_ms: float = float("inf")
    mark_played: Json | None = None
    marks_return_on_flush: bool = True
    flushed: Json | None = None
    rejected: Json | None = None
    encodings: Mapping[str, str] = field(default_factory=dict)  # its name for each of ours
    plays_as_it_sends: bool = True  # the app's audio is always in the coding of the caller's


@dataclass(frozen=True)
class Dialect:
    name: str
    mic: Coding = Coding("pcm16", MIC_RATE)  # noqa: RUF009
    speaker: Coding | None = None  # None: the app's own page plays it, as whatever it is
    frame_ms: int = 100
    hello: tuple[Any, ...] = ()
    send: Json | None = None  # None: audio goes in binary frames
    prefix: bytes = b""  # of each of those
    before: tuple[Any, ...] = ()  # around each utterance
    after: tuple[Any, ...] = ()
    goodbye: tuple[Any, ...] = ()
    ready: Any = None  # part of the frame that the caller waits for before it sends audio
    audio: str | None = None  # the path of the audio in the app's frames
    flush: Any = None  # part of the frame that empties the player
    network: Network | None = None

    @property
    def assumed_speaker(self) -> Coding:
        return self.speaker or Coding("pcm16", MODEL_RATE)


DEVICE_READY = "ready"


def device(mic: Coding, speaker: Coding) -> Dialect:
    """A sound card. Its frames are bare audio, `DEVICE_READY`, or other text for a flush."""
    return Dialect("device", mic, speaker, frame_ms=20, ready=DEVICE_READY)


_MULAW, _PCM_8K, _PCM_16K = Coding("mulaw", 8000), Coding("pcm16", 8000), Coding("pcm16", 16000)
_MEDIA_VERBS = {"media": "audio", "mark": "mark", "clear": "flush"}
_FROM, _TO = "+15555550100", "+15555550199"  # reserved for fiction
_MEDIA = {"chunk": "$chunk_text", "timestamp": "$ms_text", "payload": "$audio"}

_TWILIO = {"sequenceNumber": "$seq_text", "streamSid": "MZ$id"}
_TWILIO_CALL = {"accountSid": "AC" + "0" * 32, "callSid": "CA$id"}
TWILIO = Dialect(
    "twilio",
    _MULAW,
    _MULAW,
    frame_ms=20,
    hello=(
        {"event": "connected", "protocol": "Call", "version": "1.0.0"},
        {
            "event": "start",
            **_TWILIO,
            "start": {
                **_TWILIO_CALL,
                "streamSid": "MZ$id",
                "tracks": ["inbound"],
                "customParameters": {},
                "mediaFormat": {"encoding": "$encoding", "sampleRate": "$rate", "channels": 1},
            },
        },
    ),
    send={"event": "media", **_TWILIO, "media": {"track": "inbound", **_MEDIA}},
    goodbye=({"event": "stop", **_TWILIO, "stop": _TWILIO_CALL},),
    network=Network(
        "start.streamSid",
        _MEDIA_VERBS,
        stream="streamSid",
        fields={
            "audio": frozenset(("event", "streamSid", "media")),
            "mark": frozenset(("event", "streamSid", "mark")),
            "flush": frozenset(("event", "streamSid")),
        },
        queue_ms=600_000,
        mark_played={"event": "mark", **_TWILIO, "mark": {"name": "$name"}},
        encodings={"mulaw": "audio/x-mulaw"},
    ),
)

_TELNYX = {"sequence_number": "$seq_text", "stream_id": "$uuid"}
_TELNYX_CALL = {"user_id": "$uuid", "call_control_id": "v3:$id"}
TELNYX = Dialect(
    "telnyx",
    _MULAW,
    _MULAW,
    frame_ms=20,
    hello=(
        {"event": "connected", "version": "1.0.0"},
        {
            "event": "start",
            **_TELNYX,
            "start": {
                **_TELNYX_CALL,
                "call_session_id": "$uuid",
                "from": _FROM,
                "to": _TO,
                "media_format": {"encoding": "$encoding", "sample_rate": "$rate", "channels": 1},
            },
        },
    ),
    send={"event": "media", **_TELNYX, "media": {"track": "inbound", **_MEDIA}},
    goodbye=({"event": "stop", **_TELNYX, "stop": _TELNYX_CALL},),
    network=Network(
        "start.call_control_id",
        _MEDIA_VERBS,
        mark_played={"event": "mark", **_TELNYX, "mark": {"name": "$name"}},
        rejected={
            "event": "error",
            "stream_id": "$uuid",
            "payload": {"code": 100003, "title": "malformed_frame", "detail": "$name"},
        },
        encodings={"mulaw": "PCMU", "alaw": "PCMA", "pcm16": "L16"},
        plays_as_it_sends=False,
    ),
)

_PLIVO = {"sequenceNumber": "$seq", "streamId": "$uuid"}
PLIVO = Dialect(
    "plivo",
    _MULAW,
    _MULAW,
    frame_ms=20,
    hello=(
        {
            "event": "start",
            "sequenceNumber": "$seq",
            "start": {
                "callId": "$uuid",
                "streamId": "$uuid",
                "accountId": "MA" + "0" * 18,
                "tracks": ["inbound"],
                "mediaFormat": {"encoding": "$encoding", "sampleRate": "$rate"},
            },
            "extra_headers": "",
        },
    ),
    send={"event": "media", **_PLIVO, "media": {"track": "inbound", **_MEDIA, "chunk": "$chunk"}},
    network=Network(
        "start.streamId",
        {"playAudio": "audio", "checkpoint": "mark", "clearAudio": "flush", "sendDTMF": "other"},
        mark_name="name",
        queue_ms=60_000,
        mark_played={"event": "playedStream", **_PLIVO, "name": "$name"},
        marks_return_on_flush=False,
        flushed={"event": "clearedAudio", **_PLIVO},
        encodings={"mulaw": "audio/x-mulaw", "pcm16": "audio/x-l16"},
    ),
)

_EXOTEL = {"sequence_number": "$seq_text", "stream_sid": "$id"}
_EXOTEL_CALL = {"call_sid": "$id", "account_sid": "tracekit"}
EXOTEL = Dialect(
    "exotel",
    _PCM_8K,
    _PCM_8K,
    hello=(
        {"event": "connected"},
        {
            "event": "start",
            **_EXOTEL,
            "start": {
                **_EXOTEL_CALL,
                "stream_sid": "$id",
                "from": _FROM,
                "to": _TO,
                "custom_parameters": {},
                "media_format": {"encoding": "$encoding", "sample_rate": "$rate_text"},
            },
        },
    ),
    send={"event": "media", **_EXOTEL, "media": _MEDIA},
    goodbye=({"event": "stop", **_EXOTEL, "stop": {**_EXOTEL_CALL, "reason": "callended"}},),
    network=Network(
        "start.stream_sid",
        _MEDIA_VERBS,
        mark_played={"event": "mark", **_EXOTEL, "mark": {"name": "$name"}},
        encodings={"pcm16": "raw"},
    ),
)

VONAGE = Dialect(
    "vonage",
    _PCM_16K,
    _PCM_16K,
    frame_ms=20,
    hello=({"event": "websocket:connected", "content-type": "$encoding;rate=$rate"},),
    network=Network(
        "content-type",
        {"notify": "mark", "clear": "flush"},
        key="action",
        mark_name="payload",
        queue_ms=3072 * 20,
        mark_played={"event": "websocket:notify", "payload": "$name"},
        flushed={"event": "websocket:cleared"},
        encodings={"pcm16": "audio/l16"},
    ),
)

PCM = Dialect("pcm")
OWN_JSON = Dialect("json")  # audio in frames that nobody has described
DIALECTS = {one.name: one for one in (PCM, TWILIO, TELNYX, PLIVO, EXOTEL, VONAGE)}

_RATES = range(4000, 192_001)


def coded(dialect: Dialect, encoding: str | None, rate: int | None) -> Dialect:
    """A phone network, with the coding that one of its calls named."""
    coding = Coding(
        encoding if encoding and encoding in ENCODINGS else dialect.mic.encoding,
        rate if rate and rate in _RATES else dialect.mic.rate,
    )
    return replace(dialect, mic=coding, speaker=coding)
