"""Writes the README's two pictures, both of one synthetic call. `make screenshot` runs it.

screenshot.svg is the real debugger, and screenshot.png the HTML page in the Chromium on PATH.
"""

import asyncio
import base64
import contextlib
import random
import re
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path.insert(0, str(DOCS.parent))

from benchmarks.browser import chromium  # noqa: E402
from benchmarks.calls import noise  # noqa: E402
from tests.logs import THINKING, Log  # noqa: E402
from tracekit.export.html.pages import Calls, write_call  # noqa: E402
from tracekit.query.selection import Selection  # noqa: E402
from tracekit.replay.model import messages  # noqa: E402
from tracekit.settings import Settings  # noqa: E402
from tracekit.tui.launch import prepare  # noqa: E402

BILLING = """\
    async def refund(self, invoice_id: str) -> Receipt:
        invoice = self.invoices[invoice_id]
        return await self.payments.refund(invoice)
"""


def synthetic_call() -> Path:
    """A lookup goes well. Then the refund's task raises, and the caller gives up."""
    Path("agent").mkdir()
    Path("agent/billing.py").write_text("\n" * 86 + BILLING)
    tools = [{"name": name, "behavior": "NON_BLOCKING"} for name in ("lookup_invoice", "refund")]
    config = {"responseModalities": ["AUDIO"], "thinkingConfig": {"thinkingLevel": "LOW"}}
    setup = {"generationConfig": config, "tools": [{"functionDeclarations": tools}]}
    setup |= {"inputAudioTranscription": {}, "outputAudioTranscription": {}}
    setup["systemInstruction"] = {"parts": [{"text": "Help with invoices."}]}
    dice, log = random.Random(4), Log(THINKING, **setup)

    def speak(ms: int, words: str, caller: bool = False) -> None:
        rate = 16_000 if caller else 24_000
        for _ in range(ms // 80):
            data = base64.b64encode(noise(rate * 4 // 25, dice.choice((300, 1500, 6000, 24000))))
            blob = {"mimeType": f"audio/pcm;rate={rate}", "data": data.decode()}
            if caller:
                log.wait(80).client({"realtimeInput": {"audio": blob}})
            else:
                log.wait(79).server(messages.content(modelTurn={"parts": [{"inlineData": blob}]}))
        field = "inputTranscription" if caller else "outputTranscription"
        log.server(messages.content(**{field: {"text": words}}))
        if caller:
            log.app("user_speech_end").app("state", busy=True).wait(600).server({})
        else:
            log.server(messages.content(generationComplete=True))

    log.app("state", busy=False)
    speak(2400, "Is my last invoice overdue?", caller=True)
    speak(1000, "Let me check.")
    log.turn("IN_PROGRESS").call("call_16", "lookup_invoice").wait(3000)
    log.result("call_16", "lookup_invoice").wait(400).server({})
    speak(2400, "It was paid twice.")
    log.turn("IDLE").app("state", busy=False).wait(700).server({})
    speak(1800, "Please refund one of them.", caller=True)
    speak(900, "One moment.")
    at = [{"file": "agent/billing.py", "line": 88, "function": "refund"}]
    log.turn("IN_PROGRESS").call("call_17", "refund").wait(40)
    log.app("task_failed", call_id="call_17", exception_type="KeyError", ran_ms=40, at=at)
    log.wait(12_100).close()
    about = {"trace_id": "431c3cda", "tags": {"release": "1.4", "synthetic": "true"}}
    log.lines.insert(0, {"event": "header", **about})
    return log.write("431c3cda.jsonl")


async def debugger(trace: Path) -> str:
    app = prepare(Selection(Path(), only=[trace]), [trace])
    async with app.run_test(size=(140, 46)) as pilot:
        await pilot.pause()
        svg = app.export_screenshot(title="tracekit view 431c3cda")
    # A picture in a README cannot fetch fonts, so use the reader's own.
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    return svg.replace("Fira Code, monospace", "Menlo, DejaVu Sans Mono, Consolas, monospace")


def page(trace: Path) -> bytes:
    out = Path("call.html").resolve()
    write_call(out, trace, Calls(Settings(), with_content=True))
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 1200, "height": 800})
        tab.goto(out.as_uri())
        tab.wait_for_selector(".call[data-step]")
        return tab.screenshot()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        trace = synthetic_call()
        (DOCS / "screenshot.svg").write_text(asyncio.run(debugger(trace)), encoding="utf-8")
        (DOCS / "screenshot.png").write_bytes(page(trace))
