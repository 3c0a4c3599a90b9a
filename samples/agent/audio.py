"""Microphone and playback state. All audio is 16-bit mono PCM."""

import asyncio
import time
import wave
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from google.genai import types

MIC_RATE = 16_000
MODEL_RATE = 24_000
CHUNK_SECONDS = 0.04

Speaker = Callable[[bytes], object]

_CHUNK_BYTES = 2 * int(MODEL_RATE * CHUNK_SECONDS)


class Player:
    """Audio arrives faster than it plays. It waits here, where a barge-in can still drop it."""

    def __init__(self, speaker: Speaker | None, drained: Callable[[], object]) -> None:
        self.epoch = 0
        self._speaker, self._drained = speaker, drained
        self._queue: deque[bytes] = deque()
        self._bytes = 0
        self._filled = asyncio.Event()

    def queued_ms(self) -> float:
        return self._bytes * 500 / MODEL_RATE

    def play(self, pcm: bytes, epoch: int) -> None:
        """Audio of a turn that began before the last flush is dropped."""
        if epoch == self.epoch:
            self._queue += (pcm[at : at + _CHUNK_BYTES] for at in range(0, len(pcm), _CHUNK_BYTES))
            self._bytes += len(pcm)
            self._filled.set()

    def flush(self) -> None:
        self.epoch += 1
        self._queue.clear()
        self._bytes = 0

    async def run(self) -> None:
        while await self._filled.wait():
            due = time.monotonic() - CHUNK_SECONDS  # one chunk ahead, or the speaker runs dry
            while self._queue:
                chunk = self._queue.popleft()
                self._bytes -= len(chunk)
                if self._speaker:
                    await asyncio.to_thread(self._speaker, chunk)
                due += len(chunk) / 2 / MODEL_RATE
                await asyncio.sleep(due - time.monotonic())
            self._filled.clear()
            self._drained()


async def wav_file(path: Path) -> AsyncIterator[types.Blob]:
    """A recording without its header, at the pace of speech."""
    with wave.open(str(path)) as file:
        if (file.getnchannels(), file.getsampwidth()) != (1, 2):
            raise wave.Error(f"{path} must be 16-bit mono")
        rate, due = file.getframerate(), time.monotonic()
        while pcm := file.readframes(int(rate * CHUNK_SECONDS)):
            yield types.Blob(data=pcm, mime_type=f"audio/pcm;rate={rate}")
            due += CHUNK_SECONDS
            await asyncio.sleep(due - time.monotonic())


@contextmanager
def wav_speaker(path: Path) -> Iterator[Speaker]:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, MODEL_RATE, 0, "NONE", ""))
        yield file.writeframes


async def microphone() -> AsyncIterator[types.Blob]:
    import sounddevice

    with sounddevice.RawInputStream(MIC_RATE, channels=1, dtype="int16") as stream:
        while True:
            pcm, _ = await asyncio.to_thread(stream.read, int(MIC_RATE * CHUNK_SECONDS))
            yield types.Blob(data=bytes(pcm), mime_type=f"audio/pcm;rate={MIC_RATE}")


@contextmanager
def loudspeaker() -> Iterator[Speaker]:
    import sounddevice

    with sounddevice.RawOutputStream(MODEL_RATE, channels=1, dtype="int16") as stream:
        yield stream.write
