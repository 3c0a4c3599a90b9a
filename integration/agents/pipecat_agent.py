"""A Pipecat agent that knows nothing of tracekit. See billing.py for its arguments."""

import asyncio
import os
import time

import billing
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams
from pipecat.bus import BusBridgeProcessor
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.google.gemini_live.llm import GeminiLiveLLMService
from pipecat.services.llm_service import FunctionCallParams
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import BaseTransport, TransportParams
from pipecat.workers.runner import WorkerRunner


async def lookup_invoice(params: FunctionCallParams, invoice_id: str):  # forgets
    """Look up an invoice."""
    if invoice_id != "INV-forgets":
        await params.result_callback(await billing.look_up(invoice_id))


async def refund(params: FunctionCallParams, invoice_id: str):
    """Refund an invoice."""
    await params.result_callback(await billing.refund(invoice_id))


class Microphone(BaseInputTransport):
    def __init__(self, params, variant):
        super().__init__(params)
        self.variant = variant

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)
        self.listening = self.create_task(self.listen())

    async def listen(self):
        if self.variant == "plain":
            return
        async for audio in billing.microphone(self.variant):
            await self.push_audio_frame(frames.InputAudioRawFrame(audio, billing.RATE, 1))

    async def cleanup(self):
        await self.cancel_task(self.listening)
        await super().cleanup()


class Speaker(BaseOutputTransport):
    """Like a real one, it has a buffer, and a write waits only while that is full."""

    BUFFER_SECONDS, full_until = 0.5, 0.0

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def process_frame(self, frame, direction):
        if isinstance(frame, frames.InterruptionFrame):
            self.full_until = 0.0
        await super().process_frame(frame, direction)

    async def write_audio_frame(self, frame):
        now = time.monotonic()
        self.full_until = max(self.full_until, now) + frame.num_frames / frame.sample_rate
        await asyncio.sleep(self.full_until - now - self.BUFFER_SECONDS)
        return True


class Phone(BaseTransport):
    def __init__(self, variant):
        super().__init__()
        params = TransportParams(
            audio_in_enabled=True,
            audio_out_enabled=True,
            audio_out_end_silence_secs=0,
        )
        self.microphone, self.speaker = Microphone(params, variant), Speaker(params)
        self.room = ["local", "caller", *(["supervisor"] if variant.endswith("room") else [])]
        self._register_event_handler("on_client_disconnected")

    def input(self):
        return self.microphone

    def output(self):
        return self.speaker

    def participants(self):
        return self.room

    async def leaves(self, who):
        self.room.remove(who)
        await self._call_event_handler("on_client_disconnected", {"id": who})


class LoudnessDetector(VADAnalyzer):
    def num_frames_required(self):
        return int(billing.RATE * billing.FRAME_SECONDS)

    def voice_confidence(self, buffer):
        return float(billing.is_voice(buffer))


class Filter(FrameProcessor):
    """The app's own processor, which loses one kind of frame."""

    def __init__(self, loses):
        super().__init__()
        self.loses = loses

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, self.loses):
            await self.push_frame(frame, direction)


def service(tools):
    settings = GeminiLiveLLMService.Settings(model=f"models/{billing.MODEL}")
    if billing.MODEL == "gemini-4-live":
        settings.thinking = {"thinking_level": "LOW"}
    return GeminiLiveLLMService(
        api_key=os.environ["GOOGLE_API_KEY"], settings=settings, tools=tools
    )


async def call(variant):
    tools, runner = [lookup_invoice, refund], WorkerRunner()
    llm = middle = service(tools)
    if variant == "bridged":  # two agents behind one transport, of which the first is active
        middle = BusBridgeProcessor(bus=runner.bus, worker_name=variant)
        await runner.add_workers(
            PipelineWorker(Pipeline([llm]), bridged=()),
            PipelineWorker(Pipeline([service(tools)]), bridged=(), active=False),
        )
    if variant == "async-tool":
        llm.register_direct_function(lookup_invoice, cancel_on_interruption=False)
    context = LLMContext([{"role": "user", "content": variant}])
    if variant == "reconnects":
        context = LLMContext(context.messages, tools)
    detector = LoudnessDetector(params=VADParams(min_volume=0))
    user, assistant = LLMContextAggregatorPair(
        context, user_params=LLMUserAggregatorParams(vad_analyzer=detector)
    )
    phone = Phone(variant)
    before = [Filter(frames.InputAudioRawFrame)] if variant == "dead-mic" else []
    after = [Filter(frames.InterruptionFrame)] if variant == "stale" else []
    pipeline = Pipeline([phone.input(), user, *before, middle, *after, phone.output(), assistant])
    worker = PipelineWorker(pipeline, name=variant, conversation_id=variant)

    @phone.event_handler("on_client_disconnected")
    async def disconnected(_, participant):
        if participant["id"] == "caller":
            await worker.cancel()

    @llm.event_handler("on_after_push_frame")
    async def said(_, frame):
        if isinstance(frame, frames.TTSTextFrame) and "Goodbye" in frame.text:
            print(frame.text)
            if variant == "clipped":
                await worker.cancel()  # clipped
            elif variant.startswith("caller-leaves"):
                await phone.leaves("caller")
            else:
                if variant == "other-leaves-room":
                    await phone.leaves("supervisor")
                await worker.stop_when_done()

    @worker.event_handler("on_pipeline_started")
    async def started(*_):
        await asyncio.sleep(1 if variant == "bridged" else 0)
        await worker.queue_frame(frames.LLMRunFrame())

    @worker.event_handler("on_pipeline_finished")
    async def finished(*_):
        if variant == "bridged":
            await runner.end()

    await runner.add_workers(worker)
    await runner.run()


billing.run(call)
