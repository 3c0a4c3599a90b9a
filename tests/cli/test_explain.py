import json

import pytest

from tracekit.rules.close_causes import causes as c

TRACEBACK = """Traceback (most recent call last):
  File "/app/.venv/site-packages/google/genai/live.py", line 1011, in _receive
    raw_response = await self._ws.recv(decode=False)
websockets.exceptions.ConnectionClosedError: {}
"""
WRAPPED = """livekit.plugins.google error in receive task: \x1b[31mreceived\x1b[0m
            1008 (policy violation) Operation
            is not implemented, or supported,
            or enabled.; then sent 1008"""
NODE = """CloseEvent {
  [Symbol(kReason)]: 'realtime_input.media_chunks is deprecated. Use audio instead.',
  [Symbol(kCode)]: 1007,
}"""


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        ("1007", 1007, c.TEXT_REPLY),
        (
            TRACEBACK.format(
                "received 1008 (policy violation) BidiGenerateContent session not found"
            ),
            1008,
            c.STALE_HANDLE,
        ),
        (
            TRACEBACK.format("sent 1011 (internal error) keepalive ping timeout; no close frame"),
            1011,
            c.PING_TIMEOUT,
        ),
        (
            TRACEBACK.format("sent 1011 (internal error); then received 1011 (internal error)"),
            1011,
            c.LEFT_THE_BLOCK,
        ),
        (
            TRACEBACK.format("received 1011 (internal error); then sent 1011 (internal error)"),
            1011,
            c.SERVICE_FAULT,
        ),
        (TRACEBACK.format("no close frame received or sent"), None, c.NETWORK),
        ("sent 1000 (OK); then received 1000 (OK)", 1000, c.USED_AFTER_CLOSE),
        ("sent 1000 (OK)\nAPIError: 1011 None. You exceeded your current quota", 1011, c.QUOTA),
        (
            '1007 None. Invalid JSON payload received. Unknown name "proactivity"',
            1007,
            c.PROACTIVITY,
        ),
        (
            '{"code":1007,"reason":"Unknown name \\"scheduling\\" at tool_response"}',
            1007,
            c.SCHEDULING,
        ),
        ("socket closed code=1007 reason=Precondition check failed.", 1007, c.EMPTY_ACTIVITY),
        ("Gemini setup failed (1007): API key expired.", 1007, c.CREDENTIALS),
        ("WebSocket closed with 1006", 1006, c.NETWORK),
        ("InvalidStatus: server rejected WebSocket connection: HTTP 403", None, c.CREDENTIALS),
        ("Error: Unexpected server response: 429", None, c.QUOTA),
        ("models/x is not found for API version v1beta", None, c.UNKNOWN_MODEL),
        ("Deadline expired before operation could complete.", None, c.TIME_LIMIT),
        ("You exceeded your current quota, please check your plan", None, c.QUOTA),
        ("Internal error encountered.", None, c.SERVICE_FAULT),
        ("Requested voice api_name 'alloy' is not available", None, c.VOICE),
        (WRAPPED, 1008, c.AROUND_A_TOOL),
        (NODE, 1007, c.MEDIA_CHUNKS),
    ],
)
def test_the_likeliest_cause_comes_first(text, code, cause, cli):
    for result in (
        cli("explain", "--format", "json", text),
        cli("explain", "--format", "json", input=text),
    ):
        told = json.loads(result.stdout)
        assert (told["code"], told["causes"][0]["cause"]) == (code, cause.what)


def test_it_says_how_to_tell_the_causes_apart_and_how_to_record(cli):
    result = cli("explain", "APIError:", "1008", "None.", "The operation was aborted.")
    assert result.exit_code == 0
    assert result.stdout.count("how to tell:") == result.stdout.count("fix:") == 3
    assert "tracekit record -- python app.py" in result.stdout


@pytest.mark.parametrize(
    "text",
    [
        "",
        "KeyError: 'invoice'",
        'File "a.py", line 1007, in main',
        "Disk quota exceeded",
        "sent 1007.5 kB",
        "received 1008 bytes",
    ],
)
def test_other_text_gets_exit_2_and_how_to_record(text, cli):
    result = cli("explain", input=text)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "tracekit record" in result.stderr


def test_too_much_text_is_refused(cli):
    assert "over 4 MiB" in cli("explain", input="1007 " * 1_000_000).stderr
