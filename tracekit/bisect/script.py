"""The smallest refused request as a program that needs only the SDK, for a bug report."""

from pprint import pformat

from tracekit.bisect.refusal import Refusal
from tracekit.protocol.shape import Json

_SCRIPT = '''"""Shows a request that the Gemini Live API refuses.

Install google-genai, set GEMINI_API_KEY or the SDK's variables for Vertex AI, and run this file.
It exits with 1 if the request is refused. Its text and audio are placeholders.
"""

import asyncio
import json
import sys

from google import genai
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

MODEL = {model!r}
API_VERSION = {api_version!r}
SEEN = {seen!r}
SETUP = {setup}
AFTER_SETUP = {frames}
WAIT_SECONDS = {wait:.1f}


class Socket(ClientConnection):
    """The SDK connects and signs in. This sends the messages above in place of its setup."""

    async def send(self, message):
        model = json.loads(message)["setup"]["model"]
        await super().send(json.dumps({{"setup": {{"model": model, **SETUP}}}}))
        await self.hear()
        for frame in AFTER_SETUP:
            await super().send(json.dumps(frame))
        await asyncio.wait_for(self.hear_all(), WAIT_SECONDS)

    async def hear(self):
        reply = json.loads(await self.recv())
        if "error" in reply:
            raise Refused(reply["error"])

    async def hear_all(self):
        while True:
            await self.hear()


class Refused(Exception):
    pass


async def main():
    options = {{"api_version": API_VERSION, "async_client_args": {{"create_connection": Socket}}}}
    client = genai.Client(http_options=options)
    try:
        async with client.aio.live.connect(model=MODEL):
            pass
    except (ConnectionClosed, Refused) as refusal:
        print("Refused:", refusal)
        return 1
    except asyncio.TimeoutError:
        print("Not refused. Earlier, the answer was:", SEEN)
        return 0


sys.exit(asyncio.run(main()))
'''


def script(
    model: str, api_version: str | None, messages: list[Json], seen: Refusal | None, wait: float
) -> str:
    """Whatever came from the trace or the service is written as a literal."""
    first, *frames = messages
    return _SCRIPT.format(
        model=model,
        api_version=api_version,
        seen=str(seen),
        setup=pformat(first["setup"], sort_dicts=False),
        frames=pformat(frames, sort_dicts=False),
        wait=max(wait, 2),
    )
