"""The local server refuses what the service refuses, and nothing else."""

import json
from contextlib import suppress

import pytest
from google import genai
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.logs import STANDARD, THINKING
from tracekit.protocol import client_fields
from tracekit.replay.model import messages
from tracekit.replay.model.admission import Admission, certificate
from tracekit.replay.model.conversation import Conversation, Stopped

PATH = "/ws/google.ai.generativelanguage.{}.GenerativeService.BidiGenerateContent"
BETA, ALPHA = PATH.format("v1beta"), PATH.format("v1alpha")
WITH_A_TOKEN = f"{ALPHA}Constrained?access_token=auth_tokens/made-elsewhere"
VERTEX = "/ws/google.cloud.aiplatform.v1.LlmBidiService/BidiGenerateContent"
OLDER = "gemini-3.1-flash-live-preview"
TEXT = {"generationConfig": {"responseModalities": ["TEXT"]}}
AUDIO = {"generationConfig": {"responseModalities": ["AUDIO"]}}
STRICT = {"tools": [{"functionDeclarations": [{"parameters": {"additionalProperties": False}}]}]}
THINKS = {"generationConfig": {"thinkingConfig": {"thinkingLevel": "LOW"}}}
PROACTIVE = {"proactivity": {"proactiveAudio": True}}
BLOCKING = {"tools": [{"functionDeclarations": [{"name": "f", "behavior": "BLOCKING"}]}]}
CHUNKS = {"realtimeInput": {"mediaChunks": [{"mimeType": "audio/pcm", "data": "AAAA"}]}}
SCHEDULED = {
    "toolResponse": {
        "functionResponses": [{"id": "1", "name": "f", "response": {}, "scheduling": "SILENT"}]
    }
}


def voice(name):
    chosen = {"voice_config": {"prebuilt_voice_config": {"voice_name": name}}}
    return {"generationConfig": {"speechConfig": chosen}}


async def first_session(conversation):
    sessions = conversation.sessions
    with suppress(Stopped):
        await conversation.until(lambda: any(one.ready or one.close for one in sessions))
    return sessions[0]


@pytest.fixture
async def admission():
    async with Admission(Conversation(20, {"ours": THINKING}), None) as admission:
        yield admission


def dial(admission, path, **options):
    return connect(admission.plain.url.replace("http", "ws") + path, **options)


@pytest.mark.parametrize(
    ("model", "path", "setup", "then", "code"),
    [
        (STANDARD, BETA, {}, None, None),
        (STANDARD, BETA, TEXT, None, 1007),
        ("gemini-2.0-flash-live-001", BETA, TEXT, None, None),
        (STANDARD, BETA, PROACTIVE, None, 1007),
        (STANDARD, ALPHA, PROACTIVE, None, None),
        (STANDARD, VERTEX, PROACTIVE, None, None),
        (STANDARD, BETA, {"tools": [{"codeExecution": {}}]}, None, 1007),
        (STANDARD, BETA, {}, CHUNKS, None),
        (OLDER, BETA, AUDIO, None, None),
        (OLDER, BETA, AUDIO, CHUNKS, 1007),
        (OLDER, BETA, {}, None, 1007),
        (OLDER, WITH_A_TOKEN, {}, None, None),
        (STANDARD, WITH_A_TOKEN.replace("Constrained", ""), {}, None, 1007),
        (STANDARD, f"{BETA}?model=any", {}, None, 1007),
        (STANDARD, BETA, {"responseModalities": ["AUDIO"]}, None, 1007),
        (STANDARD, BETA, {}, {"setup": {"model": STANDARD}}, 1007),
        (STANDARD, BETA, {}, {"realtimeInput": {"audio": {"bytes": "AAAA"}}}, 1007),
        (STANDARD, BETA, STRICT, None, 1007),
        (STANDARD, VERTEX, STRICT, None, None),
        (STANDARD, BETA, voice("alloy"), None, 1007),
        (STANDARD, BETA, voice("Kore"), None, None),
        ("gemini-9-live", BETA, voice("alloy"), None, None),
        (OLDER, ALPHA, {"generationConfig": {"enableAffectiveDialog": True}}, None, 1011),
        (STANDARD, BETA, {}, SCHEDULED, None),
        (STANDARD, VERTEX, {}, SCHEDULED, 1007),
        (THINKING, BETA, THINKS, SCHEDULED, 1007),
        (THINKING, BETA, {}, None, 1007),
        (THINKING, WITH_A_TOKEN, {}, None, None),
        ("gemini-4-live", BETA, BLOCKING, None, None),
        ("gemini-4-live", BETA, BLOCKING | THINKS, None, 1007),
        ("gemini-9-live", BETA, BLOCKING | TEXT, CHUNKS, None),
        ("ours", BETA, BLOCKING | THINKS, None, 1007),
    ],
)
async def test_what_is_refused(admission, model, path, setup, then, code):
    conversation = admission.conversation
    async with dial(admission, path) as socket:
        await socket.send(json.dumps({"setup": {"model": f"models/{model}", **setup}}))
        session = await first_session(conversation)
        if then:
            await conversation.send(session, messages.tool_call("1", "f"))
            await socket.send(json.dumps(then))
        with suppress(ConnectionClosed):
            await socket.send(json.dumps({"realtimeInput": {"text": "Hello"}}))
        with suppress(Stopped):
            await conversation.until(lambda: session.close or conversation.turns.has_turn())
        assert conversation.stopped == bool(code)
        assert (session.close and session.close.code) == code


@pytest.mark.filterwarnings("ignore:.*experimental")
async def test_the_sdk_makes_a_token_here_and_its_settings_count(admission):
    def client(key):
        context = certificate().client_context()
        both = {"ssl": context, "verify": context}
        http = {
            "base_url": admission.server.url,
            "api_version": "v1alpha",
            "async_client_args": both,
        }
        return genai.Client(
            api_key=key, http_options=http | {"client_args": {"verify": context}}
        ).aio

    async def session_with(config):
        constraints = {"live_connect_constraints": {"model": THINKING, "config": config}}
        token = await backend.auth_tokens.create(config=constraints)
        async with client(token.name).live.connect(model=THINKING):
            return admission.conversation.sessions[-1]

    backend, thinks = client("a-key"), {"thinking_config": {"thinking_level": "LOW"}}
    declared = {"tools": [{"function_declarations": [{"name": "f", "behavior": "NON_BLOCKING"}]}]}
    session = await session_with(thinks | declared)
    assert (session.setup.thinking_level, list(session.schemas)) == ("LOW", ["f"])
    with pytest.raises(genai.errors.APIError, match="1007"):
        await session_with(thinks | BLOCKING)
    with pytest.raises(genai.errors.APIError, match="serves the Live API"):
        await backend.models.generate_content(model="any", contents="Hello")


async def test_a_field_that_only_the_installed_sdk_knows_is_accepted(admission, monkeypatch):
    monkeypatch.delitem(client_fields._FIELDS["GenerationConfig"], "seed")
    async with dial(admission, BETA) as socket:
        await socket.send(json.dumps({"setup": {"generationConfig": {"seed": 1}}}))
        assert json.loads(await socket.recv()) == {"setupComplete": {}}


async def test_a_token_starts_one_session_and_resumes_it_any_number_of_times(admission):
    async def answer(**setup):
        async with dial(admission, f"{BETA}Constrained?access_token={token}") as socket:
            await socket.send(json.dumps({"setup": {"model": STANDARD, **setup}}))
            return json.loads(await socket.recv())

    token = admission.tokens.create({})["name"]
    for handle in (None, "a", "b"):
        assert await answer(sessionResumption={"handle": handle}) == {"setupComplete": {}}
    with pytest.raises(ConnectionClosed, match=r"1011.*too many times"):
        await answer()


async def test_only_a_page_on_this_machine_may_use_the_plain_port(admission):
    async with dial(admission, BETA, origin="http://localhost:5173"):
        pass
    for origin in ("https://example.com", "http://localhost.example.com", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            await dial(admission, BETA, origin=origin)
    assert len(admission.conversation.sessions) == 1


async def test_it_remembers_every_handle_that_it_sent(admission):
    conversation = admission.conversation
    async with dial(admission, BETA) as socket:
        await socket.send(json.dumps({"setup": {"model": STANDARD}}))
        session = await first_session(conversation)
        unresumable = {"sessionResumptionUpdate": {"resumable": False}}
        for message in (messages.handle("a"), unresumable, messages.handle("b")):
            await conversation.send(session, message)
    assert conversation.handles == ["a", "b"]
