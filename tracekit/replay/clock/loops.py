"""What an asyncio event loop is waiting for.

asyncio has no public way to ask. These private fields are the same from Python 3.4 to 3.14.
"""

import asyncio
import math
import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any


def replace_uvloop() -> None:
    """With asyncio's own loop, for good. There is no way to ask uvloop."""
    with suppress(ImportError):
        uvloop: Any = import_module("uvloop")
        uvloop.Loop, uvloop.install = asyncio.SelectorEventLoop, lambda: None
        if sys.version_info < (3, 14):  # where a loop needs its own policy to run a subprocess
            uvloop.EventLoopPolicy = asyncio.DefaultEventLoopPolicy


def next_timer(loop: Any) -> float:
    return loop._scheduled[0].when() if loop._scheduled else math.inf


def has_work(loop: Any, now: float) -> bool:
    return bool(loop._ready or next_timer(loop) <= now or loop._selector.select(0))


def about_to_wait(loop: Any) -> bool:
    return not (loop._ready or loop._stopping) and hasattr(loop, "_selector")


def watched_files(loop: Any) -> set[int]:
    """Its sockets and pipes, but for the one with which other threads wake it."""
    return set(loop._selector.get_map()) - {loop._ssock.fileno()}


def wait_for_io(loops: Iterable[Any], seconds: float) -> None:
    """Block until one of them has something to read or write, or for `seconds` of real time."""
    poll = select.poll()
    for loop in loops:
        if hasattr(loop._selector, "fileno"):
            poll.register(loop._selector.fileno(), select.POLLIN)
    poll.poll(math.ceil(max(0.0, seconds) * 1000))


def run_once(loop: asyncio.AbstractEventLoop) -> None:
    """Run what is ready, even from inside another loop of this thread."""
    with aside():
        loop.stop()
        loop.run_forever()


@contextmanager
def aside() -> Iterator[None]:
    """Set this thread's running loop aside, with its task, so that another loop can run."""
    outer = asyncio._get_running_loop()
    task = outer and asyncio.current_task(outer)  # from Python 3.14 a thread can have only one
    if outer and task:
        asyncio._leave_task(outer, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(outer)
        if outer and task:
            asyncio._enter_task(outer, task)
