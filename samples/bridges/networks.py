"""bridge.py's call on the other phone networks. `python networks.py [PORT]`"""

import base64
import json
import sys
from array import array
from typing import ClassVar

from bridge import Call, Twilio, from_mulaw, main


def resample(pcm, source, target):
    samples = array("h", pcm)
    count = len(samples) * target // source
    return array("h", (samples[n * source // target] for n in range(count))).tobytes()


class Telnyx(Twilio):
    """As Twilio, but its frames need no id."""

    async def listen(self):
        async for message in self.socket.iter_json():
            if message["event"] == "media":
                yield self.decode(base64.b64decode(message["media"]["payload"]))
            elif message["event"] == "stop":
                return

    def decode(self, coded):
        return resample(array("h", map(from_mulaw, coded)).tobytes(), 8000, 16000)

    async def send(self, **message):
        await self.socket.send_json(message)


class Plivo(Telnyx):
    async def media(self, coded):
        form = {"contentType": "audio/x-mulaw", "sampleRate": 8000}
        await self.send(
            event="playAudio", media={**form, "payload": base64.b64encode(coded).decode()}
        )

    async def flush(self):
        await self.send(event="clearAudio")


class Exotel(Telnyx):
    """PCM at 8 kHz."""

    def decode(self, coded):
        return resample(coded, 8000, 16000)

    async def play(self, pcm):
        await self.media(resample(pcm, 24000, 8000))


class Vonage:
    """Binary PCM at 16 kHz, in frames of 20 ms."""

    def __init__(self, socket):
        self.socket, self.rest = socket, b""

    async def listen(self):
        while (frame := await self.socket.receive())["type"] == "websocket.receive":
            if frame.get("bytes"):
                yield frame["bytes"]

    async def play(self, pcm):
        self.rest += resample(pcm, 24000, 16000)
        while len(self.rest) >= 640:
            frame, self.rest = self.rest[:640], self.rest[640:]
            await self.socket.send_bytes(frame)

    async def flush(self):
        self.rest = b""
        await self.socket.send_text(json.dumps({"action": "clear"}))


class OnAnyNetwork(Call):
    lines: ClassVar = {"/telnyx": Telnyx, "/plivo": Plivo, "/exotel": Exotel, "/vonage": Vonage}


if __name__ == "__main__":
    main(OnAnyNetwork, *sys.argv[1:])
