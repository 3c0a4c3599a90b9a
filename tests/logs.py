"""Frame logs that read as a conversation: `Log(THINKING).user().say().turn("IDLE")`."""

import base64
import json
from pathlib import Path

import tracekit
from tracekit.replay.model import messages
from tracekit.replay.model.messages import STANDARD, THINKING
from tracekit.trace.format.encoder import Privacy
from tracekit.trace.importing import import_source
from tracekit.trace.keys import Keys
from tracekit.trace.source import open_source

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
FIELD = ROOT / "tests" / "field"
SAMPLES = ROOT / "samples"

__all__ = ["CASES", "ROOT", "SAMPLES", "STANDARD", "THINKING", "Log", "imported", "rules_of"]


def imported(path, folder="traces", **privacy):
    return import_source(open_source(path), Path(folder), Privacy(**privacy), Keys.load()).path


def rules_of(path):
    """The rules that fire at warning or above."""
    return sorted({one.rule for one in tracekit.check(path).findings if one.severity != "info"})


class Log:
    """Each line comes 10 ms after the last, unless `wait` says more."""

    def __init__(self, model=None, **setup):
        self.lines, self.t_ms, self.conn = [], 0, 1
        if model:
            self.setup(model, **setup)

    def line(self, direction, **fields):
        self.t_ms += 10
        self.lines.append({"t_ms": self.t_ms, "conn": self.conn, "dir": direction, **fields})
        return self

    def wait(self, ms):
        """Make the next line come `ms` after the last."""
        self.t_ms += ms - 10
        return self

    def on(self, conn):
        self.conn = conn
        return self

    def client(self, message):
        return self.line("client", message=message)

    def server(self, message):
        return self.line("server", message=message)

    def app(self, event, **fields):
        return self.line("app", event=event, **fields)

    def close(self, by="client", code=1000, reason=""):
        return self.line(by, event="close", code=code, reason=reason)

    def setup(self, model, **setup):
        if model == THINKING:
            setup.setdefault("generationConfig", {"thinkingConfig": {"thinkingLevel": "LOW"}})
        self.client({"setup": {"model": f"models/{model}", **setup}})
        return self.server({"setupComplete": {}})

    def user(self, text="Is my invoice overdue?"):
        turns = [{"role": "user", "parts": [{"text": text}]}]
        return self.client({"clientContent": {"turns": turns, "turnComplete": True}})

    def mic(self, size=640, peak=8000, rate=16000):
        data = base64.b64encode(messages.tone(size, peak)).decode()
        blob = {"mimeType": f"audio/pcm;rate={rate}", "data": data}
        return self.client({"realtimeInput": {"audio": blob}})

    def say(self, ms=20, transcript=None):
        return self.server(messages.audio(ms, transcript))

    def done(self):
        return self.server(messages.content(generationComplete=True))

    def reply(self, ms=400, status=None):
        """A whole reply, whose turnComplete waits for it to be played."""
        return self.say(ms).done().wait(ms).turn(status)

    def voice(self, ms, peak=8000):
        """Microphone audio in real time."""
        for _ in range(ms // 100):
            self.wait(100).mic(3200, peak)
        return self

    def heard(self, text="Is my invoice overdue?"):
        return self.server(messages.content(inputTranscription={"text": text}))

    def handle(self, handle="handle-1"):
        return self.server(messages.handle(handle))

    def turn(self, status=None):
        return self.server(messages.turn_complete(status))

    def interrupted(self):
        return self.server(messages.content(interrupted=True))

    def call(self, call_id="c1", name="lookup", args=None):
        return self.server(messages.tool_call(call_id, name, args or {"for": call_id}))

    def cancel(self, call_id="c1"):
        return self.server({"toolCallCancellation": {"ids": [call_id]}})

    def result(self, call_id="c1", name="lookup", ok=True, **more):
        response = {"output": "fine"} if ok else {"error": "broken"}
        result = {"id": call_id, "name": name, "response": response, **more}
        return self.client({"toolResponse": {"functionResponses": [result]}})

    def write(self, path="log.jsonl"):
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(line) + "\n" for line in self.lines), encoding="utf-8")
        return path

    def findings(self):
        return tracekit.check(self.write()).findings

    def rules(self):
        return rules_of(self.write())

    def state(self):
        return tracekit.load(self.write()).steps[-1].state
