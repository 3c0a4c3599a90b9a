"""Setups to bisect, and local servers that refuse them for reasons that no rule knows."""

import asyncio
from pathlib import Path

import orjson

from tests.logs import Log
from tracekit.replay.model.live_server import DUMMY_KEY, LiveServer

MODEL = "gemini-9-live"
INVALID = "Request contains an invalid argument."
PRIVATE = ("Marguerite", "sertraline", "overdue")


def declaration(number, **day):
    properties = {
        "invoice": {"type": "STRING", "description": "As Marguerite says it"},
        "drug": {"type": "STRING", "enum": ["sertraline", "aspirin"]},
        "days": {"type": "ARRAY", "items": {"type": "INTEGER", "minimum": 1, **day}},
    }
    parameters = {"type": "OBJECT", "properties": properties, "required": ["invoice", "days"]}
    return {"name": f"tool{number}", "description": "For overdue bills", "parameters": parameters}


def setup(odd_tools=(), **odd):
    return {
        "generationConfig": {
            "responseModalities": ["AUDIO"],
            "temperature": 0.4,
            "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": "Puck"}}},
        },
        "systemInstruction": {"parts": [{"text": "The caller is Marguerite."}]},
        "tools": [
            {
                "functionDeclarations": [
                    declaration(number, **odd if number in odd_tools else {}) for number in range(8)
                ]
            }
        ],
        "contextWindowCompression": {"triggerTokens": 900, "slidingWindow": {"targetTokens": 400}},
        "realtimeInputConfig": {"automaticActivityDetection": {"silenceDurationMs": 300}},
        "proactivity": {"proactiveAudio": True},
        "inputAudioTranscription": {},
        "sessionResumption": {},
    }


def refused_log(setup, reason=INVALID, code=1007):
    log = Log().client({"setup": {"model": f"models/{MODEL}", **setup}})
    return log.close("server", code, reason)


def objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from objects(child)


def has(messages, key):
    return any(key in one for one in objects(messages))


def is_malformed(messages):
    """What a careless removal would cause, and the service would refuse in the same words."""
    setup = messages[0]["setup"]
    tools = [one for tool in setup.get("tools", ()) for one in tool.get("functionDeclarations", ())]
    return not has(setup, "responseModalities") or any(
        "name" not in tool or ("parameters" in tool and _is_broken(tool["parameters"]))
        for tool in tools
    )


def _is_broken(schema):
    properties = schema.get("properties", {})
    inner = [*properties.values(), *([schema["items"]] if "items" in schema else [])]
    return (
        "type" not in schema
        or (schema["type"] in ("OBJECT", "ARRAY") and not inner)
        or not {*schema.get("required", ())} <= {*properties}
        or any(map(_is_broken, inner))
    )


class Refusing(LiveServer):
    """`judge` takes a connection's messages so far, and gives a close, a frame, True or None."""

    def __init__(self, judge, monkeypatch):
        super().__init__(self._answer)
        self.connections, self._judge, self._monkeypatch = [], judge, monkeypatch

    async def __aenter__(self):
        await super().__aenter__()
        Path("root.pem").write_text(self.certificate.authority_pem)
        self._monkeypatch.setenv("SSL_CERT_FILE", str(Path("root.pem").resolve()))
        self._monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", self.url)
        self._monkeypatch.setenv("GEMINI_API_KEY", DUMMY_KEY)
        return self

    async def _answer(self, peer):
        self.connections.append(messages := [])
        self.path = peer.socket.request.path
        async for frame in peer.socket:
            messages.append(orjson.loads(frame))
            answer = self._judge(messages)
            if isinstance(answer, dict):
                await peer.send(answer)
            elif answer:
                await peer.close(*(1007, INVALID) if answer is True else answer)
            elif len(messages) == 1:
                await peer.send({"setupComplete": {}})


async def run_bisect(cli, *arguments, **options):
    return await asyncio.to_thread(cli, "bisect", *arguments, **options)
