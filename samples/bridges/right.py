"""bridge.py, built in other ways that are just as correct. `python right.py NAME [PORT]`"""

import asyncio
import base64
import math
import sys
from array import array
from typing import ClassVar

from bridge import Browser, Call, Twilio, first_of, main


class Paces(Call):
    """Sends speech in frames of 20 ms, and stays a little ahead of the caller's player."""

    async def run(self):
        self.speaker, self.plays_until = asyncio.Queue(), 0
        await first_of(super().run(), self.pace())

    async def on_audio(self, pcm):
        for start in range(0, len(pcm), 960):
            self.speaker.put_nowait(pcm[start : start + 960])

    async def on_interrupted(self):
        while not self.speaker.empty():
            self.speaker.get_nowait()
        self.plays_until = 0
        await self.line.flush()

    async def pace(self):
        while True:
            pcm = await self.speaker.get()
            await self.line.play(pcm)
            await self.wait_for_room(len(pcm) / 48000)

    async def wait_for_room(self, seconds):
        now = asyncio.get_running_loop().time()
        self.plays_until = max(self.plays_until, now) + seconds
        await asyncio.sleep(self.plays_until - now - 0.2)


class AnswersInJson(Call):
    """Its page sends binary audio, and gets URL-safe base64 in events like ADK's."""

    class Page(Browser):
        async def play(self, pcm):
            blob = {"mimeType": "audio/pcm", "data": base64.urlsafe_b64encode(pcm).decode()}
            await self.socket.send_json({"content": {"parts": [{"inlineData": blob}]}})

        async def flush(self):
            await self.socket.send_json({"interrupted": True})

    lines: ClassVar = {"/ws": Page}


class SpeaksJson(Call):
    """Its page speaks JSON both ways, as speaks_json.yaml describes."""

    class Page(Browser):
        async def listen(self):
            async for message in self.socket.iter_json():
                if message["type"] == "start":
                    await self.socket.send_json({"type": "ready"})
                elif message["type"] == "audio":
                    yield base64.b64decode(message["data"])

        async def play(self, pcm):
            await self.socket.send_json({"type": "audio", "data": base64.b64encode(pcm).decode()})

        async def flush(self):
            await self.socket.send_json({"type": "hush"})

    lines: ClassVar = {"/ws": Page}


class GatesAndChimes(Call):
    """Sends the model no long silence, turns the speech down, and chimes when it connects."""

    async def hear_caller(self):
        quiet = 0
        async for pcm in self.line.listen():
            quiet = quiet + len(pcm) if max(array("h", pcm)) < 500 else 0
            if quiet < 64000:
                self.microphone.put_nowait(pcm)

    async def send_audio(self, session):
        chime = (round(6000 * math.sin(n * math.tau * 440 / 24000)) for n in range(4800))
        await self.line.play(array("h", chime).tobytes())
        await super().send_audio(session)

    async def on_audio(self, pcm):
        await self.line.play(array("h", (sample // 2 for sample in array("h", pcm))).tobytes())


class MutesUntilTheMark(Call):
    """Ignores the caller until Twilio says that the reply has been played."""

    class Line(Twilio):
        unplayed = 0

        async def listen(self):
            async for pcm in super().listen():
                yield bytes(len(pcm)) if self.unplayed else pcm

        def on_mark(self):
            self.unplayed -= 1

        async def play(self, pcm):
            await super().play(pcm)
            self.unplayed += 1
            await self.send(event="mark", mark={"name": "speech"})

    lines: ClassVar = {"/twilio": Line}


if __name__ == "__main__":
    main(globals()[sys.argv[1]], *sys.argv[2:])
