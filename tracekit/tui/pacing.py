"""Long work on the event loop, in slices. Unlike a thread's, its results need no lock."""

import asyncio
import time
from collections.abc import Callable, Iterable

_WORK_S = 0.010
_REST_S = 0.002
_REDRAW_S = 0.4


async def paced(work: Iterable[object], redraw: Callable[[], None]) -> None:
    """Run `work` to its end, leaving the screen its turns, and redraw now and then."""
    rested = drawn = time.monotonic()
    for _ in work:
        if time.monotonic() - drawn > _REDRAW_S:
            redraw()
            drawn = time.monotonic()
        if time.monotonic() - rested > _WORK_S:
            await _rest()
            rested = time.monotonic()
    redraw()


async def _rest() -> None:
    """Go on resting while something else, such as a key press, is using the time."""
    for _ in range(20):
        used = time.thread_time()
        await asyncio.sleep(_REST_S)
        if time.thread_time() - used < _REST_S / 2:
            return
