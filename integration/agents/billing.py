"""What the three Python agents share: a backend with bugs, a caller's voice, and the arguments.

Each agent takes `MODEL [VARIANT...]`, and makes one call for each variant, all at once. The caller
opens by saying the variant, so that the test's server knows which part to play.
"""

import asyncio
import math
import struct
import sys
import time

MODEL, VARIANTS = sys.argv[1], sys.argv[2:] or ["plain"]
RATE, FRAME_SECONDS = 16_000, 0.02

_DAYS_LATE = {"INV-2041": 10, "INV-1": 3, "INV-2": 0, "INV-slow": 1}


async def look_up(invoice_id):
    if invoice_id == "INV-hangs":
        await asyncio.Event().wait()  # hangs
    if invoice_id == "INV-blocks":
        time.sleep(1.5)  # blocks
        invoice_id = "INV-2041"
    await asyncio.sleep(2 if invoice_id == "INV-slow" else 0.1)
    return {"invoice_id": invoice_id, "days_late": _DAYS_LATE[invoice_id]}  # raises


async def refund(invoice_id):
    await asyncio.sleep(0.5)
    return {"refunded": invoice_id}


def _tone(peak):
    count = int(RATE * FRAME_SECONDS)
    return struct.pack(
        f"<{count}h", *(int(peak * math.sin(i * math.tau / 40)) for i in range(count))
    )


HUM, VOICE = _tone(100), _tone(16_000)


async def microphone(variant):
    """Frames in real time: a faint hum and, in some variants, one utterance after 3 s."""
    started = time.monotonic()
    for frame in range(sys.maxsize):
        await asyncio.sleep(started + frame * FRAME_SECONDS - time.monotonic())
        yield VOICE if variant in ("speaks", "dead-mic", "marks") and 150 <= frame < 190 else HUM


def is_voice(audio):
    return max(memoryview(audio).cast("B").cast("h")) > 1000


def run(call):
    async def calls():
        await asyncio.gather(*map(call, VARIANTS))

    asyncio.run(calls())
