"""One run in a fork: the user's program on the main thread, and the server between its steps."""

import asyncio
import atexit
import fcntl
import os
import pickle
import random
import runpy
import signal
import socket
import sys
import termios
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from itertools import islice
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NoReturn

import psutil
from google.genai import types

from tracekit.capture.launch import child
from tracekit.capture.places import changes
from tracekit.capture.recorder import writer
from tracekit.errors import TracekitError
from tracekit.replay.clock import virtual
from tracekit.replay.clock.hooks import source_of_the_apps
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.harness import stopping
from tracekit.replay.harness.command import recording
from tracekit.replay.harness.console import Console, Stdin
from tracekit.replay.harness.forking import NUMBER_BYTES, Reply, Unprepared, sized
from tracekit.replay.harness.hosted import HostedServer
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.supervision import supervise
from tracekit.replay.model.admission import Admission

_MOST_CPU_SECONDS = 120  # for code that never lets another thread run, such as a bad regex

compiled: dict[str, CodeType] = {}  # the user's files, by path, which the fork server fills in


def receive(channel: socket.socket) -> Any:
    size = int.from_bytes(channel.recv(NUMBER_BYTES, socket.MSG_WAITALL))
    return pickle.loads(channel.recv(size, socket.MSG_WAITALL))


def run(channel: socket.socket, program: list[str], quiet: bool) -> NoReturn:
    try:
        os.setsid()
        channel.sendall(os.getpid().to_bytes(NUMBER_BYTES))
        signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_CPU_SECONDS)
        inherited, (job, on_virtual_time) = len(sys.modules), receive(channel)
        with virtual.running(on_virtual_time, in_a_fork=True) as clock:
            _Run(job, channel, clock, _console() if quiet else None, inherited).main(program)
    finally:
        os._exit(1)


def _console() -> Console:
    console = Console()
    for stream, source in enumerate((console.terminal, console.log.fileno(), console.log.fileno())):
        os.dup2(source, stream)
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)  # for a client that opens /dev/tty
    sys.stdin = Stdin(open(0, "rb", closefd=False))  # noqa: SIM115
    return console


class _Run:
    """To `supervise`, this is the client's process."""

    def __init__(
        self,
        job: Job,
        channel: socket.socket,
        clock: virtual.Clock,
        console: Console | None,
        inherited: int,
    ) -> None:
        self.exit_code: int | None = None
        self._job, self._channel, self._clock, self._console = job, channel, clock, console
        self._exited = asyncio.Event()
        self.error: BaseException | None = None
        self._inherited = inherited  # how many modules
        self._pid = os.getpid()

    def main(self, program: list[str]) -> None:
        self._server = HostedServer(self._job, self._clock, self._supervise, self._exited.is_set)
        self.app = self._server.app
        os.environ.update(recording(self._job))
        self._variables = dict(os.environ)
        child.start(os.environ[child.NOTES], os.environ[child.ORDERS])
        changes.follow(self._job.follows_changes)
        random.seed(0)  # a client's jitter is the same each time
        served = self._server.play()
        served.add_done_callback(self._reply)
        code = self._execute(program)
        if os.getpid() != self._pid:  # a fork of the client's own
            os._exit(code)
        self.exit_code = code
        self._clock.loop.call_soon_threadsafe(self._exited.set)
        with suppress(Exception):
            self._clock.finish(served)
        threading.Event().wait()  # for the thread that is replying

    async def wait(self) -> int:
        await self._exited.wait()
        return self.exit_code or 0

    def interrupt(self) -> None:
        for worker in self._children():
            with suppress(psutil.Error):
                worker.send_signal(signal.SIGINT)
        loop, main = self._clock.client_loop, threading.main_thread()
        if loop and threading.current_thread() is main:  # it must not land in the server's code
            loop.call_soon(signal.raise_signal, signal.SIGINT)
        else:
            signal.pthread_kill(main.ident or 0, signal.SIGINT)

    def _children(self) -> list[psutil.Process]:
        """Looking for them is slow, and asking whether there are any is not."""
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return []
        except AttributeError:  # macOS, before Python 3.13
            pass
        return stopping.below(self._pid)

    async def _supervise(self, admission: Admission) -> Outcome:
        return await supervise(self._job, admission, self, self._console)

    def _execute(self, program: list[str]) -> int:
        """Do what the interpreter would, short of freeing every object. Returns the exit code."""
        code = 0
        try:
            _run_as_main(program)
        except SystemExit as leaving:
            code = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
            if not isinstance(leaving.code, int | None):
                print(leaving.code, file=sys.stderr)
        except BaseException as error:
            self.error = error
            code = 128 + signal.SIGINT if type(error) is KeyboardInterrupt else 1
            if not self._server.admission.conversation.over:  # later ones are the close's doing
                error.with_traceback(_from_the_program(error.__traceback__))
                sys.excepthook(type(error), error, error.__traceback__)
        with suppress(BaseException):
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            sys.stdout.flush()
        return code % 256

    def _reply(self, served: Future[Outcome]) -> None:
        """Ends the process, whether or not the client has left."""
        try:
            stopping.kill(self._children())  # some may have left the group
            result = served.exception() or self._completed(served.result())
            assert isinstance(result, Outcome | Exception)
            # Pickling drops a traceback, which only a fault of our own needs.
            if not isinstance(result, Outcome | TracekitError):
                result.add_note("".join(traceback.format_tb(result.__traceback__)))
            connected = bool(self._server.admission.conversation.sessions)
            unprepared = _unprepared(self._inherited, self._variables)
            self._channel.sendall(sized(Reply(result, connected, unprepared)))
        finally:
            os._exit(0)

    def _completed(self, outcome: Outcome) -> Outcome:
        writer.current.exiting = True
        writer.flush(seconds=TIMEOUT)
        return outcome.with_traces(self._server.admission.conversation, self._job)


def compile_file(path: str) -> CodeType:
    return compiled.get(path) or compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)


def _run_as_main(program: list[str]) -> None:
    load = SourceFileLoader.get_code
    SourceFileLoader.get_code = (  # type: ignore[method-assign]
        lambda self, fullname: compiled.get(vars(self)["path"]) or load(self, fullname)
    )
    sys.modules["__main__"] = main = ModuleType("__main__")
    match program:
        case ["-m", module, *arguments]:
            sys.argv = ["-m", *arguments]
            runpy._run_module_as_main(module)  # type: ignore[attr-defined]
        case ["-c", code, *arguments]:
            sys.argv = ["-c", *arguments]
            exec(compile(code, "<string>", "exec"), vars(main))
        case _:
            sys.argv, main.__file__ = program, os.path.abspath(program[0])  # noqa: PTH100
            exec(compile_file(main.__file__), vars(main))


def _from_the_program(entry: Any) -> Any:
    while entry and entry.tb_frame.f_globals is globals():
        entry = entry.tb_next
    return entry


def _unprepared(inherited: int, variables: dict[str, str]) -> Unprepared:
    new = [*islice(reversed(sys.modules), max(0, len(sys.modules) - inherited)), "__main__"]
    libraries, sources = [], []
    for name in reversed(new):
        module = sys.modules.get(name)
        if file := source_of_the_apps(module):
            sources += [file] if file.endswith(".py") and file not in compiled else []
        elif getattr(module, "__dict__", {}).get("__file__") and not name.endswith("__main__"):
            libraries.append(name)
    known = vars(types).items() if sources else ()  # only a first run is worth the search
    built = [
        name for name, one in known if getattr(one, "__dict__", {}).get("__pydantic_complete__")
    ]
    changed = dict(os.environ.items() - variables.items()) if libraries else {}
    return Unprepared(libraries, changed, sources, built)
