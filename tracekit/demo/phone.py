"""A bridge between a Twilio call and Gemini, which ignores interruptions and goAway."""

import asyncio
import base64
import json
from array import array
from contextlib import suppress

from google import genai
from google.genai.live import AsyncSession
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from tracekit.protocol.caller.coding import from_mulaw
from tracekit.replay.caller.speech import encode
from tracekit.replay.model.messages import STANDARD


async def hear_caller(phone: ServerConnection, session: AsyncSession) -> None:
    async for frame in phone:
        if media := json.loads(frame).get("media"):
            pcm = array("h", map(from_mulaw, base64.b64decode(media["payload"])))
            audio = genai.types.Blob(data=pcm.tobytes(), mime_type="audio/pcm;rate=8000")
            await session.send_realtime_input(audio=audio)


async def speak_to_caller(phone: ServerConnection, session: AsyncSession, stream: str) -> None:
    while True:
        async for message in session.receive():
            if message.data:  # and on message.server_content.interrupted, it sends no "clear"
                mulaw = encode(array("h", message.data)[::3].tolist(), "mulaw")
                media = {"payload": base64.b64encode(mulaw).decode()}
                frame = json.dumps({"event": "media", "streamSid": stream, "media": media})
                await phone.send(frame)


async def answer(phone: ServerConnection) -> None:
    await phone.recv()  # connected
    stream = json.loads(await phone.recv())["streamSid"]
    config = genai.types.LiveConnectConfig(response_modalities=[genai.types.Modality.AUDIO])
    async with genai.Client().aio.live.connect(model=STANDARD, config=config) as session:
        speaking = asyncio.create_task(speak_to_caller(phone, session, stream))
        with suppress(ConnectionClosed):
            await hear_caller(phone, session)
        speaking.cancel()


async def main() -> None:
    async with serve(answer, "127.0.0.1", 8765) as server:
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
