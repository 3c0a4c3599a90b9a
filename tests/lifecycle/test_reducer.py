import pytest

import tracekit
from tests.logs import STANDARD, THINKING, Log
from tracekit.replay.model import messages


def servers(log):
    """The server axis after each step past the setup."""
    return [step.state.server for step in tracekit.load(log.write()).steps[2:]]


def test_under_extended_thinking_only_idle_ends_the_work():
    log = Log(THINKING).user().say().turn("IN_PROGRESS").call().result().say().turn().turn("IDLE")
    assert servers(log) == [
        *("AWAITING_SERVER", "IN_PROGRESS", "IN_PROGRESS", "TOOL_RUNNING"),
        *("IN_PROGRESS", "IN_PROGRESS", "IN_PROGRESS", "IDLE"),
    ]


def test_under_the_standard_profile_an_open_call_outlives_the_turn():
    log = Log(STANDARD).user().call().turn()
    assert (log.state().server, [call.id for call in log.state().open_calls]) == ("IDLE", ["c1"])
    state = log.result().say().turn().state()
    assert (state.server, state.open_calls, state.connection.turn.interaction) == ("IDLE", [], 1)


@pytest.mark.parametrize(
    "ending",
    [
        messages.turn_complete("REQUIRES_ACTION"),
        messages.content(interactionStatus="IDLE"),
        {"interaction_status": "IDLE"},
    ],
)
def test_idle_is_understood_in_each_of_its_forms(ending):
    assert Log(THINKING).user().turn("IN_PROGRESS").server(ending).state().server == "IDLE"


@pytest.mark.parametrize(
    "frame", [{}, messages.content(), messages.content(interactionStatus="NEW")]
)
def test_an_empty_frame_or_an_unknown_status_changes_nothing(frame):
    steps = tracekit.load(Log(THINKING).user().turn("IN_PROGRESS").server(frame).write()).steps
    assert steps[-1].state is steps[-2].state


def test_every_part_of_a_message_is_applied_before_its_status():
    frame = messages.turn_complete("IDLE") | {"toolCallCancellation": {"ids": ["c1"]}}
    log = Log(THINKING).user().call().server(frame)
    assert (log.state().calls[1].stage, log.rules()) == ("CANCELLED", [])


def test_playback_is_estimated_until_the_app_reports_it_and_a_barge_in_raises_the_epoch():
    log = Log(STANDARD).user().say(1000).wait(100).say(500)
    playback = log.state().connection.playback
    assert (playback.estimated, playback.queued_ms(log.t_ms), playback.epoch) == (True, 1400, 0)
    playback = log.interrupted().state().connection.playback
    assert (playback.queued_ms(log.t_ms), playback.epoch) == (0, 1)
    playback = log.app("state", playback_ms=900).state().connection.playback
    assert (playback.estimated, playback.queued_ms(log.t_ms)) == (False, 900)


def test_the_microphone_streams_pauses_and_marks_activity():
    log = Log(STANDARD).client({"realtimeInput": {"activityStart": {}}}).mic()
    assert log.state().connection.mic[:2] == (True, True)
    log.client({"realtimeInput": {"activityEnd": {}, "audioStreamEnd": True}})
    assert (log.state().connection.mic[:2], log.state().server) == (
        (False, False),
        "AWAITING_SERVER",
    )


def test_the_connection_axis():
    log = Log(STANDARD).server(messages.handle("h1")).server({"goAway": {"timeLeft": "50s"}})
    now = log.close("server", 1008, "expired").state().connection
    assert (now.has_handle, now.deadline_ms) == (True, 50_040)
    assert (now.close.by, now.close.code, now.close.reason) == ("server", 1008, "expired")
    now = log.on(2).setup(STANDARD).state().connection
    assert (now.generation, now.has_handle, now.close) == (2, False, None)


@pytest.mark.parametrize("closed", [True, False])
def test_a_server_only_log_shows_a_reconnect_by_a_second_setup_complete(closed):
    log = Log().server({"setupComplete": {}}).say().turn()
    if closed:
        log.close("server")
    now = log.server({"setupComplete": {}}).state().connection
    assert (now.generation, now.ready, now.close) == (2, True, None)


def test_one_call_that_arrives_both_ways_is_one_call():
    for call_id in "c1", None:
        call = messages.tool_call(call_id, "lookup")
        part = {"functionCall": call["toolCall"]["functionCalls"][0]}
        log = Log(STANDARD).server(call).server(messages.content(modelTurn={"parts": [part]}))
        assert len(log.state().calls) == 1


def test_calls_with_no_id_are_matched_by_name_oldest_first():
    log = Log(STANDARD).call(None, "pay", {"n": 1}).call(None, "look").call(None, "pay", {"n": 2})
    assert [call.is_open for call in log.result(None, "pay").state().calls] == [False, True, True]
