"""The server's messages, for writing scripts. All audio is synthetic."""

import base64
import math
import struct
from functools import lru_cache

from tracekit.protocol.audio import MODEL_RATE
from tracekit.protocol.shape import Json

STANDARD = "gemini-3.8-live"
THINKING = "gemini-3.8-live-extended-thinking"


@lru_cache(maxsize=64)
def tone(size: int, peak: int = 8000) -> bytes:
    """`size` bytes of 16-bit PCM."""
    cycle = struct.pack("<80h", *(round(peak * math.sin(i * math.tau / 80)) for i in range(80)))
    return (cycle * (size // len(cycle) + 1))[:size]


def content(**fields: object) -> Json:
    return {"serverContent": fields}


def audio(ms: float, transcript: str | None = None) -> Json:
    message, pcm = speech(ms, transcript), tone(int(MODEL_RATE * ms / 1000) * 2)
    blob = message["serverContent"]["modelTurn"]["parts"][0]["inlineData"]
    blob["data"] = base64.b64encode(pcm).decode()
    return message


def speech(ms: float, transcript: str | None = None) -> Json:
    """With a length in place of its audio, for `Conversation.send` to make in a session's voice."""
    blob = {"mimeType": f"audio/pcm;rate={MODEL_RATE}", "data": float(ms)}
    said = {"outputTranscription": {"text": transcript}} if transcript else {}
    return content(modelTurn={"role": "model", "parts": [{"inlineData": blob}]}, **said)


def turn_complete(status: str | None = None) -> Json:
    return content(turnComplete=True, **({"interactionStatus": status} if status else {}))


def tool_call(call_id: str | None, name: str, args: Json | None = None) -> Json:
    call = {"name": name, "args": args or {}} | ({"id": call_id} if call_id else {})
    return {"toolCall": {"functionCalls": [call]}}


def handle(value: str) -> Json:
    return {"sessionResumptionUpdate": {"newHandle": value, "resumable": True}}
