"""A LiveKit agent, with no room, that knows nothing of tracekit. Arguments: MODEL [no-level]."""

import asyncio
import sys

from google.genai import types
from livekit.agents import Agent, AgentSession, function_tool
from livekit.plugins import google


@function_tool
async def lookup_invoice(invoice_id: str) -> dict:
    """Look up an invoice."""
    return {"invoice_id": invoice_id, "days_late": 10}


async def main(model, variant=None):
    options = {}
    if "thinking" in model and variant != "no-level":
        options["thinking_config"] = types.ThinkingConfig(thinking_level="LOW")
    llm = google.realtime.RealtimeModel(model=model, **options)
    session = AgentSession(llm=llm, vad=None, turn_handling={"turn_detection": "realtime_llm"})
    done = asyncio.Event()

    @session.on("conversation_item_added")
    def answered(event):
        if event.item.role == "assistant" and "overdue" in (event.item.text_content or ""):
            print(event.item.text_content)
            done.set()

    await session.start(Agent(instructions="Answer about invoices.", tools=[lookup_invoice]))
    session.generate_reply(user_input="Is invoice INV-2041 overdue?")
    await done.wait()
    await session.aclose()


asyncio.run(main(*sys.argv[1:]))
