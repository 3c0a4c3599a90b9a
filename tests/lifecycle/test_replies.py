"""The stages of the model's reply, and frames that are read without moving it."""

import pytest

import tracekit
from tests.logs import STANDARD, Log, imported
from tracekit.lifecycle.state import Reply
from tracekit.protocol import parts as p
from tracekit.protocol.describe import describe
from tracekit.replay.model import messages


@pytest.mark.parametrize(
    ("moves", "reply"),
    [
        ("done", Reply.NONE),
        ("say", Reply.STREAMING),
        ("call done", Reply.GENERATED),
        ("say done say", Reply.STREAMING),
        ("say done interrupted", Reply.CUT_OFF),
        ("say interrupted done", Reply.CUT_OFF),
        ("say interrupted say", Reply.STREAMING),
        ("say turn interrupted", Reply.NONE),
        ("say close", Reply.NONE),
    ],
)
def test_a_reply_goes_through_its_stages(moves, reply):
    log = Log(STANDARD).user()
    for move in moves.split():
        getattr(log, move)()
    assert log.state().connection.turn.reply is reply


def last(path):
    return tracekit.load(path).steps[-1]


def test_an_interim_transcript_shows_that_the_user_spoke():
    log = Log(STANDARD).server(messages.content(interimInputTranscription={"text": "Is my"}))
    assert describe(last(log.write()).event) == "hearing Is my"
    for path in (log.write(), imported(log.write())):
        assert last(path).event.kind == "interim_transcript"
        assert last(path).state.connection.turn.user_spoke


def test_an_error_frame_is_read_with_its_code_and_status():
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota exceeded"}
    log = Log(STANDARD).server({"error": error}).write()
    assert last(log).event.parts == (p.ServerError(429, "RESOURCE_EXHAUSTED", "Quota exceeded"),)
    assert describe(last(imported(log)).event).startswith("error 429 RESOURCE_EXHAUSTED")
    bare = Log(STANDARD).server({"error": "Internal error"}).write()
    assert last(bare).event.parts == (p.ServerError(None, None, "Internal error"),)
