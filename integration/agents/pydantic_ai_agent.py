"""A pydantic-ai agent, which has no adapter. See billing.py for its arguments."""

import asyncio

import billing
from pydantic_ai import Agent
from pydantic_ai.realtime.google import GoogleRealtimeModel

import tracekit


async def lookup_invoice(invoice_id: str) -> dict:
    """Look up an invoice."""
    return await billing.look_up(invoice_id)


async def call(variant):
    agent = Agent(tools=[lookup_invoice])
    async with agent.realtime(GoogleRealtimeModel(billing.MODEL)).session() as session:

        async def listen():
            async for audio in billing.microphone(variant):
                await session.send_audio(audio)
                if billing.is_voice(audio):
                    tracekit.recording().mark("user_speech_end")

        await session.send(variant)
        listening = asyncio.create_task(listen())
        async for said in session.stream_transcripts():
            if "Goodbye" in said.transcript:
                print(said.transcript)
                break
        listening.cancel()


billing.run(call)
