"""The Firefox on PATH, over WebDriver BiDi. Playwright drives only its own build of it."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

# Firefox turns the rest of its own traffic off when it is driven.
_PREFERENCES = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disablePrefetch": True,
    "network.dns.disabled": True,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,",
}
_PATIENCE_S = 60


class Tab:
    def __init__(self, socket):
        self.trouble = []  # console messages, errors and requests
        self._socket, self._ids = socket, count(1)
        self._send("session.new", capabilities={})
        self._id = self._send("browsingContext.create", type="tab")["context"]
        events = ["log.entryAdded", "network.beforeRequestSent"]
        self._send("session.subscribe", events=events, contexts=[self._id])
        self._do("browsingContext.setViewport", viewport={"width": 1280, "height": 800})

    def open(self, path):
        self._do("browsingContext.navigate", url=path.resolve().as_uri(), wait="complete")

    def back(self):
        self._do("browsingContext.traverseHistory", delta=-1)

    def value(self, script):
        about = {"target": {"context": self._id}, "awaitPromise": True}
        answer = self._send("script.evaluate", expression=f"JSON.stringify({script})", **about)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"].get("value", "null"))

    def until(self, script):
        deadline = time.monotonic() + _PATIENCE_S
        while not self.value(f"Boolean({script})"):
            assert time.monotonic() < deadline, script
            time.sleep(0.05)

    def click(self, element):
        """`element` is a script that gives one that is in view."""
        box = self.value(f"{element}.getBoundingClientRect()")
        x, y = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
        presses = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._act("pointer", {"type": "pointerMove", "x": x, "y": y}, *presses)

    def press(self, key):
        self._act("key", *({"type": kind, "value": key} for kind in ("keyDown", "keyUp")))

    def _act(self, device, *actions):
        self._do(
            "input.performActions", actions=[{"type": device, "id": device, "actions": actions}]
        )

    def _do(self, method, **params):
        return self._send(method, context=self._id, **params)

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(_PATIENCE_S)))["type"] == "event":
            about = message["params"]
            said = about["request"]["url"] if "request" in about else about["text"]
            if not said.startswith(("file:", "blob:", "data:")):
                self.trouble.append(said)
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def firefox(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "this needs Firefox on PATH; on Debian: apt install firefox-esr"
    profile.mkdir()
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    log = profile / "log"
    with (
        log.open("w") as out,
        subprocess.Popen([program, *flags], stdout=out, stderr=out) as process,
    ):
        try:
            deadline = time.monotonic() + _PATIENCE_S
            while not (url := re.search(r"ws://127\.0\.0\.1:\d+(?=\n)", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            with connect(f"{url[0]}/session") as socket:
                yield Tab(socket)
        finally:
            process.terminate()
