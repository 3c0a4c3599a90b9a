import json
import sys
from pathlib import Path

import pytest

from tests.logs import CASES, SAMPLES, STANDARD, THINKING, Log, imported
from tests.tui.screen import opened
from tracekit.analysis.sdk_messages import sdk_message

NAIVE, CORRECT = (f"{SAMPLES / 'reducers.py'}:{name}" for name in ("naive", "correct"))


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    sys.modules.pop("mine", None)


def mine(body):
    Path("mine.py").write_text(f"def reduce(state, message):\n    {body}\n")
    return "mine:reduce"


def old_trace():
    """Healthy on the wire, and with no signals."""
    log = Log(THINKING).user().say().turn("IN_PROGRESS").call().result().say().turn("IDLE")
    return imported(log.write())


def disagreements(cli, path, reducer):
    found = json.loads(cli("check", path, "--reducer", reducer, "--format", "json").stdout)
    return [(one["seq"], one["message"]) for one in found["findings"] if "reducer" in one["rule"]]


def test_check_convicts_a_handler_on_a_trace_with_no_signals(cli):
    path = old_trace()
    assert cli("check", path).exit_code == cli("check", path, "--reducer", CORRECT).exit_code == 0
    result = cli("check", path, "--reducer", NAIVE)
    assert result.exit_code == 1
    assert "error[reducer-disagrees]" in result.stdout and "--at 5 --reducer " in result.stdout


def test_the_correct_handler_agrees_on_every_case(cli):
    assert (
        disagreements(cli, CASES, CORRECT) == disagreements(cli, SAMPLES / "traces", CORRECT) == []
    )


def test_the_correct_handler_agrees_on_real_sessions(cli, captures):
    assert disagreements(cli, captures, CORRECT) == []


def test_dropping_an_open_call_is_found_but_forgetting_an_answered_one_is_not(cli):
    [(seq, message)] = disagreements(cli, Log(STANDARD).user().call().turn().write(), NAIVE)
    assert seq == 5 and "dropped lookup c1 from pending" in message
    assert disagreements(cli, Log(STANDARD).user().call().result().turn().write(), NAIVE) == []
    assert disagreements(cli, Log().call().turn().write(), NAIVE) == []  # no client side


def test_staying_busy_is_found_and_printing_spoils_no_json(cli):
    reducer = mine("print('hi'); return {'busy': True}")
    [(seq, message)] = disagreements(cli, Log(STANDARD).user().say().turn().write(), reducer)
    assert seq == 5 and "still busy" in message


@pytest.mark.parametrize(
    ("name", "body", "said"),
    [
        ("mine", "pass", "expected MODULE:FUNCTION"),
        ("mine:other", "pass", "no function named other"),
        ("mine:reduce", "(", "SyntaxError"),
        ("gone.py:reduce", "pass", "cannot load gone.py"),
        ("mine:reduce", "pass", "returned None; expected a state with busy or pending"),
        ("mine:reduce", "return {'pending': 3}", "pending must be a collection of call ids"),
        ("mine:reduce", "return state.busy", "mine.py:2); the first state is None"),
    ],
)
def test_a_broken_reducer_gets_one_line(cli, name, body, said):
    mine(body)
    result = cli("check", old_trace(), "--reducer", name)
    assert result.exit_code == 2 and said in result.stderr and result.stderr.count("\n") == 1


def test_a_redacted_frame_becomes_the_message_that_the_sdk_would_give():
    blob = {"mimeType": "audio/pcm", "data": {"bytes": 4, "db": -12}}
    message = sdk_message(
        {
            "server_content": {"modelTurn": {"parts": [7, {"inlineData": blob}]}, "new": 1},
            "interactionStatus": "IDLE",
            "toolCall": {"functionCalls": [{"id": "c1", "args": {"type": {"data": {}}}}]},
            "usageMetadata": {"candidatesTokenCount": 5, "promptTokenCount": [["<invalid>"]]},
            "newField": {},
        }
    )
    assert message.data == bytes(4) and message.server_content.interaction_status == "IDLE"
    assert message.tool_call.function_calls[0].args == {"type": {"data": {}}}
    assert message.usage_metadata.response_token_count == 5


async def test_view_shows_it_beside_ours_at_the_first_disagreement():
    async with opened(old_trace(), reducer=NAIVE) as ui:
        assert ui.step == 5 and "✖ reducer-disagrees" in ui.text
        assert ui.state("server") == "server IN_PROGRESS ✖ ready «"
        await ui.press("+")
        assert "╱" in ui.lane("--reducer")
        await ui.press("right")
        assert ui.state("c1") == "c1 » ACKNOWLEDGED » pending"
    async with opened(old_trace(), reducer=CORRECT) as ui:
        assert "✖" not in ui.text and "╱" not in ui.text
