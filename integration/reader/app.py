"""The manual's `app.py`: one typed turn, and its answer."""

import asyncio

from google import genai


async def main():
    client, config = genai.Client(), {"response_modalities": ["AUDIO"]}
    async with client.aio.live.connect(model="gemini-3.8-live", config=config) as session:
        await session.send_client_content(turns={"parts": [{"text": "Hello."}]})
        async for _ in session.receive():
            pass


asyncio.run(main())
