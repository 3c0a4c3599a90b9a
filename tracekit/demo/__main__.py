"""The hasty agent as a program, for `explore` to run. It stays on one connection."""

import asyncio
from contextlib import suppress

from google import genai

from tracekit.demo.agents import Hasty
from tracekit.demo.calls import live_config
from tracekit.replay.model.messages import THINKING


async def main() -> None:
    async with genai.Client().aio.live.connect(model=THINKING, config=live_config(True)) as session:
        with suppress(genai.errors.APIError):  # how the SDK says that the server has closed
            await Hasty(session, thinking=True).serve("Please refund invoice INV-2041.")


if __name__ == "__main__":
    asyncio.run(main())
