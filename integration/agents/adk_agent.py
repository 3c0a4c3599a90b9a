"""An ADK agent that knows nothing of tracekit. Arguments: MODEL [plain-tool]."""

import asyncio
import sys

from google.adk.agents import Agent, LiveRequestQueue, RunConfig
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.genai import types


async def lookup_invoice(invoice_id: str) -> dict:
    """Look up an invoice."""
    return {"invoice_id": invoice_id, "days_late": 10}


async def main(model, variant=None):
    tool, config = FunctionTool(lookup_invoice), types.GenerateContentConfig()
    if variant != "plain-tool":
        tool.behavior = types.Behavior.NON_BLOCKING
    if "thinking" in model:
        config.thinking_config = types.ThinkingConfig(thinking_level="LOW")
    agent = Agent(name="invoices", model=model, tools=[tool], generate_content_config=config)
    runner = InMemoryRunner(agent, app_name="invoices")
    session = await runner.session_service.create_session(app_name="invoices", user_id="caller")
    requests = LiveRequestQueue()
    requests.send_content(types.UserContent("Is invoice INV-2041 overdue?"))
    said = ""
    async for event in runner.run_live(
        user_id="caller",
        session_id=session.id,
        live_request_queue=requests,
        run_config=RunConfig(response_modalities=["AUDIO"]),
    ):
        if event.output_transcription:
            said = event.output_transcription.text
        if event.turn_complete and "overdue" in said:
            print(said)
            requests.close()


asyncio.run(main(*sys.argv[1:]))
