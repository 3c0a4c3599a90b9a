"""Calls that the tests of every view share."""

from pathlib import Path

from tests.legs import Bridge
from tests.logs import STANDARD, THINKING, Log
from tracekit.protocol.places import checksum
from tracekit.replay.model import messages

SOURCE = b"def refund(invoice_id):\n    return INVOICES[invoice_id]\n"


def failing_tool(file="agent/billing.py"):
    """A tool raises at step 6, and the caller hangs up. It also writes the tool's source file."""
    Path("agent").mkdir(exist_ok=True)
    Path("agent/billing.py").write_bytes(SOURCE)
    at = [{"file": file, "line": 2, "function": "refund", "checksum": checksum(SOURCE)}]
    log = Log(THINKING).user().say(300).call("c1", "refund")
    log.app("task_failed", call_id="c1", exception_type="KeyError", ran_ms=40, at=at)
    log.wait(2000).app("app_log", level="warning", logger_name="billing", text="No such invoice")
    return log.wait(10_400).close()


def spoken(secret="Quokka"):
    """Six seconds with audio and words. The first reply is cut off at 2.5 s."""
    log = Log(STANDARD).mic(32000).wait(1000)
    log.server(messages.content(inputTranscription={"text": f"My name is {secret}."}))
    log.wait(400).say(2000, "Hello, and").say(1000, f" welcome {secret}").wait(1000).interrupted()
    log.turn().mic(16000).wait(500).user(f"Refund {secret}").wait(200)
    log.call(args={"who": secret}).app("note", about=secret).wait(300).result()
    return log.wait(500).say(2000, "Done.").wait(2100).turn().close()


def cut_three_times():
    log = Log()
    for conn in (1, 2, 3):
        log.on(conn).wait(300).setup(STANDARD).user().wait(300).reply().close("server", 1011)
    return log


def bad_bridge():
    """The first words are lost. Of four replies one is lost, one late, one stale and one cut."""
    app = Bridge(connect=False).speaks(1200).waits(200).connects().waits(700).speaks(1100)
    app.heard("Where is my parcel?").waits(900).says(3000).done().plays(slice(30)).waits(4000)
    app.turn().speaks(1200).waits(800).says(2000).done().waits(1600).plays().waits(2300)
    app.turn().speaks(1000).waits(700).says(4000).done().plays().waits(1000).speaks(500)
    app.interrupted().turn().speaks(600).waits(3500)
    return app.says(3000).plays().waits(1000).line_closes().close()
