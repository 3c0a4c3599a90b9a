"""Synthetic calls with the shape of real ones.

The microphone sends a 20 ms frame throughout. The caller speaks for a few seconds; the model
answers in a burst, four times faster than real time, in chunks of the sizes seen in recordings,
with an empty frame after each and a transcript on some. Every other request takes a tool round.
Audio is noise at changing levels, and no text or argument repeats.
"""

import base64
import heapq
import random
from array import array
from collections.abc import Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path

from tracekit.capture.recorder import writer
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json
from tracekit.replay.model import messages as wire
from tracekit.trace.format.encoder import Encoder, Privacy
from tracekit.trace.header import Header
from tracekit.trace.keys import Keys

EVENTS_PER_MINUTE = 3400
MIC_BYTES = 640
TOOL = {
    "name": "lookup_invoice",
    "behavior": "NON_BLOCKING",
    "parameters": {"type": "OBJECT", "properties": {"invoice_id": {"type": "STRING"}}},
}

_CHUNKS = (1920, 3840, 5760, 7680, 7680, 7680, 9600, 9600, 11520, 17280, 21120, 30720)
_LOUD, _QUIET = (1500, 3000, 6000, 12000, 24000), (20, 60, 250)
_KEYS = Keys(bytes(32), bytes(32))


@cache
def noise(size: int, peak: int) -> bytes:
    dice = random.Random(size + peak)
    return array("h", (dice.randint(-peak, peak) for _ in range(size // 2))).tobytes()


@cache
def _blob(size: int, peak: int, rate: int) -> Json:
    data = base64.b64encode(noise(size, peak)).decode()
    return {"mimeType": f"audio/pcm;rate={rate}", "data": data}


def frames(events: int, seed: int = 0) -> Iterator[Entry]:
    """The first `events` frames of a call. Odd seeds use the extended-thinking model."""
    return islice(_call(random.Random(seed), thinking=seed % 2 == 1), events)


def write_trace(path: Path, events: int, seed: int = 0, runs: bool = True) -> Path:
    """A finished trace at the hashed level, with its runs cut as often as the recorder would.

    Without `runs`, each frame has a line of its own.
    """
    started_at = f"2026-12-{1 + seed % 28:02}T09:00:00.000+00:00"
    header = Header(f"{seed:016x}", "tap", tags={"synthetic": "true"}, started_at=started_at)
    encoder, t_ms, due = Encoder(header, Privacy(), _KEYS), None, 0.0
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(encoder.header())
        for seq, entry in enumerate(frames(events, seed), 1):
            file.write(encoder.line(seq, entry) if runs else encoder.single(seq, entry))
            t_ms = entry.t_ms
            if t_ms >= due:
                file.write(encoder.flush())
                due += 1000 * writer.PERIOD
        file.write(encoder.footer(events + 1, t_ms))
    return path


def _entry(t_ms: float, direction: str, message: Json) -> Entry:
    return Entry(round(t_ms, 1), 1, direction, None, message)


def _call(dice: random.Random, thinking: bool) -> Iterator[Entry]:
    setup: Json = {
        "model": f"models/{wire.THINKING if thinking else wire.STANDARD}",
        "systemInstruction": {"parts": [{"text": "You answer questions about invoices. " * 20}]},
        "tools": [{"functionDeclarations": [TOOL]}],
    }
    if thinking:
        setup["generationConfig"] = {"thinkingConfig": {"thinkingLevel": "LOW"}}
    yield _entry(0, "client", {"setup": setup})
    yield _entry(90, "server", {"setupComplete": {}})
    start = 100.0
    for number in count(1):
        speech_ends = start + 20 * dice.randint(100, 250)
        reply, end = _reply(dice, speech_ends, thinking, number)
        mic = [
            _mic(dice, t_ms + dice.random(), _LOUD if t_ms < speech_ends else _QUIET)
            for t_ms in range(int(start), int(end), 20)
        ]
        yield from heapq.merge(mic, reply, key=lambda entry: entry.t_ms)
        start += 20 * len(mic)


def _mic(dice: random.Random, t_ms: float, peaks: tuple[int, ...]) -> Entry:
    blob = _blob(MIC_BYTES, dice.choice(peaks), 16000)
    return _entry(t_ms, "client", {"realtimeInput": {"audio": blob}})


def _reply(dice: random.Random, t: float, thinking: bool, number: int) -> tuple[list[Entry], float]:
    entries: list[Entry] = []

    def add(after_ms: float, message: Json, direction: str = "server") -> None:
        nonlocal t
        t += after_ms
        entries.append(_entry(t, direction, message))

    def words() -> Json:
        return {"text": f" word {dice.getrandbits(40):x} and some more"}

    def speak(ms: float, status: str) -> None:
        started, spoken = t, 0.0
        while spoken < ms:
            size = dice.choice(_CHUNKS)
            turn = {"parts": [{"inlineData": _blob(size, dice.choice(_LOUD), 24000)}]}
            said = {"outputTranscription": words()} if dice.random() < 0.2 else {}
            add(size / 48 / 4, wire.content(modelTurn=turn, **said))
            add(0.2, {})
            spoken += size / 48
        add(1, wire.content(generationComplete=True))
        ending = wire.turn_complete(status if thinking else None)
        add(max(1, started + spoken - t), ending | {"usageMetadata": _usage(number, spoken)})

    add(200, wire.content(inputTranscription=words()))
    t += dice.uniform(200, 600)
    if number % 2:
        call_id = f"call_{dice.getrandbits(48):x}"
        call = wire.tool_call(call_id, TOOL["name"], {"invoice_id": f"INV-{dice.getrandbits(30)}"})
        if thinking:
            speak(900, "IN_PROGRESS")
            add(dice.uniform(1000, 2000), call)
        else:
            add(1, call)
            speak(0, "")
        result = {"id": call_id, "name": TOOL["name"], "response": {"output": words()}}
        add(dice.uniform(200, 1500), {"toolResponse": {"functionResponses": [result]}}, "client")
        t += dice.uniform(300, 700)
    speak(dice.uniform(3000, 7000), "IDLE")
    add(5, wire.handle(f"handle-{dice.getrandbits(128):x}"))
    return entries, t + 500


def _usage(number: int, spoken_ms: float) -> Json:
    text, heard, said = 300 + 20 * number, 200 * min(number, 100), round(spoken_ms / 40)
    return {
        "promptTokenCount": text + heard,
        "promptTokensDetails": [
            {"modality": "TEXT", "tokenCount": text},
            {"modality": "AUDIO", "tokenCount": heard},
        ],
        "responseTokenCount": said,
        "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": said}],
    }
