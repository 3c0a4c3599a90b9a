"""A marker planted everywhere that user data or a credential can be."""

import base64
import json
import logging
import shutil
from pathlib import Path

import pytest

import tracekit
from tests.leaks import leaks
from tests.live import only_trace, take, traces
from tests.logs import STANDARD
from tracekit.index.connection import connect
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

WORDS = "Zebulon Quackenbush"
NUMBER = "4929173650284417"
KEY, HEADER, HANDLE = "plantedApiKeyValue", "plantedHeaderValue", "plantedHandleValue"
CREDENTIALS = (KEY, HEADER, HANDLE)
SOUND = (WORDS * 20).encode()
DATA = {"note": WORDS, WORDS: 1, f"card_{NUMBER}": [{"deep": [WORDS]}], "amount": int(NUMBER)}


async def script(peer):
    blob = {"mimeType": "audio/pcm;rate=24000", "data": base64.b64encode(SOUND).decode()}
    parts = [{"inlineData": blob}, {"text": WORDS, "thought": True}, {"executableCode": DATA}]
    await peer.accept()
    await peer.send(
        messages.handle(f"{HANDLE}-new"),
        messages.content(inputTranscription={"text": WORDS}, outputTranscription={"text": WORDS}),
        messages.content(modelTurn={"parts": parts[:2]}),
        messages.tool_call("c1", "lookup", DATA),
    )
    await peer.expect(p.ToolResponse)
    await peer.send(
        {"futureField": DATA, WORDS: WORDS},
        messages.content(futureField=DATA, groundingMetadata={"webSearchQueries": [WORDS]}),
        messages.content(
            modelTurn={"parts": parts[2:]}, turnComplete=WORDS, interactionStatus=WORDS
        ),
    )
    await peer.close(1008, f"Key {KEY} may not resume {HANDLE}-new, card {NUMBER}")


async def call_with_markers(**options):
    property_ = {"type": "STRING", "description": WORDS, "enum": [WORDS], "default": WORDS}
    tool = {
        "name": "lookup",
        "description": WORDS,
        "parameters": {"type": "OBJECT", "properties": {"note": property_}},
    }
    config = {
        "response_modalities": ["AUDIO"],
        "system_instruction": WORDS,
        "session_resumption": {"handle": HANDLE},
        "tools": [{"function_declarations": [tool]}],
    }
    async with LiveServer(script) as server:
        client = tracekit.wrap(server.client(api_key=KEY), **options)
        client._api_client._http_options.headers["x-customer"] = HEADER
        async with client.aio.live.connect(model=STANDARD, config=config) as session:
            recording = tracekit.recording(session)
            recording.watch(mic=lambda: WORDS, busy=lambda: DATA[WORDS + "!"])
            recording.mark("side_effect", call_id="c1", key=WORDS, status="committed", more=DATA)
            await session.send_client_content(turns={"parts": [{"text": WORDS}]})
            await session.send_realtime_input(text=WORDS)
            await session.send_realtime_input(audio={"data": SOUND, "mime_type": "audio/pcm"})
            await session.send_realtime_input(video={"data": SOUND, "mime_type": "image/jpeg"})
            await take(session, 4)
            response = {"id": "c1", "name": "lookup", "response": DATA}
            await session.send_tool_response(function_responses=response)
            await session._ws.wait_closed()
        assert HEADER in str(server.peers[0].socket.request.headers)


def everything_said(cli, caplog):
    """What the commands print, after they have written whatever they write."""
    [path] = traces()
    runs = [cli("check"), cli("ls"), cli("show", path), cli("show", path, "--format", "json")]
    with connect("traces") as db:
        tables = [name for (name,) in db.sql("SHOW TABLES").fetchall()]
        rows = [str(db.table(name).fetchall()) for name in tables]
    logged = [record.getMessage() for record in caplog.records if record.name == "tracekit"]
    assert logged
    return [*(run.output for run in runs), *rows, *logged]


async def test_no_marker_reaches_any_file_log_or_output(tmp_path, cli, caplog):
    caplog.set_level(logging.DEBUG, "tracekit")
    await call_with_markers()
    assert len(only_trace().events) == 18
    assert leaks((WORDS, NUMBER, *CREDENTIALS), *everything_said(cli, caplog), tmp_path) == []


async def test_a_sealed_trace_gives_its_originals_only_to_the_key(
    tmp_path, cli, caplog, monkeypatch
):
    public = json.loads(cli("keygen", "--format", "json").stdout)["seal_to"]
    private = Path("home/seal.key").rename("private.key")
    await call_with_markers(seal_to=public)
    only_trace()
    assert leaks((WORDS, NUMBER, *CREDENTIALS), *everything_said(cli, caplog), tmp_path) == []

    shown = cli("show", traces()[0], "--key", private, "--format", "json").stdout
    assert WORDS in shown and NUMBER in shown
    assert leaks(CREDENTIALS, shown) == []
    monkeypatch.setenv("TRACEKIT_SEAL_KEY", private.read_text())
    assert WORDS in cli("show", traces()[0]).stdout
    [index] = Path("traces").glob(".*")
    shutil.rmtree(index)
    assert leaks((WORDS, NUMBER), cli("sql", "FROM events").stdout, tmp_path) == []


@pytest.mark.parametrize(("content", "hidden"), [("masked", (NUMBER,)), ("full", ())])
async def test_other_levels_keep_words_and_never_credentials(content, hidden, tmp_path):
    await call_with_markers(content=content)
    only_trace()
    assert WORDS in traces()[0].read_text()
    assert leaks((*hidden, *CREDENTIALS), tmp_path) == []
    assert (base64.b64encode(SOUND).decode() in traces()[0].read_text()) == (content == "full")


async def test_keep_opts_in_one_field():
    await call_with_markers(keep=["lookup.args.note"])
    [call] = [event for event in only_trace().events if event.kind == "tool_call"]
    assert call.body["toolCall"]["functionCalls"][0]["args"]["note"] == WORDS
    assert traces()[0].read_text().count(WORDS) == 1


def test_the_search_would_find_a_leak():
    for shift in range(3):
        assert leaks([WORDS], base64.urlsafe_b64encode(bytes(shift) + SOUND).decode())
