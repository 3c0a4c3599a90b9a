"""The client of the `pipecat` benchmark, in Pipecat's environment. It is driven as `live_calls`."""

import asyncio
import json
import os
import sys
from functools import partial

from loguru import logger
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators import llm_response_universal as aggregators
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.services.google.gemini_live.llm import GeminiLiveLLMService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
from pipecat.workers.runner import WorkerRunner

import tracekit
from benchmarks import calls
from benchmarks.live_calls import Round, paced, play_rounds, timeline
from tracekit.replay.model.live_server import DUMMY_KEY
from tracekit.replay.model.messages import STANDARD

_AUDIO = TransportParams(audio_in_enabled=True, audio_out_enabled=True)


class _Ready:
    async def start(self, frame: frames.StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)


class _Microphone(_Ready, BaseInputTransport):
    pass


class _Speaker(_Ready, BaseOutputTransport):
    async def write_audio_frame(self, frame: frames.OutputAudioRawFrame) -> bool:
        await asyncio.sleep(frame.num_frames / frame.sample_rate)
        return True


async def _tool(params) -> None:
    await params.result_callback({"output": "paid"})


async def _call(url: str, number: int, round_: Round, connected, start: asyncio.Event) -> None:
    llm = GeminiLiveLLMService(
        api_key=DUMMY_KEY,
        http_options={"base_url": url},
        settings=GeminiLiveLLMService.Settings(model=STANDARD),
        tools=[{"function_declarations": [dict(calls.TOOL)]}],
        inference_on_context_initialization=False,
    )
    llm.register_function(calls.TOOL["name"], _tool)
    turns = aggregators.LLMUserAggregatorParams(user_turn_strategies=ExternalUserTurnStrategies())
    user, assistant = aggregators.LLMContextAggregatorPair(LLMContext(), user_params=turns)
    microphone, heard = _Microphone(_AUDIO), timeline(number, round_.seconds)[1]
    worker = PipelineWorker(Pipeline([microphone, user, llm, _Speaker(_AUDIO), assistant]))
    await worker.queue_frame(frames.LLMRunFrame())
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    async with asyncio.timeout(30):
        while not llm._ready_for_realtime_input:  # which no event tells of
            await asyncio.sleep(0.005)
    connected.set_result(None)
    await start.wait()
    await asyncio.sleep(number * 0.0137 % 0.2)  # calls are not in step
    await worker.queue_frame(frames.InputTextRawFrame(json.dumps([number, round_.seconds, 1])))
    async for chunk in paced(heard, 1):
        await microphone.push_audio_frame(frames.InputAudioRawFrame(chunk, 16_000, 1))
    await worker.cancel()
    await running


if __name__ == "__main__":
    _, url, arguments = sys.argv[1:]
    if not url.startswith("https://127.0.0.1:"):  # with no URL, the SDK would dial Google
        sys.exit("the server did not start")
    logger.remove()
    logger.add(os.devnull, level="WARNING")
    if recording := json.loads(arguments):
        tracekit.instrument(**recording)
    asyncio.run(play_rounds(partial(_call, url)))
