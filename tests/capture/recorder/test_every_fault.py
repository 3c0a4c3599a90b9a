"""Each call from the recorder into the system, or into a getter, fails in turn."""

import asyncio
import errno
import io
import os
import random
import signal
import sys
import types
from collections import Counter
from pathlib import Path

import pytest

import tracekit
from tests.live import CONFIG, ask, take
from tracekit.capture.recorder import writer
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer
from tracekit.trace import keys
from tracekit.trace.folder import walk
from tracekit.trace.verify import verify

fcntl = pytest.importorskip("fcntl")

PACKAGE, STDLIB = os.path.dirname(tracekit.__file__), os.path.dirname(os.__file__)  # noqa: PTH120
RECORDER = (f"{PACKAGE}/capture", f"{PACKAGE}/trace", f"{PACKAGE}/settings")
SYSTEM = [
    (module, name)
    for module in (os, fcntl)
    for name, function in vars(module).items()
    if isinstance(function, types.BuiltinFunctionType) and name not in ("fspath", "getpid")
] + [(io, "open"), (random, "_urandom"), (signal, "signal")]
ERRNOS = [errno.EIO, errno.ENOSPC, errno.EMFILE, errno.EACCES, errno.ENOMEM, errno.EROFS]
GETTER_ERRORS = [RuntimeError, asyncio.CancelledError, StopIteration, TimeoutError, GeneratorExit]
MIC = {"data": messages.tone(640), "mime_type": "audio/pcm;rate=16000"}


class Faults:
    """Counts the calls of each function, and fails the one whose turn it is.

    One count for all would skip some, because two threads make them in no fixed order.
    """

    def __init__(self):
        self.dice = random.Random(0)
        self.calls, self.turn, self.failed = Counter(), None, []

    def system(self, function, name):
        def call(*args, **kwargs):
            if self.turn is not None and _from_recorder() and self._due(name):
                if name == "close":
                    function(*args)  # a failed close still frees the descriptor
                code = self.dice.choice(ERRNOS)
                raise OSError(code, os.strerror(code))
            return function(*args, **kwargs)

        return call

    def getter(self, value):
        def call():
            if self._due("getter"):
                raise self.dice.choice(GETTER_ERRORS)
            return value

        return call

    def _due(self, name):
        self.calls[name] += 1
        if due := (name, self.calls[name]) == self.turn:
            self.failed.append(name)
        return due


def _from_recorder():
    frame = sys._getframe(2)
    while frame and frame.f_code.co_filename.startswith((STDLIB, "<frozen")):
        if "import" in frame.f_code.co_filename or "site-packages" in frame.f_code.co_filename:
            return False
        frame = frame.f_back
    return frame is not None and frame.f_code.co_filename.startswith(RECORDER)


async def test_the_apps_frames_and_exceptions_are_those_of_an_unrecorded_run(monkeypatch):
    async def script(peer):
        await peer.accept()
        sent.extend([await peer.socket.recv(), await peer.socket.recv()])
        await peer.send(messages.audio(20), messages.tool_call("c1", "lookup", {"id": 7}))
        sent.append(await peer.expect(p.ToolResponse))
        await peer.socket.close(1011, "internal error")

    async def app(client):
        sent.clear()
        received = []
        with pytest.raises(Exception, match="1011") as raised, tracekit.conversation() as call:
            call.watch(busy=faults.getter(True), pending=faults.getter(["c1"]))
            async with client.aio.live.connect(model=messages.STANDARD, config=CONFIG) as session:
                await session.send_realtime_input(audio=MIC)
                await ask(session)
                received += await take(session, 2)
                call.mark("tool_started", call_id="c1")
                writer.flush()
                response = {"id": "c1", "name": "lookup", "response": {"output": 1}}
                await session.send_tool_response(function_responses=response)
                await take(session, 1)
        call.mark("after the end")
        writer.flush()
        return list(sent), received, repr(raised.value)

    sent, faults = [], Faults()
    trusted = [keys.public_signing_key(keys.Keys.load().signing)]
    async with LiveServer(script) as server:
        client = server.client()
        unrecorded = await app(client)
        for module, name in SYSTEM:
            monkeypatch.setattr(module, name, faults.system(getattr(module, name), name))
        turns = [("nothing", 0)]
        for turn in turns:
            faults.calls, faults.turn = Counter(), turn
            recorded = await app(tracekit.wrap(client))
            faults.turn = None
            assert recorded == unrecorded, faults.failed
            made = [(name, n + 1) for name, calls in faults.calls.items() for n in range(calls)]
            turns += [call for call in made if call not in turns]
    writer.flush()
    assert {"getter", "open", "write", "lseek", "close", "mkdir", "flock"} <= set(faults.failed)
    statuses = [verify(path, trusted).status for path in walk(Path("traces"))]
    assert set(statuses) <= {"ok", "untrusted"}  # by throwaway keys, if ours could not be read
    assert statuses.count("ok") > len(turns) * 0.7
    assert not writer.current.buffers and writer.current.queued == 0
