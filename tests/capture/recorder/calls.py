"""Calls that are given straight to the recorder, with no SDK and no socket."""

import base64
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tracekit.capture.recorder import writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.options import choose

_AUDIO = {"data": base64.b64encode(b"\0\x20" * 320).decode(), "mime_type": "audio/pcm;rate=16000"}
MIC = json.dumps({"realtime_input": {"audio": _AUDIO}})


def start_call(buffer=None, **options):
    """A connection with its first two frames. Given a buffer, one more connection of that call."""
    buffer = buffer or TraceBuffer()
    buffer.bind(choose(**options), "tap", "gemini-3.8-live", None)
    conn = buffer.connect()
    buffer.frame(conn, "client", '{"setup": {"model": "models/gemini-3.8-live"}}')
    buffer.frame(conn, "server", b'{"setupComplete": {}}')
    return buffer


def speak(buffer, frames=1):
    for _ in range(frames):
        buffer.frame(buffer.connections, "client", MIC)


def end_call(buffer):
    buffer.signal(buffer.connections, "client", "close", {"code": 1000, "reason": ""})
    buffer.release()
    writer.flush(seconds=60)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def run_python(code, **options):
    """Another process, in which this module's names are imported."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    command = [sys.executable, "-c", f"from {__name__} import *\n{code}"]
    return subprocess.Popen(command, env=environment, text=True, **options)
