"""A test's trace is copied from a recording, and keeps what that kept and no more."""

from pathlib import Path

import pytest

import tracekit
from tests.logs import STANDARD
from tests.replay import clients
from tests.replay.running import played
from tracekit.protocol.audio import decode
from tracekit.protocol.shape import fields
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.trace.format.sealing import public_seal_key
from tracekit.trace.keys import ensure_key, key_text


async def trace_of_a_test(settings="", **arguments):
    async def client(sdk_client):
        speaks = clients.plain(STANDARD, opening=clients.microphone(5))
        await speaks(tracekit.wrap(sdk_client, **arguments))

    Path("pyproject.toml").write_text(f"[tool.tracekit]\n{settings}")
    [path] = (await played(*find_scenarios("delayed-success"), client)).traces
    return path


def held(trace):
    """Whether it has the argument, the result, and every chunk of audio on each side."""
    sizes = {"mic_audio": [], "model_audio": []}
    for event in (one for one in trace.events if one.kind in sizes):
        message = fields(event.body.get("realtimeInput") or event.body["serverContent"])
        blob = message.get("audio") or message["modelTurn"]["parts"][0]["inlineData"]
        [part] = (one for one in event.parts if hasattr(one, "audio"))
        sizes[event.kind].append(len(decode(blob["data"])) == part.audio.size > 0)
    assert all(sizes.values()) and any(event.dir == "player" for event in trace.events)
    text = str([event.body for event in trace.events])
    return "INV-2041" in text, "'done'" in text, *map(all, sizes.values())


@pytest.mark.parametrize(
    ("settings", "arguments", "content", "kept"),
    [
        ("", {}, "hashed", (False, False, False, False)),
        ("keep = ['refund.args']", {}, "hashed", (True, False, False, False)),
        ("", {"keep": ["refund.response"]}, "hashed", (False, True, False, False)),
        ("content = 'full'", {}, "full", (True, True, True, True)),
        ("", {"content": "full"}, "full", (True, True, True, True)),
        ("content = 'full'", {"content": "hashed"}, "hashed", (False, False, False, False)),
    ],
)
async def test_it_holds_what_its_header_says(settings, arguments, content, kept):
    trace = tracekit.load(await trace_of_a_test(settings, **arguments))
    assert (trace.header.content, held(trace)) == (content, kept)


@pytest.mark.parametrize("app_seals_too", [False, True])
async def test_its_originals_are_sealed_to_the_users_key(app_seals_too, cli):
    public = key_text("seal-public", public_seal_key(ensure_key("seal")))
    path = await trace_of_a_test(f"seal_to = '{public}'", seal_to=public if app_seals_too else None)
    assert not any(held(tracekit.load(path)))
    assert all(held(tracekit.load(path, key="home/seal.key")))
    assert cli("verify", path).exit_code == 0
