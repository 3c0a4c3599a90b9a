"""Private words in every kind of place in a faulty call, and every command that reads it.

A `hashed` trace gives them to no command. Other files do only to those that show content.
"""

import base64
import gzip
import json
import random
import re
import shlex
import string
import sys
from pathlib import Path

import duckdb
import pytest
from websockets.asyncio.client import connect

from tests.bisect.refusing import Refusing, has, run_bisect
from tests.capture.launch.apps import RECORD, python, run
from tests.capture.proxy.rig import trusting
from tests.leaks import leaks
from tests.live import until
from tests.logs import STANDARD, Log, imported
from tests.tui.screen import LARGE, opened
from tracekit.cli import main
from tracekit.replay.model import messages
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.model.live_server import DUMMY_KEY, LiveServer
from tracekit.replay.player.observed import Directions
from tracekit.replay.serve import Exchange

PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
FORMATS = {"check": ("json", "junit", "github")}
PROMISE_NO_CONTENT = [
    *(
        "check traces",
        "check logs",
        "ls",
        "index",
        "triage",
        "verify",
    ),
    *(
        "diff {trace} {other}",
        "why",
        "why {trace} --against {other}",
        "why logs/one.jsonl",
        "compare --by model",
    ),
    "sql 'FROM events'",
    *("prune --dry-run --older-than 0s", "export html --out out/page.html"),
    *("export parquet --out out/tables", "export html {trace} --out out/call.html"),
]
SHOW_CONTENT = [
    *("show {trace}", "show {trace} --at 9", "export perfetto --out out/perfetto.json"),
    *("export html {trace} --with-content --out out/content.html", "ship out/shipped"),
    "export wav {trace} --out out/call.wav",
]
TESTED_BELOW = {"test", "explore", "replay", "view", "serve", "bisect", "record"}
# These read no call, or have tests of their own.
OTHERS = {"demo", "proxy", "import", "rules", "explain", "keygen", "skill"}


def faulty_call(seed):
    """The log, and the words in it. Each looks like a name in code, as `john_smith` does."""
    chance, planted = random.Random(seed), []

    def word():
        planted.append("".join(chance.choices(string.ascii_lowercase, k=14)))
        return planted[-1]

    def data():
        return {word(): {f"{word()}_{word()}": [word(), {f"{word()}Id": 1}]}}

    schema = {"properties": {"id": {"enum": [word()], "default": data()}}, "required": ["id"]}
    tools = [
        {"functionDeclarations": [{"name": "lookup", "description": word(), "parameters": schema}]}
    ]
    instruction = {"parts": [{"text": word()}]}
    log = Log(STANDARD, tools=tools, systemInstruction=instruction, labels=data())
    log.user(word()).heard(word()).say(transcript=word()).call(args=data())
    log.server(messages.content(interimInputTranscription={"text": word()}, **data()))
    log.result(response=data()).result(response={"error": data()}).call("c2", args=data())
    log.client(data()).client({"toolResponse": {"functionResponses": [{"id": "c9", **data()}]}})
    log.app("note", about=data()).app("side_effect", call_id="c1", key=word(), status="committed")
    log.app("app_log", level="error", logger_name="app", text=word())
    log.app("task_failed", call_id="c2", exception_type="KeyError", text=word())
    log.server({"error": {"code": 400, "message": f"Bad value {word()}", "details": [data()]}})
    reasons = [
        'Invalid value "{} {}"',
        "No field 'args.{}[{}]'",
        "{}: blocked, {}",
        "Quota: '{} {}",
    ]
    for conn, reason in enumerate(reasons, 1):
        log.close("client" if conn == 3 else "server", 1007, reason.format(word(), word()))
        log.on(conn + 1).setup(STANDARD)
    return log.line("server", event="close", reason=word(), handshake_failed=True), planted


def printed(cli, commands, **paths):
    for command in commands:
        words = shlex.split(command.format(**paths))
        formats = FORMATS.get(words[0], () if words[0] in ("export", "ship") else ("json",))
        for more in (), *(("--format", one) for one in formats):
            result = cli(*words, *more)
            assert result.exit_code < 2 or words[1] == "wav", (command, result.stderr)
            yield result.output


def unpacked(folder):
    """What the compressed files under it hold."""
    for page in folder.rglob("*.html"):
        for blob in re.findall(r'application/gzip"[^>]*>([^<]+)', page.read_text()):
            yield gzip.decompress(base64.b64decode(blob)).decode(errors="replace")
    for table in folder.rglob("*.parquet"):
        yield str(duckdb.read_parquet(str(table)).fetchall())


def sent_as_spans(cli, monkeypatch):
    exporting = pytest.importorskip("opentelemetry.exporter.otlp.proto.http.trace_exporter")
    sent = []

    def export(_, spans):
        sent.extend(span.to_json() for span in spans)
        return exporting.SpanExportResult.SUCCESS

    monkeypatch.setattr(exporting.OTLPSpanExporter, "export", export)
    assert cli("export", "otlp", "--endpoint", "http://127.0.0.1:9").exit_code == 0 and sent
    return sent


@pytest.mark.parametrize("content", ["hashed", "full"])
def test_no_word_is_printed_or_exported(content, cli, monkeypatch):
    (log, planted), (twin, more) = faulty_call(content), faulty_call(content * 2)
    logs = log.write("logs/one.jsonl"), twin.write("logs/two.jsonl")
    paths = cli("import", *logs, "--content", content).stdout.split()
    Path("out").mkdir()
    commands = PROMISE_NO_CONTENT + SHOW_CONTENT * (content == "hashed")
    said = [*printed(cli, commands, trace=paths[0], other=paths[1])]
    assert "Invalid value" in said[0]
    files = [Path("out"), *Path("traces").glob("*" if content == "hashed" else ".*")]
    inside = [text for folder in files for text in unpacked(folder)]
    assert leaks(planted + more, *said, *files, *inside) == []
    assert leaks(planted + more, *sent_as_spans(cli, monkeypatch)) == []


# It answers twice, with words of its own, and then closes with more.
CLIENT = """
import asyncio
from google import genai

async def main(words=open("words").read()):
    tools = [{"function_declarations": [{"name": "lookup", "description": words}]}]
    config = {"response_modalities": ["AUDIO"], "system_instruction": words, "tools": tools}
    async with genai.Client().aio.live.connect(model="gemini-3.8-live", config=config) as session:
        await session.send_realtime_input(text=words)
        while True:
            async for message in session.receive():
                for call in message.tool_call.function_calls if message.tool_call else ():
                    answer = {"id": call.id, "name": call.name, "response": {words: [words]}}
                    await session.send_tool_response(function_responses=[answer, answer])
                    return await session._ws.close(4000, f"Leaving {words}")

asyncio.run(main())
"""


@pytest.mark.waits
@pytest.mark.parametrize(
    "command",
    [
        "test --scenario delayed-success --tool lookup --html out/report.html",
        "explore --runs 1 --tool lookup --format junit --out out/found",
        "replay {trace} --yes --format json",
    ],
)
def test_no_word_comes_out_of_playing_to_a_client(command, cli):
    log, planted = faulty_call(command)
    del log.lines[9:]
    trace = imported(
        log.close("server", 1007, f'Bad "{planted[-1]}"').write(), "old", content="full"
    )
    Path("words").write_text(planted[-2])
    Path("client.py").write_text(CLIENT)
    Path("out").mkdir()
    result = cli(*command.format(trace=trace).split(), "--", sys.executable, "client.py")
    assert "duplicate-response" in result.output
    assert leaks(planted, result.output, Path("out"), Path("traces"), *unpacked(Path("out"))) == []


async def test_no_word_of_a_hashed_trace_is_on_any_screen_of_the_debugger():
    log, planted = faulty_call("view")
    trace, screens = imported(log.write()), []
    async with opened(trace, LARGE, why=True) as terminal:
        for key in "w", "1", *"ee", "3", "2", "home", *["right"] * 20:
            screens.append(terminal.text)
            await terminal.press(key)
    assert "<key:" in "".join(screens)
    assert leaks(planted, *screens) == []


async def test_no_word_is_printed_written_or_sent_by_bisect(cli, monkeypatch):
    log, planted = faulty_call("bisect")
    del log.lines[4:]
    log.on(1).close("server", 1007, f'Invalid value "{planted[-1]}"')
    trace, refusal = imported(log.write(), content="full"), (1007, 'Invalid value "x"')
    async with Refusing(lambda sent: has(sent, "enum") and refusal, monkeypatch) as service:
        result = await run_bisect(cli, trace, "--yes", "--out", "report.py")
    assert "enum" in result.stdout
    assert leaks(planted, result.output, Path("report.py"), str(service.connections)) == []


async def test_serve_prints_no_word_but_the_name_of_a_field_that_the_protocol_lacks():
    log, planted = faulty_call("serve")
    setup, *frames = (
        line["message"] for line in log.lines if line["dir"] == "client" and "message" in line
    )
    del setup["setup"]["labels"]
    told = []
    async with Exchange(lambda: Conversation(20), None, Directions(), told.append) as exchange:
        url, trust = exchange.server.url.replace("http", "ws"), exchange.server.certificate
        for frame in frames:
            async with connect(f"{url}{PATH}?key={DUMMY_KEY}", ssl=trust.client_context()) as ws:
                await ws.send(json.dumps(setup))
                await ws.recv()
                await ws.send(json.dumps(frame))
        await until(lambda: len(told) == 2 * len(frames))
    assert any("The server said" in line for line in told)
    assert leaks(planted, *(re.sub(r'Unknown name "\w+"', "", line) for line in told)) == []


@pytest.mark.waits
async def test_record_prints_no_word_of_a_full_trace():
    async def script(peer):
        await peer.accept()
        await peer.send(messages.tool_call("c1", "lookup", {planted[0]: planted[1]}))

    _, planted = faulty_call("record")
    Path("words").write_text(planted[2])
    async with LiveServer(script) as server:
        variables = trusting(server) | {"GOOGLE_GEMINI_BASE_URL": server.url}
        variables["GEMINI_API_KEY"] = DUMMY_KEY
        result = await run(*RECORD, "--content", "full", *python(CLIENT), environment=variables)
    assert "duplicate-response" in result.stderr
    assert leaks(planted, result.stdout, result.stderr) == []


def test_every_command_is_in_one_of_the_lists():
    listed = {command.split()[0] for command in PROMISE_NO_CONTENT + SHOW_CONTENT}
    assert set(main.list_commands(None)) <= listed | TESTED_BELOW | OTHERS
