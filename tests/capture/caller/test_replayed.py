"""A replay calls the app as the recorded caller did."""

import base64
import json

import pytest

from tests.capture.caller.rig import dial, live, recorded_traces, serving, twilio_start
from tests.legs import Bridge
from tests.live import traces
from tracekit.capture.recorder import writer
from tracekit.errors import TracekitError
from tracekit.protocol.caller.coding import Coding
from tracekit.replay.harness.app import calling
from tracekit.replay.script.from_trace import read_recording
from tracekit.replay.script.steps import HangUp
from tracekit.trace.source import open_source


def start(**fields):
    return json.dumps({"event": "start", "start": fields})


async def recorded_dialect(frame):
    async def handler(caller, client):
        async with live(client):
            writer.flush()  # the trace begins before the app has read anything
            await anext(caller.frames)

    async with serving("websockets", handler, lambda peer: peer.accept()) as url, dial(url) as ws:
        await ws.send(frame)
        await ws.wait_closed()
    recorded_traces()
    return read_recording(open_source(*traces())).script.dialect


@pytest.mark.parametrize(
    ("frame", "name", "coding"),
    [
        (bytes(640), "pcm", ("pcm16", 16000)),
        (twilio_start(), "twilio", ("mulaw", 8000)),
        (start(stream_sid="s", media_format={"sample_rate": "16000"}), "exotel", ("pcm16", 16000)),
        (start(call_control_id="c", media_format={"encoding": "PCMA"}), "telnyx", ("alaw", 8000)),
    ],
    ids=["pcm", "twilio", "exotel", "telnyx"],
)
async def test_it_has_the_calls_own_coding(frame, name, coding):
    recorded = await recorded_dialect(frame)
    for given in None, name:
        dialect = calling(None, given, recorded=recorded).caller
        assert (dialect.name, dialect.mic) == (name, Coding(*coding))
    assert calling(None, "vonage", recorded=recorded).caller.name == "vonage"


async def test_an_apps_own_json_is_not_guessed_at():
    audio = base64.b64encode(bytes(640)).decode()
    recorded = await recorded_dialect(json.dumps({"type": "audio", "data": audio}))
    with pytest.raises(TracekitError, match="give that as --caller"):
        calling(None, None, recorded=recorded)


def test_the_caller_waits_as_long_for_a_lost_model_however_fast_the_attempts_fail():
    call = Bridge(simulated=False).speaks(600).drops()
    for conn in 2, 3:
        call.waits(2000).on(conn).line("client", event="open").drops()
    steps = read_recording(open_source(call.waits(3000).line_closes().write())).script.steps
    [hang_up] = (step for step in steps if isinstance(step, HangUp))
    assert hang_up.gap == pytest.approx(7, abs=0.1)
