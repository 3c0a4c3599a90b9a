"""An app that has never heard of tracekit. It makes one call with one tool round."""

import asyncio
import os

from google import genai


async def main():
    assert os.environ["GOOGLE_GEMINI_BASE_URL"].startswith("https://127.0.0.1:")
    client = genai.Client(api_key="dummy-key")
    async with client.aio.live.connect(model="gemini-3.8-live") as session:
        await session.send_client_content(turns={"parts": [{"text": "Look it up."}]})
        for _turn in range(2):
            async for message in session.receive():
                for call in message.tool_call.function_calls if message.tool_call else ():
                    answer = {"id": call.id, "name": call.name, "response": {"output": "ok"}}
                    await session.send_tool_response(function_responses=answer)
    print("done")


asyncio.run(main())
