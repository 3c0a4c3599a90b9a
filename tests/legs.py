"""Frame logs with both legs, in which the test is the app: `Bridge().says(2000).plays()`."""

import base64
import json
from array import array

from tests.logs import STANDARD, Log
from tracekit.protocol.caller.coding import Coding, from_mulaw
from tracekit.protocol.caller.dialects import DIALECTS
from tracekit.protocol.caller.leg import Switchboard
from tracekit.replay.caller.speech import Hum, encode
from tracekit.replay.caller.templates import Frames
from tracekit.replay.model import messages

STREAM = "MZ" + "0" * 31 + "1"


def resampled(pcm, source, target):
    """Crude, and restarted at each chunk."""
    samples = array("h", pcm)
    return [samples[n * source // target] for n in range(len(samples) * target // source)]


def for_a_phone(pcm, source=24000):
    return encode(resampled(pcm, source, 8000), "mulaw")


def b64(data):
    return base64.b64encode(data).decode()


def media(audio, **more):
    frame = {"event": "media", "streamSid": STREAM, "media": {"payload": b64(audio)}}
    return json.dumps(frame | more)


class Bridge(Log):
    """Time passes only in `waits` and `speaks`, during which the microphone streams."""

    def __init__(self, dialect="pcm", board=None, simulated=True, connect=True, seed=1):
        super().__init__()
        self.dialect = DIALECTS[dialect]
        self.board = board or Switchboard(synthetic=simulated)
        self.leg = self.board.leg(0, self.dialect if simulated else None)
        if simulated:
            self.leg.simulate(0, self.dialect)
        self.frames = Frames(self.dialect, 1)
        self.voice, self.hum = Hum(seed, Coding("pcm16", 24000)), Hum(-seed - 99, self.dialect.mic)
        self.chunks, self.connected = [], False
        for template in self.dialect.hello:
            self.leg.from_caller(0, self.frames.message(template))
        self.take()
        if connect:
            self.connects()

    def line(self, direction, **fields):
        self.lines.append({"t_ms": self.t_ms, "conn": self.conn, "dir": direction, **fields})
        if "message" in fields:
            self.leg.model_frame(self.t_ms, self.conn, direction, fields["message"])
        return self

    def take(self, final=False):
        for name, fields in self.leg.take(self.t_ms, final):
            self.line("caller", conn=0, event=name, **fields)
        return self

    def connects(self, conn=1):
        self.connected = True
        return self.on(conn).line("client", event="open").setup(STANDARD)

    def drops(self, by="server", code=1011):
        self.connected = False
        return self.close(by, code)

    def waits(self, ms):
        return self.speaks(ms, quiet=True)

    def speaks(self, ms, quiet=False, passed=True, rate=None, to=None):
        mic = self.dialect.mic
        for _ in range(ms // 100):
            self.t_ms += 100
            size = mic.byte_rate // 10
            audio = encode([0], mic.encoding) * (mic.rate // 10) if quiet else self.hum.take(size)
            if not self.leg.is_closed:
                self.leg.from_caller(self.t_ms, self.frames.audio(audio))
                if passed and self.connected:
                    (to or self).passes(audio, rate or mic.rate)
            self.take()
        return self

    def passes(self, audio, rate):
        if self.dialect.mic.encoding == "mulaw":
            audio = array("h", map(from_mulaw, audio)).tobytes()
        blob = {"mimeType": f"audio/pcm;rate={rate}", "data": b64(audio)}
        return self.client({"realtimeInput": {"audio": blob}})

    def says(self, ms, chunk_ms=40):
        """The model sends a burst, which the app now has in `chunks`."""
        self.chunks = [self.voice.take(48 * chunk_ms) for _ in range(ms // chunk_ms)]
        return self.said(self.chunks)

    def said(self, chunks):
        for pcm in chunks:
            blob = {"mimeType": "audio/pcm;rate=24000", "data": b64(pcm)}
            self.server(messages.content(modelTurn={"parts": [{"inlineData": blob}]}))
        return self

    def plays(self, which=slice(None), as_frame=None):
        """`which` is a slice of `chunks`, or a function that gives others from them."""
        phone = self.dialect.name == "twilio"
        as_frame = as_frame or ((lambda pcm: media(for_a_phone(pcm))) if phone else bytes)
        for pcm in which(self.chunks) if callable(which) else self.chunks[which]:
            self.sends(as_frame(pcm))
        return self

    def paces(self, count, every_ms=200, chunks=5, start=0):
        for at in range(start, start + count * chunks, chunks):
            self.plays(slice(at, at + chunks)).waits(every_ms)
        return self

    def chimes(self, ms):
        return self.plays(lambda _: [messages.tone(48 * ms)])

    def sends(self, frame):
        self.leg.to_caller(self.t_ms, json.dumps(frame) if isinstance(frame, dict) else frame)
        return self.take()

    def asks(self, message):
        self.leg.from_caller(self.t_ms, json.dumps(message))
        return self

    def flushes(self):
        phone = self.dialect.name == "twilio"
        return self.sends({"event": "clear", "streamSid": STREAM} if phone else {"type": "clear"})

    def line_closes(self, by="caller"):
        self.leg.closed(self.t_ms, by, 1000)
        return self.take()

    def write(self, path="log.jsonl"):
        self.line_closes("test").take(final=True)
        return super().write(path)
