"""A Pipecat agent that knows nothing of tracekit. Arguments: MODEL [async-tool]."""

import asyncio
import os
import sys

from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.adapters.llm.schemas.tools_schema import ToolsSchema
from pipecat.frames.frames import EndFrame, LLMRunFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.google.gemini_live.llm import GeminiLiveLLMService
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
from pipecat.workers.runner import WorkerRunner

LOOKUP = FunctionSchema(
    name="lookup_invoice",
    description="Look up an invoice.",
    properties={"invoice_id": {"type": "string"}},
    required=["invoice_id"],
)


async def lookup_invoice(params):
    await params.result_callback({"invoice_id": params.arguments["invoice_id"], "days_late": 10})


async def main(model, variant=None):
    tools = ToolsSchema(standard_tools=[LOOKUP])
    llm = GeminiLiveLLMService(
        api_key=os.environ["GOOGLE_API_KEY"],
        settings=GeminiLiveLLMService.Settings(model=f"models/{model}"),
        tools=tools,
    )
    llm.register_function(
        LOOKUP.name, lookup_invoice, cancel_on_interruption=variant != "async-tool"
    )
    context = LLMContext([{"role": "user", "content": "Is invoice INV-2041 overdue?"}])
    turns = LLMUserAggregatorParams(user_turn_strategies=ExternalUserTurnStrategies())
    user, assistant = LLMContextAggregatorPair(context, user_params=turns)
    worker = PipelineWorker(Pipeline([user, llm, assistant]))

    @assistant.event_handler("on_assistant_turn_stopped")
    async def answered(_, message):
        if "overdue" in message.content:
            print(message.content)
            await worker.queue_frame(EndFrame())

    await worker.queue_frame(LLMRunFrame())
    runner = WorkerRunner()
    await runner.add_workers(worker)
    await runner.run()


asyncio.run(main(*sys.argv[1:]))
