"""A LiveKit agent, with no room, that knows nothing of tracekit. See billing.py for arguments."""

import asyncio
import time
from contextlib import suppress

import billing
from google.genai import types
from livekit import rtc
from livekit.agents import Agent, AgentSession, ToolError, function_tool, vad
from livekit.agents.voice import io
from livekit.plugins import google


@function_tool
async def lookup_invoice(invoice_id: str) -> dict:
    """Look up an invoice."""
    if invoice_id == "INV-declines":
        raise ToolError("There is no such invoice.")
    return await billing.look_up(invoice_id)


@function_tool
async def refund(invoice_id: str) -> dict:
    """Refund an invoice."""
    return await billing.refund(invoice_id)


class Microphone(io.AudioInput):
    def __init__(self, variant):
        super().__init__(label="microphone")
        self.frames, self.dead = billing.microphone(variant), variant == "dead-mic"

    async def __anext__(self):
        audio = await anext(self.frames)
        return rtc.AudioFrame(
            bytes(len(audio)) if self.dead else audio, billing.RATE, 1, len(audio) // 2
        )


class Speaker(io.AudioOutput):
    def __init__(self, can_stop):
        super().__init__(label="speaker", capabilities=io.AudioOutputCapabilities(pause=False))
        self.can_stop, self.started, self.seconds, self.timer = can_stop, None, 0.0, None

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if self.started is None:
            self.started = time.time()
            self.on_playback_started(created_at=self.started)
        self.seconds += frame.duration

    def flush(self):
        super().flush()
        if self.started and not self.timer:
            left = self.started + self.seconds - time.time()
            self.timer = asyncio.get_running_loop().call_later(left, self.finish, False)

    def clear_buffer(self):
        if self.started and self.can_stop:
            self.finish(interrupted=True)

    def finish(self, interrupted):
        if self.timer:
            self.timer.cancel()
        played = min(self.seconds, time.time() - self.started)
        self.started, self.seconds, self.timer = None, 0.0, None
        self.on_playback_finished(playback_position=played, interrupted=interrupted)


class LoudnessDetector(vad.VAD):
    def __init__(self):
        super().__init__(capabilities=vad.VADCapabilities(update_interval=billing.FRAME_SECONDS))

    def stream(self):
        return LoudnessStream(self)


class LoudnessStream(vad.VADStream):
    async def _main_task(self):
        speaking = False
        async for frame in self._input_ch:
            if isinstance(frame, rtc.AudioFrame) and billing.is_voice(frame.data) != speaking:
                speaking = not speaking
                kind = vad.VADEventType["START_OF_SPEECH" if speaking else "END_OF_SPEECH"]
                self._event_ch.send_nowait(vad.VADEvent(kind, 0, time.time(), 0.5, 0.25))


async def call(variant):
    options = {}
    if "thinking" in billing.MODEL and variant != "no-level":
        options["thinking_config"] = types.ThinkingConfig(thinking_level="LOW")
    llm = google.realtime.RealtimeModel(model=billing.MODEL, **options)
    session = AgentSession(llm=llm, **({"vad": LoudnessDetector()} if variant == "speaks" else {}))
    session.output.audio = Speaker(can_stop=variant != "stale")
    if variant != "plain":
        session.input.audio = Microphone(variant)
    ending, closed = asyncio.Event(), asyncio.Event()

    class Billing(Agent):
        async def transcription_node(self, text, model_settings):
            async for words in text:
                if "Goodbye" in words:
                    print(words)
                    ending.set()
                yield words

    session.on("close", lambda: (ending.set(), closed.set()))
    agent = Billing(instructions="Answer about invoices.", tools=[lookup_invoice, refund])
    if variant == "reconnects":
        await session.start(Agent(instructions="Greet the caller."))
        await asyncio.sleep(1)
        session.update_agent(agent)
        await asyncio.sleep(1)
    else:
        await session.start(agent)
    session.generate_reply(user_input=variant)
    await ending.wait()
    if variant == "clipped":
        await session.aclose()  # clipped
    else:
        session.shutdown()
    with suppress(TimeoutError):  # LiveKit waits for a tool that hangs
        await asyncio.wait_for(closed.wait(), 5)


billing.run(call)
