"""Opens a page in Chromium, pointed at tracekit's local server. Needs `pip install playwright`.

tracekit test --tool refund -- python samples/browser/open_page.py [URL]

With no URL it serves the sample page beside it. `?bug` opens that page with a bug in it.
"""

import os
import shutil
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import Error, sync_playwright

# No name but localhost resolves, so the page cannot reach Google by mistake.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
MICROPHONE = ("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream")


def serve_the_sample() -> str:
    handler = partial(SimpleHTTPRequestHandler, directory=str(Path(__file__).parent))
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


def main(given: str = "") -> None:
    url = given if "://" in given else urljoin(serve_the_sample(), given)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[OFFLINE, *MICROPHONE]
        )
        page = browser.new_page()
        with page.expect_websocket(lambda socket: "BidiGenerateContent" in socket.url):
            page.goto(f"{url}{'&' if '?' in url else '?'}live={os.environ['TRACEKIT_PLAIN_URL']}")
        with suppress(KeyboardInterrupt, Error):
            page.wait_for_event("close", timeout=0)  # tracekit ends this process


if __name__ == "__main__":
    main(*sys.argv[1:])
