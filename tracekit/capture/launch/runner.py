"""Running the user's command, so that it can be signalled and ended with all that it started.

The child leads a session of its own, not only a process group. A background group is stopped when
it reads the terminal; another session is not, so a program that asks for input still works.
"""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import IO, Any, TypeAlias

from tracekit.errors import TracekitError

Stream: TypeAlias = IO[Any] | int | None

GRACE = 3.0  # seconds between asking a process to end and killing it

# A terminal signals a whole job. Others mean one process, which may have workers to wind down.
_FOR_THE_GROUP = ("SIGINT", "SIGQUIT", "SIGHUP", "SIGWINCH", "SIGCONT")
_FOR_THE_LEADER = ("SIGTERM", "SIGUSR1", "SIGUSR2")
_ENDING = ("SIGINT", "SIGQUIT", "SIGHUP", "SIGTERM")


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.pid = process.pid
        self._process = process

    @property
    def exit_code(self) -> int | None:
        """As a shell gives it: 128 + N after signal N. None while it runs."""
        code = self._process.returncode
        return 128 - code if code is not None and code < 0 else code

    async def wait(self) -> int:
        await self._process.wait()
        return self.exit_code or 0

    async def end(self, grace: float = GRACE) -> None:
        """End whatever is left of its group: SIGTERM, and SIGKILL after `grace` seconds."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(grace):
                    self._signal_group(signal.SIGTERM)
                    self._signal_group(signal.SIGCONT)
                    while self._signal_group(0):
                        await asyncio.sleep(0.02)
        finally:
            self._signal_group(signal.SIGKILL)
        await self.wait()

    def pass_on(self, number: signal.Signals) -> None:
        if number is signal.SIGTSTP:  # which a group with no terminal would ignore
            self._signal_group(signal.SIGSTOP)
            signal.raise_signal(signal.SIGSTOP)
        elif number.name in _FOR_THE_GROUP:
            self._signal_group(number)
        elif self.exit_code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def _signal_group(self, number: int) -> bool:
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            return False
        return True


async def start(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
) -> Child:
    """`environment` is the whole of it. Streams are files or DEVNULL, and by default ours."""
    _require_posix()
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            close_fds=False,  # what we inherited is the command's; what we opened closes itself
        )
    except OSError as error:
        raise TracekitError(f"cannot run {command[0]}: {error.strerror}") from None
    return Child(process)


@asynccontextmanager
async def running(
    command: Sequence[str], environment: Mapping[str, str], **streams: Stream
) -> AsyncIterator[Child]:
    """However the block ends, the child's whole group has ended too."""
    child = await start(command, environment, **streams)
    try:
        yield child
    finally:
        await child.end()


async def run_in_front(
    command: Sequence[str],
    environment: Mapping[str, str],
    stopping: asyncio.Event | None = None,
    on_sigterm: Callable[[], None] | None = None,
) -> int:
    """Run it as if this process were not there: it gets our signals, and we return its exit code.

    `stopping` is set once it has been told to end. Only then is what it leaves running ended too.
    Main thread only.
    """
    _require_posix()
    loop = asyncio.get_running_loop()
    numbers = [signal.Signals[name] for name in (*_FOR_THE_GROUP, *_FOR_THE_LEADER, "SIGTSTP")]
    before = {number: signal.getsignal(number) for number in numbers}
    child: Child | None = None
    stopping = stopping or asyncio.Event()
    received: set[signal.Signals] = set()

    def receive(number: signal.Signals) -> None:
        received.add(number)
        if number.name in _ENDING and before[number] is not signal.SIG_IGN:
            stopping.set()
        if child:
            child.pass_on(number)
        if on_sigterm and number is signal.SIGTERM:
            on_sigterm()

    def listen(ignored: bool) -> None:
        for number, handler in before.items():
            if (handler is signal.SIG_IGN) == ignored:
                loop.add_signal_handler(number, receive, number)

    try:
        listen(ignored=False)
        child = await start(command, environment)
        listen(ignored=True)  # only now, so that it inherits what nohup ignores
        for number in received:
            child.pass_on(number)
        code = await child.wait()
        if stopping.is_set():
            await child.end()
        return code
    finally:
        for number, handler in before.items():
            loop.remove_signal_handler(number)
            signal.signal(number, handler or signal.SIG_DFL)


def _require_posix() -> None:
    if os.name != "posix":
        raise TracekitError("running a command needs Linux, macOS or WSL")
