"""Clients as other people write them: no signals, no reconnecting, no memory of calls."""

import asyncio
from contextlib import suppress

from google.genai import errors, types

from tests.logs import THINKING
from tracekit.replay.model.messages import tone

INVOICE = {"type": "OBJECT", "properties": {"invoice_id": {"type": "STRING"}}}


def config(model, behavior="NON_BLOCKING", parameters=INVOICE, name="refund", **more):
    declaration = {"name": name, "parameters": parameters, "behavior": behavior}
    thinking = {"thinking_config": {"thinking_level": "LOW"}} if model == THINKING else {}
    tools = [{"function_declarations": [declaration]}]
    return {"response_modalities": ["AUDIO"], "tools": tools, **thinking, **more}


async def typed(session):
    await session.send_client_content(turns={"role": "user", "parts": [{"text": "Refund it."}]})


async def silent(session):
    pass


def microphone(loud_chunks):
    """It never says where the speech ends."""

    async def stream(session):
        for chunk in range(10**6):
            pcm = tone(3200, 8000 if chunk < loud_chunks else 0)
            blob = types.Blob(data=pcm, mime_type="audio/pcm;rate=16000")
            await session.send_realtime_input(audio=blob)
            await asyncio.sleep(0.1)

    return stream


async def answer(session, message, seconds=0, **more):
    for call in (message.tool_call and message.tool_call.function_calls) or ():
        await asyncio.sleep(seconds)
        result = {"error": "no"} if "404" in str(call.args) else {"output": "done"}
        response = types.FunctionResponse(id=call.id, name=call.name, response=result, **more)
        await session.send_tool_response(function_responses=response)


def plain(model, opening=typed, rounds=10**6, heard=None, setup=None, respond=answer):
    """`rounds` is how many times it runs `receive()` to its end."""

    async def client(sdk_client):
        chosen = config(model) if setup is None else setup
        async with sdk_client.aio.live.connect(model=model, config=chosen) as session:
            speaking = asyncio.create_task(opening(session))
            try:
                for _ in range(rounds):
                    async for message in session.receive():
                        if heard is not None:
                            heard.append(message)
                        await respond(session, message)
            finally:
                speaking.cancel()
                await asyncio.gather(speaking, return_exceptions=True)

    return client


def connects_twice(model):
    """As frameworks do when they learn their tools."""

    async def client(sdk_client):
        async with sdk_client.aio.live.connect(model=model, config=config(model, name="other")):
            pass
        await plain(model)(sdk_client)

    return client


def comes_back(model):
    """It takes even an orderly close for a drop, and answers a call that was never made."""

    async def client(sdk_client):
        with suppress(errors.APIError):
            await plain(model)(sdk_client)
        async with sdk_client.aio.live.connect(model=model, config=config(model)) as session:
            stale = types.FunctionResponse(id="stale", name="refund", response={})
            await session.send_tool_response(function_responses=stale)

    return client


def quick_tasks(model):
    """Its tools run in tasks and finish at once. It leaves when a turn ends with none running."""

    async def client(sdk_client):
        async with sdk_client.aio.live.connect(model=model, config=config(model)) as session:
            await typed(session)
            tasks = []
            while not tasks or not tasks[-1].done():
                async for message in session.receive():
                    if message.tool_call:
                        tasks.append(asyncio.create_task(answer(session, message)))

    return client


def greeted_first(model):
    async def client(sdk_client):
        async with sdk_client.aio.live.connect(model=model, config=config(model)) as session:
            async for _ in session.receive():
                pass
            await typed(session)
            while True:
                async for message in session.receive():
                    await answer(session, message)

    return client
