"""Notices each task that a recorded call creates.

`create_task` is wrapped on the one loop, and only while it has a recorded connection. The task
factory is left alone, because the app may read or replace it at any time.
"""

import asyncio
import weakref
from collections.abc import Callable
from types import CoroutineType
from typing import Any

from tracekit.capture.places import files
from tracekit.capture.places.task_state import Task
from tracekit.capture.places.tool_calls import tasks_of
from tracekit.capture.recorder import recording
from tracekit.capture.recorder.tap import Tap
from tracekit.capture.recorder.warn_once import survive

# `wait_for(anext(...))` may read each frame in a new task. The task that matters is its creator.
creators: "weakref.WeakKeyDictionary[Task, weakref.ref[Task]]" = weakref.WeakKeyDictionary()


def watch(loop: asyncio.AbstractEventLoop, interested: set[Tap]) -> Callable[[], None]:
    """Idle while `interested` is empty. Returns the function that puts the loop back as it was."""
    create, attributes = loop.create_task, getattr(loop, "__dict__", {})
    was_wrapped = "create_task" in attributes

    def create_task(coro: Any, *args: Any, **kwargs: Any) -> Any:
        if not interested:
            return create(coro, *args, **kwargs)
        try:
            adopt = _adopter(loop, coro, interested)  # first, because an eager task starts at once
        except BaseException as error:
            adopt = None
            survive(error, "following a task")
        task = create(coro, *args, **kwargs)
        try:
            if created_at := getattr(task, "_source_traceback", None):  # in asyncio's debug mode
                created_at[:] = [one for one in created_at if one.filename != __file__]
            if adopt:
                adopt(task)
        except BaseException as error:
            survive(error, "following a task")
        return task

    def restore() -> None:
        if attributes.get("create_task") is create_task:
            del attributes["create_task"]
            attributes.update({"create_task": create} if was_wrapped else {})

    attributes["create_task"] = create_task
    return restore


def _adopter(
    loop: asyncio.AbstractEventLoop, coroutine: Any, interested: set[Tap]
) -> Callable[[Task], object] | None:
    creator = asyncio.current_task(loop)
    tap = recording.tap_of(creator)
    if tap is None or tap not in interested:
        return None
    tasks = tasks_of(tap)
    if type(coroutine) is not CoroutineType:
        return (lambda task: creators.setdefault(task, weakref.ref(creator))) if creator else None
    if tasks.open:
        calls, guessed = tasks.identify(coroutine, creator)
        if calls:
            return lambda task: tasks.assign(task, calls, guessed)
    frame = coroutine.cr_frame
    return tasks.follow if frame and files.origin(frame) is files.Origin.APP else None
