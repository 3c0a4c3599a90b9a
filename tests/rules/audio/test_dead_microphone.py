import pytest

import tracekit
from tests.logs import STANDARD, Log, imported


def call(framework="pipecat", mic=True):
    log = Log().line("client", event="open", framework=framework)
    return log.setup(STANDARD).app("state", mic=mic).user().reply()


def speaks(log):
    return log.app("user_speech_end").wait(3000).close()


def severities(log):
    """The same frame by frame, and from a trace that holds runs."""
    logged = log.write()
    found = [
        [one.severity for one in tracekit.check(path).findings if one.rule == "dead-microphone"]
        for path in (logged, imported(logged))
    ]
    assert found[0] == found[1]
    return found[0]


@pytest.mark.parametrize("before", [0, 1000], ids=["never", "stops"])
def test_speech_that_is_not_sent_is_one_warning(before):
    log = call().voice(before).wait(3000).app("user_speech_end").wait(9000)
    assert severities(speaks(log)) == ["warning"]
    assert "audio_in_enabled" in next(one.help for one in log.findings() if "spoke" in one.message)


@pytest.mark.parametrize(
    "log",
    [
        speaks(call().wait(3000).voice(1000)),
        speaks(call(mic=False).wait(3000)),
        speaks(call(framework=None).wait(3000)),
        speaks(call()),
        call().wait(3000).app("user_speech_end").wait(500).user().wait(3000).close(),
        call().wait(3000).app("user_speech_end").close("server", 1011).wait(3000).app("note"),
        call().voice(6000, peak=0).voice(500).voice(6000, peak=0).close(),
        call().voice(5000, peak=0).close(),
    ],
    ids=["sent", "off", "no framework", "starting", "as text", "dropped", "one word", "short"],
)
def test_healthy(log):
    assert severities(log) == []


@pytest.mark.parametrize("log", [call().voice(11_000, peak=0), call().wait(11_000)])
def test_a_whole_call_with_no_sound_is_info(log):
    assert severities(log.close()) == ["info"]
