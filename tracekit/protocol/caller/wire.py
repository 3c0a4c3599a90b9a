"""Reads the frames on one caller's socket."""

import binascii
from dataclasses import replace
from typing import Any

from tracekit.protocol.audio import decode, pcm_rate
from tracekit.protocol.caller import own_json
from tracekit.protocol.caller.dialects import DIALECTS, OWN_JSON, PCM, Dialect, Network, coded
from tracekit.protocol.caller.meaning import (
    FLUSH,
    OTHER,
    ROUTINE,
    Fault,
    Meaning,
    at_path,
    holds,
    parsed,
)
from tracekit.protocol.shape import Json
from tracekit.protocol.values import count

_OPENING_FRAMES = 4  # a network has said who it is by then
_MARKS_RETURNED = ("mark", "playedStream", "websocket:notify")
_KEYS_PRESSED = ("dtmf", "websocket:dtmf")


class Wire:
    def __init__(self, dialect: Dialect | None) -> None:
        """With no dialect, the caller's first frames say which it is."""
        self.dialect = dialect or PCM
        self.described = dialect is not None
        self._frames = 0
        self._stream: Any = None

    def from_caller(self, frame: str | bytes) -> Meaning:
        self._frames += 1
        dialect = self.dialect
        if isinstance(frame, bytes) and (self.described or dialect.network):
            return Meaning("audio", frame[len(dialect.prefix) :])
        if self._frames <= _OPENING_FRAMES and self._opens(parsed(frame)):
            return ROUTINE
        if dialect.network is None:
            meaning = own_json.read(frame)
            if meaning.audio and isinstance(frame, str) and dialect is PCM:
                self.dialect = OWN_JSON
            return meaning if meaning.audio else OTHER
        message = parsed(frame)
        event = message.get("event") if isinstance(message, dict) else None
        if event == "media" and isinstance(media := message.get("media"), dict):
            outbound = media.get("track") in ("outbound", "outbound_track")
            return ROUTINE if outbound else Meaning("audio", decode(media.get("payload")))
        if event == "stop" or event in _MARKS_RETURNED:
            return Meaning("stop" if event == "stop" else "mark")
        return OTHER if event in _KEYS_PRESSED else ROUTINE

    def from_app(self, frame: str | bytes) -> Meaning:
        dialect = self.dialect
        if dialect.network:
            return self._to_network(frame, dialect.network)
        if dialect.name == "device":
            told = ROUTINE if frame == dialect.ready else FLUSH
            return Meaning("audio", frame) if isinstance(frame, bytes) else told
        if dialect.audio is None and dialect.flush is None:
            return own_json.read(frame)
        message = own_json.message_in(frame)
        if dialect.flush is not None and holds(message, dialect.flush):
            return FLUSH
        if dialect.audio and (audio := decode(at_path(message, dialect.audio))):
            return Meaning("audio", own_json.samples_in(audio))
        guess = own_json.read(frame)
        overruled = guess.kind in ("flush", "stop") if dialect.flush is not None else False
        return OTHER if overruled or (guess.audio and dialect.audio) else guess

    def _opens(self, message: Any) -> bool:
        """Takes the network, the stream's id and its coding from the frame that has them."""
        for dialect in [self.dialect] if self.described else DIALECTS.values():
            network = dialect.network
            if network and (value := at_path(message, network.signature)) and "event" in message:
                self._stream = value
                self.dialect = dialect if self.described else _as_started(dialect, message)
                return True
        return holds(message, {"event": "connected"})

    def _to_network(self, frame: str | bytes, network: Network) -> Meaning:
        if isinstance(frame, bytes):
            if self.dialect.send is None:
                return _audio(frame)
            return Meaning(self._meant(parsed(frame), network) or "audio", fault=Fault.BINARY)
        message = parsed(frame)
        if not isinstance(message, dict):
            return Meaning("other", fault=Fault.NOT_JSON)
        kind = self._meant(message, network)
        if kind is None:
            return Meaning(own_json.read(frame).kind, fault=Fault.UNKNOWN_EVENT)
        if network.stream and (self._stream is None or message.get(network.stream) != self._stream):
            fault = Fault.WRONG_STREAM if message.get(network.stream) else Fault.MISSING_FIELD
            return Meaning(kind, fault=fault)
        meaning = Meaning(kind)
        if kind == "audio":
            meaning = self._media(message.get("media"), network)
        elif kind == "mark":
            name = at_path(message, network.mark_name)
            meaning = Meaning(kind, name=name, fault=Fault.MISSING_FIELD if name is None else None)
        if not meaning.fault and not message.keys() <= network.fields.get(kind, message.keys()):
            return meaning._replace(fault=Fault.EXTRA_FIELD)
        return meaning

    @staticmethod
    def _meant(message: Any, network: Network) -> str | None:
        verb = message.get(network.key) if isinstance(message, dict) else None
        return network.verbs.get(verb) if isinstance(verb, str) else None

    def _media(self, media: Any, network: Network) -> Meaning:
        payload = media.get("payload") if isinstance(media, dict) else None
        if not isinstance(payload, str):
            return Meaning("audio", fault=Fault.MISSING_FIELD)
        try:
            data = binascii.a2b_base64(payload.strip(), strict_mode=True)
        except ValueError:
            return Meaning("audio", fault=Fault.BAD_PAYLOAD)
        speaker = self.dialect.speaker
        if "playAudio" in network.verbs and speaker:
            named = str(media.get("contentType", network.encodings[speaker.encoding])).lower()
            rate = count(media.get("sampleRate", speaker.rate))
            if rate != speaker.rate or not named.startswith(network.encodings[speaker.encoding]):
                return Meaning("audio", fault=Fault.WRONG_FORMAT)
        return _audio(data)


def _audio(data: bytes) -> Meaning:
    has_header = data.startswith(b"RIFF") and data[8:12] == b"WAVE"
    return Meaning("audio", data, fault=Fault.FILE_HEADER if has_header else None)


def _as_started(dialect: Dialect, start: Json) -> Dialect:
    """The dialect with the coding that the call's first frame names."""
    assert dialect.network
    form = at_path(start, "start.mediaFormat") or at_path(start, "start.media_format")
    named = str(at_path(form, "encoding")).lower()
    known = [ours for ours, its in dialect.network.encodings.items() if its.lower() == named]
    rate = count(at_path(form, "sampleRate") or at_path(form, "sample_rate"))
    rate = rate or pcm_rate(start.get("content-type"), 0)
    encoding = "mulaw" if "mulaw" in named else next(iter(known), dialect.mic.encoding)
    started = coded(dialect, encoding, rate)
    return started if dialect.network.plays_as_it_sends else replace(started, speaker=None)
