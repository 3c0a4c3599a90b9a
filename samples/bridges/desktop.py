"""bridge.py's call on a sound card. `python desktop.py pyaudio|sounddevice`"""

import asyncio
import sys

from bridge import Call, first_of, stay_local


class PyAudio:
    """Blocking streams, each used from a thread."""

    def __init__(self):
        import pyaudio

        card = pyaudio.PyAudio()
        self.microphone = card.open(16000, 1, pyaudio.paInt16, input=True)
        self.speaker = card.open(24000, 1, pyaudio.paInt16, output=True)
        self.unplayed = asyncio.Queue()

    async def run(self):
        while True:
            await asyncio.to_thread(self.speaker.write, await self.unplayed.get())

    async def listen(self):
        while True:
            yield await asyncio.to_thread(self.microphone.read, 1600)

    async def play(self, pcm):
        for start in range(0, len(pcm), 4800):
            self.unplayed.put_nowait(pcm[start : start + 4800])

    async def flush(self):
        while not self.unplayed.empty():
            self.unplayed.get_nowait()


class Sounddevice:
    """Streams with callbacks."""

    def __init__(self):
        self.heard, self.unplayed = asyncio.Queue(), bytearray()

    async def run(self):
        import sounddevice

        loop = asyncio.get_running_loop()

        def hear(data, frames, time, status):
            loop.call_soon_threadsafe(self.heard.put_nowait, bytes(data))

        def play(data, frames, time, status):
            pcm = self.unplayed[: len(data)]
            del self.unplayed[: len(pcm)]
            data[:] = pcm.ljust(len(data), b"\0")

        form = {"channels": 1, "dtype": "int16"}
        with (
            sounddevice.RawInputStream(16000, 1600, callback=hear, **form),
            sounddevice.RawOutputStream(24000, 2400, callback=play, **form),
        ):
            await asyncio.Event().wait()

    async def listen(self):
        while True:
            yield await self.heard.get()

    async def play(self, pcm):
        self.unplayed += pcm

    async def flush(self):
        self.unplayed.clear()


async def main(library):
    stay_local()
    card = {"pyaudio": PyAudio, "sounddevice": Sounddevice}[library]()
    await first_of(card.run(), Call(card).run())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
