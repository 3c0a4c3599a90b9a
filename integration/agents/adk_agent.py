"""An ADK agent that needs nothing of tracekit. See billing.py for its arguments."""

import asyncio
from contextlib import suppress

import billing
from google.adk.agents import Agent, LiveRequestQueue
from google.adk.runners import InMemoryRunner
from google.genai import errors, types
from starlette.websockets import WebSocket, WebSocketDisconnect

import tracekit


async def lookup_invoice(invoice_id: str) -> dict:
    """Look up an invoice."""
    return await billing.look_up(invoice_id)


async def refund(invoice_id: str) -> dict:
    """Refund an invoice."""
    return await billing.refund(invoice_id)


def decline(tool, args, tool_context, error):
    return {"error": "There is no such invoice."}


def agent(name, **options):
    config = types.GenerateContentConfig()
    if "thinking" in billing.MODEL:
        config.thinking_config = types.ThinkingConfig(thinking_level="LOW")
    return Agent(name=name, model=billing.MODEL, generate_content_config=config, **options)


async def serve(variant, events, requests):
    """As in ADK's own server: whichever side ends first, the queue is closed in the same place."""
    from_browser = asyncio.Queue()
    from_browser.put_nowait({"type": "websocket.connect"})

    async def to_browser(message):
        if message["type"] == "websocket.close":
            from_browser.put_nowait({"type": "websocket.disconnect", "code": 1000})

    async def speak():
        async for event in events:
            if event.output_transcription and "Goodbye" in event.output_transcription.text:
                print(event.output_transcription.text)
                break
        if variant == "server-closes":
            await socket.close()
        else:
            from_browser.put_nowait({"type": "websocket.disconnect", "code": 1001})

    socket = WebSocket({"type": "websocket"}, from_browser.get, to_browser)
    await socket.accept()
    speaking = asyncio.create_task(speak())
    with suppress(WebSocketDisconnect):
        await socket.receive_text()
    requests.close()
    await speaking
    await events.aclose()


async def call(variant):
    on_error = decline if variant == "declines" else None
    root = agent("invoices", tools=[lookup_invoice, refund], on_tool_error_callback=on_error)
    if variant == "reconnects":
        root = agent("reception", sub_agents=[root])
    runner = InMemoryRunner(root, app_name="invoices")
    caller = {"user_id": "caller", "session_id": variant}
    await runner.session_service.create_session(app_name="invoices", **caller)
    requests, said = LiveRequestQueue(), ""
    requests.send_content(types.UserContent(variant))

    async def listen():
        async for audio in billing.microphone(variant):
            requests.send_realtime(types.Blob(data=audio, mime_type="audio/pcm;rate=16000"))
            if variant == "marks" and billing.is_voice(audio):
                tracekit.recording().mark("user_speech_end")

    listening = asyncio.create_task(asyncio.sleep(0) if variant == "plain" else listen())
    events = runner.run_live(**caller, live_request_queue=requests)
    if variant in ("caller-leaves", "server-closes"):
        await serve(variant, events, requests)
        listening.cancel()
        return
    async for event in events:
        if event.output_transcription:
            said = event.output_transcription.text
        if event.turn_complete and "Goodbye" in said:
            print(said)
            listening.cancel()
            requests.close()
            if variant == "hangs":  # ADK waits for the tool
                break


async def until_closed(variant):
    try:
        await call(variant)
    except errors.APIError as error:  # older releases raise even for their own close
        if error.code != 1000:
            raise


billing.run(until_closed)
