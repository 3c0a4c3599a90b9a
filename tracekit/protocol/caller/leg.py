"""The frames of both legs of a call, as the events of the caller's.

The events have times, sizes and levels, and say where audio was found. Nothing else that is in a
frame reaches them.
"""

import binascii
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from tracekit.protocol.audio import MIC_RATE, MODEL_RATE, decode, is_mime, pcm_rate
from tracekit.protocol.caller.batches import Batch, columns, span_fields
from tracekit.protocol.caller.coding import Coding
from tracekit.protocol.caller.dialects import Dialect
from tracekit.protocol.caller.follower import Follower
from tracekit.protocol.caller.meaning import Fault, Meaning
from tracekit.protocol.caller.waveform import Waveform
from tracekit.protocol.caller.wire import Wire
from tracekit.protocol.parts import Span
from tracekit.protocol.shape import Json, fields, items

BATCH_MS = 1000  # how long frames are held back, so that they share an event
_OTHER_CALLS = 8  # in how many audio is looked for
_LONGEST_KEY = 512  # bytes
_SILENCE = {"mulaw": b"\xff", "alaw": b"\xd5"}


class _Pending(NamedTuple):
    t_ms: float
    name: str
    fields: Json


class Switchboard:
    """The calls of one app, among which audio can go astray."""

    def __init__(
        self, synthetic: bool = False, catch_up: "Callable[[Leg], None] | None" = None
    ) -> None:
        """`catch_up` feeds every other leg, before one's audio is looked for in them."""
        self.synthetic = synthetic  # all speech is tracekit's own
        self._catch_up = catch_up
        self._legs: dict[Leg, None] = {}  # the one whose model last spoke is last

    def leg(self, t_ms: float, dialect: Dialect | None = None, keep_audio: bool = False) -> "Leg":
        leg = Leg(self, t_ms, dialect, keep_audio)
        self._legs[leg] = None
        return leg

    def drop(self, leg: "Leg") -> None:
        self._legs.pop(leg, None)

    def spoke(self, leg: "Leg") -> None:
        if leg in self._legs:
            self._legs[leg] = self._legs.pop(leg)

    def others(self, leg: "Leg") -> Iterator["Leg"]:
        if self._catch_up:
            self._catch_up(leg)
        return islice((one for one in reversed(self._legs) if one is not leg), _OTHER_CALLS)


class Leg:
    """One caller. Feed it in the order of time, and call `take` a few times a second."""

    def __init__(
        self, board: Switchboard, t_ms: float, dialect: Dialect | None, keep_audio: bool
    ) -> None:
        self.plays_until_ms = t_ms  # when the caller's player runs dry
        self.is_closed = False
        self._board, self._keep_audio = board, keep_audio
        self._simulated = False
        self._wire = Wire(dialect)
        self._opened_ms, self._named = t_ms, ""
        self._mic, self._speech = Waveform(), dict[int, Waveform]()
        self._to_caller = Follower(self._others_speech, lambda: board.synthetic)
        self._to_model = Follower(self._others_mics, lambda: board.synthetic)
        self._to_model.add(self._mic)
        self._mic_bytes = self._played_bytes = 0
        self._spoken = Batch([], [])
        self._forwarded: list[tuple[Coding, Batch]] = []
        self._steps: list[Batch | _Pending | Callable[[], None]] = []  # whose order matters
        self._counted: dict[tuple[Any, ...], _Pending] = {}
        self.due_ms = t_ms  # until when `take` gives nothing

    @property
    def dialect(self) -> Dialect:
        return self._wire.dialect

    @dialect.setter
    def dialect(self, dialect: Dialect) -> None:
        """A sound card's streams open one at a time, after the call has begun."""
        self._wire.dialect, self._wire.described = dialect, True

    def simulate(self, t_ms: float, dialect: Dialect) -> None:
        """The caller is tracekit's own, and its line has now opened."""
        self._simulated, self.dialect = True, dialect
        self._opened_ms = self.due_ms = t_ms

    def from_caller(self, t_ms: float, frame: str | bytes) -> None:
        meaning = self._wire.from_caller(frame)
        if meaning.audio:
            self.caller_said(t_ms, meaning.audio)
        elif meaning.kind == "mark":
            self._count(t_ms, "caller_mark", {"returned": True})
        elif meaning.kind == "stop":
            self.closed(t_ms, "caller")
        elif meaning.kind == "other":
            self._count(t_ms, "caller_message", {"by": "caller", "means": "other"})

    def caller_said(self, t_ms: float, audio: bytes) -> None:
        self._mic.add(audio, self._wire.dialect.mic)
        self._spoken.times.append(t_ms)
        self._spoken.frames.append(audio)

    def to_caller(self, t_ms: float, frame: str | bytes) -> Meaning:
        meaning = self._wire.from_app(frame)
        kind, network = meaning.kind, self.dialect.network
        if kind == "audio" and network and self.plays_until_ms - t_ms > network.queue_ms:
            meaning = meaning._replace(fault=Fault.QUEUE_FULL)
        if meaning.fault:
            self._count(t_ms, "caller_malformed", {"fault": meaning.fault, "meant": kind})
        if not meaning.obeyed:
            return meaning
        if kind == "audio":
            self._play(t_ms, meaning.audio)
        elif kind == "flush":
            self.plays_until_ms = t_ms
            self.note(t_ms, "caller_flush", {})
        elif kind == "mark":
            self._count(t_ms, "caller_mark", {"returned": False})
        elif kind == "stop":
            self.note(t_ms, "caller_message", {"by": "app", "means": kind})
        else:
            self._count(t_ms, "caller_message", {"by": "app", "means": kind})
        return meaning

    def closed(self, t_ms: float, by: str, code: int | None = None) -> None:
        """Only the first counts."""
        if not self.is_closed:
            self.is_closed = True
            self.note(t_ms, "caller_close", {"by": by, "code": code})

    def note(self, t_ms: float, name: str, body: Json) -> None:
        """An event that the next `take` gives, after the audio that came before it."""
        self._steps.append(_Pending(t_ms, name, body))
        self.due_ms = t_ms

    def model_said(self, conn: int, pcm: bytes, rate: int = MODEL_RATE) -> None:
        if conn not in self._speech:
            self._speech = dict([*self._speech.items()][-3:])
            self._speech[conn] = Waveform(conn)
            self._steps.append(partial(self._to_caller.add, self._speech[conn]))
        self._speech[conn].add(pcm, Coding("pcm16", rate))
        self._board.spoke(self)

    def model_got(self, t_ms: float, pcm: bytes, rate: int = MIC_RATE) -> None:
        if not self._forwarded or self._forwarded[-1][0].rate != rate:
            self._forwarded.append((Coding("pcm16", rate), Batch([], [])))
        batch = self._forwarded[-1][1]
        batch.times.append(t_ms)
        batch.frames.append(pcm)

    def interrupted(self) -> None:
        for speech in [*self._speech.values()][-1:]:
            self._steps.append(partial(self._to_caller.expect, speech, speech.end))

    def model_frame(self, t_ms: float, conn: int, direction: str, message: Json) -> None:
        """A message of the model's leg, in place of the three methods above."""
        top = fields(message)
        if direction == "client":
            realtime = fields(top.get("realtimeInput"))
            blobs = (*items(realtime.get("audio")), *items(realtime.get("mediaChunks")))
            for pcm, rate in _pcm_in(blobs, MIC_RATE):
                self.model_got(t_ms, pcm, rate)
            return
        content = fields(top.get("serverContent"))
        parts = items(fields(content.get("modelTurn")).get("parts"))
        for pcm, rate in _pcm_in((fields(part).get("inlineData") for part in parts), MODEL_RATE):
            self.model_said(conn, pcm, rate)
        if content.get("interrupted") is True:
            self.interrupted()

    def take(self, now_ms: float, final: bool = False) -> list[tuple[str, Json]]:
        """The events so far, to be written with the time `now_ms`. Often there are none yet."""
        if now_ms < self.due_ms and not final:
            return []
        self.due_ms = now_ms + BATCH_MS
        observed = []
        for t_ms, name, body in self._settle(now_ms):
            ago = round(now_ms - t_ms)
            observed.append((name, {**body, "ago_ms": ago} if ago > 0 else body))
        return observed

    def _play(self, t_ms: float, audio: bytes) -> None:
        if not audio:
            return
        batch = self._steps[-1] if self._steps else None
        if not isinstance(batch, Batch):
            self._steps.append(batch := Batch([], []))
        batch.times.append(t_ms)
        batch.frames.append(audio)
        coding = self.dialect.speaker or self._to_caller.coding or self.dialect.assumed_speaker
        self.plays_until_ms = max(self.plays_until_ms, t_ms) + coding.ms(len(audio))

    def _count(self, t_ms: float, name: str, body: Json) -> None:
        """Like frames share an event, which has the time of the latest."""
        key = name, *body.values()
        earlier = self._counted.get(key)
        count = earlier.fields["count"] + 1 if earlier else 1
        self._counted[key] = _Pending(t_ms, name, {**body, "count": count})

    def _settle(self, now_ms: float) -> Iterator[_Pending]:
        if self._named != self.dialect.name:
            self._named = self.dialect.name
            body = {"dialect": self._named, "simulated": self._simulated}
            body |= self.dialect.mic._asdict() if self.dialect.network else {}
            yield _Pending(self._opened_ms, "caller_open", body)
        if self._spoken.frames:
            yield self._microphone()
        for coding, batch in self._forwarded:
            _, spans, unknown_ms = self._to_model.follow(batch.frames, coding, certain=True)
            if spans or unknown_ms:
                body = {"spans": span_fields(spans), "unknown_ms": round(unknown_ms)}
                yield _Pending(batch.times[0], "caller_forwarded", body)
        for voice, sources in ("caller", [self._mic]), ("model", [*self._speech.values()]):
            for source in sources:
                if ms := round(source.strayed_ms):
                    source.strayed_ms = 0
                    yield _Pending(now_ms, "caller_crossed", {"voice": voice, "ms": ms})
        yield from self._counted.values()
        steps, self._steps, self._forwarded, self._counted = self._steps, [], [], {}
        for step in steps:
            if isinstance(step, Batch):
                yield self._playback(step)
            elif isinstance(step, _Pending):
                yield step
            else:
                step()

    def _microphone(self) -> _Pending:
        batch, self._spoken, coding = self._spoken, Batch([], []), self.dialect.mic
        body = columns(batch, coding, self._mic_bytes, live=True)
        body["from_ms"] = round(coding.ms(self._mic_bytes))
        self._mic_bytes += sum(body["bytes"])
        # A frame is sent when the last of it has been spoken.
        began = max(self._opened_ms, batch.times[0] - coding.ms(len(batch.frames[0])))
        return _Pending(began, "caller_audio", body)

    def _playback(self, batch: Batch) -> _Pending:
        dialect = self.dialect
        stated, certain = dialect.assumed_speaker, dialect.speaker is not None
        coding, spans, _ = self._to_caller.follow(batch.frames, stated, certain)
        body = {**columns(batch, coding, self._played_bytes), "spans": span_fields(spans)}
        self._played_bytes += sum(body["bytes"])
        if self._keep_audio:
            frames = batch.frames if dialect.speaker else _only_speech(batch.frames, coding, spans)
            data = binascii.b2a_base64(b"".join(frames), newline=False).decode()
            body |= {"encoding": coding.encoding, "data": data}
        return _Pending(batch.times[0], "caller_playback", body)

    def _others_speech(self) -> Iterator[Waveform]:
        for leg in self._board.others(self):
            yield from [*leg._speech.values()][-1:]

    def _others_mics(self) -> Iterator[Waveform]:
        return (leg._mic for leg in self._board.others(self))


def _only_speech(frames: list[bytes], coding: Coding, spans: list[Span]) -> Iterator[bytes]:
    """A page may also get a file, a key or an id. Silence stands for all but the model's speech.

    A short frame can hide within speech, so it counts only if a neighbour is as long.
    """
    sizes, start = [0, *map(len, frames), 0], 0.0
    for before, frame, after in zip(sizes, frames, sizes[2:], strict=False):
        size, end = len(frame), start + coding.ms(len(frame))
        found = any(min(end, one.at_ms + one.ms) - max(start, one.at_ms) > 1 for one in spans)
        is_speech = found and (size > _LONGEST_KEY or size in (before, after))
        yield frame if is_speech else _SILENCE.get(coding.encoding, b"\0") * size
        start = end


def _pcm_in(blobs: Any, default_rate: int) -> Iterator[tuple[bytes, int]]:
    for blob in map(fields, blobs):
        mime = blob.get("mimeType")
        if is_mime(mime) and (rate := pcm_rate(mime, default_rate)):
            yield decode(blob.get("data")), rate
