"""Correct clients that are built in other ways. `python right.py NAME [MODEL]`"""

import asyncio
import sys
import time
from contextlib import AsyncExitStack, suppress

from agent import THINKING, TOOLS, Agent, main
from google import genai
from websockets.exceptions import ConnectionClosed


class Silent(Agent):
    """It reports nothing about itself, and never takes a turn."""

    def connected(self, session):
        self.session, self.leave_by = session, None
        session.send_realtime_input = lambda **_: asyncio.sleep(0)


class Microphone(Agent):
    """It streams audio all the time."""

    async def listen(self):
        streaming = asyncio.create_task(self.stream())
        try:
            await super().listen()
        finally:
            streaming.cancel()

    async def stream(self):
        with suppress(ConnectionClosed):
            while True:
                quiet = {"data": bytes(6400), "mime_type": "audio/pcm;rate=16000"}
                await self.session.send_realtime_input(audio=quiet)
                await asyncio.sleep(0.2)


class OneAtATime(Agent):
    """Its calls queue for one worker."""

    lock = None

    async def work(self, call):
        self.lock = self.lock or asyncio.Lock()
        async with self.lock:
            await super().work(call)


class InstantTools(Agent):
    """It answers before any cancellation can come."""

    async def work(self, call):
        with suppress(ConnectionClosed):
            await self.finish(call, {"output": call.name})


class SharedBalance(Agent):
    """Both tools give the balance, so after a refund the lookup gives what the refund did."""

    balance = 100

    async def work(self, call):
        await asyncio.sleep(0.2 if call.name == "refund" else 0.9)
        self.balance -= 10 * (call.name == "refund")
        with suppress(ConnectionClosed):
            await self.finish(call, {"balance": self.balance})


class LetsToolsFinish(Agent):
    """It never stops a tool: it only keeps quiet about one that is no longer wanted."""

    def cancel(self, ids):
        self.detached = [self.open.pop(call_id) for call_id in ids if call_id in self.open]

    async def finish(self, call, response):
        if call.id in self.open:
            await super().finish(call, response)


class UsesAllItsTime(Agent):
    """After goAway it stays until shortly before the deadline."""

    async def listen(self):
        reader = asyncio.create_task(self.read())
        try:
            while not (self.leave_by and time.monotonic() > self.leave_by):
                if (await asyncio.wait([reader], timeout=0.1))[0]:
                    reader.result()
        finally:
            reader.cancel()


class BusyWhilePlaying(Agent):
    def busy(self):
        return super().busy() or self.queued_ms() > 0


class ReadsParts(Agent):
    def on_content(self, content):
        for part in content.model_turn.parts if content.model_turn else ():
            if part.function_call:
                self.on_call(part.function_call)
        super().on_content(content)


class Threads(Agent):
    """Its tools run in threads."""

    async def work(self, call):
        await asyncio.to_thread(time.sleep, 0.002)
        await super().work(call)


class Batches(Agent):
    """It sends finished results together, five times a second."""

    done = ()

    async def finish(self, call, response):
        self.done += ({"id": call.id, "name": call.name, "response": response},)
        await asyncio.sleep(0.2)
        due, self.done = [one for one in self.done if one["id"] in self.open], ()
        if due:
            await self.session.send_tool_response(function_responses=due)
        for one in due:
            self.open.pop(one["id"], None)


class BacksOff(Agent):
    """It waits before it connects again, and drains for five seconds at most."""

    async def listen(self):
        try:
            await super().listen()
        except Exception:
            self.disconnected()
            await asyncio.sleep(2)
            raise

    def on_go_away(self, seconds):
        super().on_go_away(min(seconds, 6))


class Overlaps(Agent):
    """After goAway it opens the next connection before it closes the last."""

    async def run(self):
        client, old = genai.Client(), None
        while True:
            new = AsyncExitStack()
            connecting = client.aio.live.connect(model=self.model, config=self.config())
            session = await new.enter_async_context(connecting)
            if old:
                await old.aclose()
            self.connected(session)
            try:
                while self.lost:
                    await self.respond(self.lost.pop(0), {"error": "The connection was lost."})
                if not old:
                    self.working = True
                    await session.send_realtime_input(text="Please refund INV-1.")
                await self.listen()
            except genai.errors.APIError as closed:
                if closed.code == 1000:
                    return
            self.disconnected()
            old = new


class HangsUpWhenDone(Agent):
    """It leaves two seconds after the first answer that follows a result."""

    told = None

    async def run(self):
        self.answered = False
        running = asyncio.create_task(super().run())
        while not (running.done() or (self.told and time.monotonic() > self.told + 2)):
            await asyncio.sleep(0.1)
        running.cancel()

    async def respond(self, call, response):
        await super().respond(call, response)
        self.answered = True

    def on_content(self, content):
        super().on_content(content)
        if content.model_turn and self.answered and not self.open:
            self.spoken = True
        if content.turn_complete and getattr(self, "spoken", False) and not self.busy():
            self.told = self.told or time.monotonic()


class Blocking(Agent):
    """An older model, which waits for each result."""

    def __init__(self, model=THINKING):
        super().__init__("gemini-3.1-flash-live-preview")

    def config(self):
        tools = [{"name": name} for name in TOOLS]
        return super().config() | {"tools": [{"function_declarations": tools}]}


if __name__ == "__main__":
    main(globals()[sys.argv[1]], *sys.argv[2:])
