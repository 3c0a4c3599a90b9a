"""Starts a fork server in the client's own Python, and asks it for one fork for each script."""

import asyncio
import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from tracekit.capture.launch import runner
from tracekit.capture.recorder.options import Options
from tracekit.replay.harness.command import STDERR
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.outcome import Outcome

NUMBER_BYTES = 4

_PYTHON = re.compile(r"python(3(\.\d+)?)?")
_FLAGS = re.compile(r"-[bBdOqsuP]+|-[WX].+")  # those that do not change how it finds tracekit
_LAUNCHERS = ("uv", "poetry", "pipenv", "pdm", "hatch")  # as in `uv run python agent.py`
_START_SECONDS = 60


class CannotFork(Exception):
    """Its text ends the sentence "It ran in real time, because ..."."""

    def __init__(self, why: str, for_good: bool = True) -> None:
        super().__init__(why)
        self.for_good = for_good


class Unprepared(NamedTuple):
    """What a fork had to do for itself, and the fork server can do once for all the others."""

    libraries: list[str]  # modules to import
    variables: dict[str, str]  # that the client set, perhaps for those to read as they load
    sources: list[str]  # the user's own files, to compile
    sdk_types: list[str]  # pydantic builds each on its first use


class Reply(NamedTuple):
    """What a fork sends back, after its process id."""

    result: Outcome | Exception
    connected: bool  # to the local server
    unprepared: Unprepared


class ForkServer:
    """Forks share the imports of the client's libraries, unless that may be what makes one fail."""

    def __init__(
        self, command: Sequence[str], options: Options, scratch: Path, quiet: bool
    ) -> None:
        self._new = partial(_Process, *split_command(command), (options, scratch, quiet), quiet)
        self._stack, self._alone = AsyncExitStack(), asyncio.Lock()
        self._shares: bool | None = None  # not known until a run has connected
        self._bare: _Process | None = None

    async def __aenter__(self) -> Self:
        self._usual = await self._stack.enter_async_context(self._new().running())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def play(self, job: Job, virtual: bool) -> Outcome:
        reply = await self._reply(job, virtual)
        if isinstance(reply.result, Exception):
            raise reply.result
        return reply.result

    async def _reply(self, job: Job, virtual: bool) -> Reply:
        async with self._alone:  # the first run shows what the others can have imported for them
            if self._shares is None and virtual:
                reply = await self._usual.fork(job, virtual)
                if reply.connected:
                    self._shares = True
                    self._usual.prepare(reply.unprepared)
                return reply
        if self._shares and virtual:
            reply = await self._usual.fork(job, virtual)
            if reply.connected:
                self._usual.prepare(reply.unprepared)
                return reply
            empty(job)
        async with self._alone:
            if self._shares is not None and self._bare is None:
                self._bare = await self._stack.enter_async_context(self._new().running())
        reply = await (self._bare or self._usual).fork(job, virtual)
        if virtual and reply.connected:  # a library's native code does not survive a fork
            self._shares = False
        return reply


def empty(job: Job) -> None:
    """So that it can be run again."""
    shutil.rmtree(job.options.folder)
    job.options.folder.mkdir(mode=0o700)


class _Process:
    def __init__(self, python: list[str], program: list[str], orders: object, quiet: bool) -> None:
        self._python, self._program, self._orders, self._quiet = python, program, orders, quiet
        self._to_prepare: Unprepared | None = None
        self._prepared: set[str] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        theirs.set_inheritable(True)
        module = f"{__package__}.fork_server"
        command = [*self._python, "-m", module, str(theirs.fileno()), *self._program]
        unseen = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        streams = unseen if self._quiet else {"stdout": STDERR}
        environment = {"PYTHONHASHSEED": "0", **os.environ}  # a set keeps its order
        with self._control, theirs:
            async with runner.running(command, environment, **streams) as process:
                theirs.close()
                await self._handshake()
                try:
                    yield self
                finally:
                    self._control.close()  # on which it ends
                    with suppress(TimeoutError):
                        await asyncio.wait_for(process.wait(), runner.GRACE)

    def prepare(self, wanted: Unprepared) -> None:
        """Before its next fork."""
        if new := {*wanted.libraries, *wanted.sources} - self._prepared:
            self._prepared |= new
            self._to_prepare = wanted

    async def _handshake(self) -> None:
        loop = asyncio.get_running_loop()
        with suppress(OSError):  # TimeoutError is one
            async with asyncio.timeout(_START_SECONDS):
                await loop.sock_sendall(self._control, pickle.dumps(self._orders))
                if await loop.sock_recv(self._control, 1):
                    return
        raise CannotFork("the client's Python cannot import this tracekit and google-genai")

    async def fork(self, job: Job, virtual: bool) -> Reply:
        wanted, self._to_prepare = self._to_prepare, None
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        pid = None
        try:
            with theirs:
                socket.send_fds(self._control, [b"!" if wanted else b"."], [theirs.fileno()])
            writer.write((sized(wanted) if wanted else b"") + sized((job, virtual)))
            pid = int.from_bytes(await reader.readexactly(NUMBER_BYTES))
            size = int.from_bytes(await reader.readexactly(NUMBER_BYTES))
            reply: Reply = pickle.loads(await reader.readexactly(size))
        except (OSError, EOFError):
            for_good = not (self._prepared and pid)
            raise CannotFork("the client's process died", for_good) from None
        finally:
            writer.close()
            if pid:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)
        return reply


def sized(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(NUMBER_BYTES) + data


def split_command(command: Sequence[str]) -> tuple[list[str], list[str]]:
    """What starts the interpreter, and what it is to run: a file, `-m NAME` or `-c CODE`."""
    words = list(command)
    launched = Path(words[0]).name in _LAUNCHERS and words[1:2] == ["run"] and words[2:]
    at = 2 if launched else 0
    # A `python` is taken at its word: pyenv's is a shell script that starts the real one.
    named = launched or _PYTHON.fullmatch(Path(words[0]).name)
    if launched and words[0].endswith("uv") and words[at].endswith(".py"):
        words.insert(at, "python")
    elif not named and (script := shutil.which(words[0])) and (python := _shebang(script)):
        words[:1] = [python, script]
    if not _PYTHON.fullmatch(Path(words[at]).name):
        raise CannotFork("the command is not a Python program")
    at += 1
    while at < len(words) and (_FLAGS.fullmatch(words[at]) or words[at] in ("-W", "-X")):
        at += 2 if words[at] in ("-W", "-X") else 1
    program = words[at:]
    if not program or not (
        program[1:] if program[0] in ("-m", "-c") else Path(program[0]).is_file()
    ):
        raise CannotFork("the command does not name a Python file or module in the usual way")
    return words[:at], program


def _shebang(script: str) -> str | None:
    with suppress(OSError), Path(script).open("rb") as file:
        line = file.readline(512)
        if line.startswith(b"#!"):
            words = [word for word in os.fsdecode(line[2:]).split() if word != "/usr/bin/env"]
            return words[0] if len(words) == 1 else None
    return None
