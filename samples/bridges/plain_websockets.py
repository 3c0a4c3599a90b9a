"""bridge.py's call on `websockets.serve`, for a browser. `python plain_websockets.py [PORT]`"""

import asyncio
import json
import sys
from contextlib import suppress

from bridge import Call, stay_local
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed


class Browser:
    def __init__(self, socket):
        self.socket = socket

    async def listen(self):
        async for pcm in self.socket:
            yield pcm

    async def play(self, pcm):
        await self.socket.send(pcm)

    async def flush(self):
        await self.socket.send(json.dumps({"type": "interrupted"}))


async def answer(socket):
    with suppress(ConnectionClosed):
        await Call(Browser(socket)).run()


async def main(port=8000):
    stay_local()
    async with serve(answer, "127.0.0.1", int(port)) as server:
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
