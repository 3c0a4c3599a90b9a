"""A page in real Chromium, and the reference agent under a long search."""

import json
import os
import shutil
import sys

import pytest
from playwright.sync_api import sync_playwright

from samples.browser.open_page import OFFLINE, serve_the_sample
from tests.logs import ROOT, SAMPLES, STANDARD, THINKING

PAGE = (sys.executable, SAMPLES / "browser" / "open_page.py")
ORDERS = os.environ.get("TRACEKIT_ORDERS", "150")  # 5000 for the full size
GOOGLE = "wss://generativelanguage.googleapis.com/ws/BidiGenerateContent"
# The socket is a stand-in that only has the URL, so nothing is dialled.
SENT_TO = """async (url) => {
    const { signal } = await import("./local-server.js");
    const sent = [];
    const socket = { url, readyState: WebSocket.OPEN, send: (frame) => sent.push(frame) };
    signal(socket, "state", { busy: true });
    return sent;
}"""


def test_a_page_is_tested_with_the_signals_that_it_sends(cli):
    def run(*query):
        flags = ("--tool", "refund", "--scenario", "progress-speech", "--timeout", 60)
        result = cli("test", *flags, "--format", "json", "--", *PAGE, *query)
        [verdict] = json.loads(result.stdout)["scenarios"]
        return verdict["result"], {finding["rule"] for finding in verdict["findings"]}

    assert run() == ("pass", set())
    assert run("?bug") == ("fail", {"reset-on-turn-complete"})


def test_the_snippet_signals_only_to_the_local_server():
    folder, local = serve_the_sample(), "http://127.0.0.1:8766"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[OFFLINE]
        )
        page = browser.new_page()

        def sent(live, url):
            page.goto(f"{folder}blank?live={live}")  # an error page will do: it has the origin
            return page.evaluate(SENT_TO, url)

        signal = '{"tracekit":{"event":"state","busy":true}}'
        assert sent(local, "ws://127.0.0.1:8766/ws/BidiGenerateContent") == [signal]
        assert sent(local, GOOGLE) == sent("", GOOGLE) == []
        assert sent(local, "ws://127.0.0.1:87660/ws") == sent("", "ws://127.0.0.1:8766/ws") == []
        assert sent("https://generativelanguage.googleapis.com", GOOGLE) == []


@pytest.mark.parametrize("model", [STANDARD, THINKING])
def test_the_search_finds_nothing_in_the_reference_agent(cli, monkeypatch, model):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    tools = [
        *("--tool", "refund", "--args", '{"invoice_id": "INV-1"}'),
        *("--failing-args", '{"invoice_id": "INV-404"}'),
        *("--tool", "lookup_invoice", "--args", '{"invoice_id": "INV-2"}'),
    ]
    agent = (sys.executable, "-m", "samples.agent", "--model", model)
    result = cli("explore", *tools, "--runs", ORDERS, "--seed", 1, "--format", "json", "--", *agent)
    found = json.loads(result.stdout)
    assert (found["failures"], found["runs"], result.exit_code) == ([], int(ORDERS), 0)
