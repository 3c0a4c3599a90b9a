"""ADK: one `run_live` is one call, with every agent that it is transferred to.

ADK plays no audio itself, so it has no playback to report.
"""

import asyncio
import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from google.adk.agents import LiveRequestQueue
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.runners import Runner
from wrapt import wrap_function_wrapper

from tracekit.capture.caller import line
from tracekit.capture.frameworks import adapters
from tracekit.capture.frameworks.session import FrameworkSession, Side, begin
from tracekit.capture.recorder.recording import recording
from tracekit.capture.recorder.warn_once import harmless

_NAME = "tracekit"

_calls: WeakKeyDictionary[object, FrameworkSession] = WeakKeyDictionary()  # by request queue
# The call whose tools run in this task, or whose events it reads. Tasks that it starts inherit it.
_answering: ContextVar[FrameworkSession | None] = ContextVar("answering", default=None)
_unhandled: dict[object, Callable[[], object]] = {}  # reports of exceptions, by task


def attach() -> None:
    wrap_function_wrapper(Runner, "run_live", _run_live)
    wrap_function_wrapper(LiveRequestQueue, "close", _close)
    for name in [name for name in vars(LiveRequestQueue) if name.startswith("send")]:
        wrap_function_wrapper(LiveRequestQueue, name, _send)


async def _run_live(
    run: Callable[..., AsyncGenerator[Any, None]], runner: Any, args: Any, kwargs: Any
) -> AsyncGenerator[Any, None]:
    call = _begin(runner, kwargs)
    _answering.set(call)
    try:
        async with aclosing(run(*args, **kwargs)) as events:
            while True:
                with call.current() if call else nullcontext():  # not while the app has the event
                    try:
                        event = await anext(events)
                    except StopAsyncIteration:
                        return
                yield event
    finally:
        _answering.set(None)
        if call:
            call.finish()


def _begin(runner: Any, arguments: dict[str, Any]) -> FrameworkSession | None:
    if call := begin("adk"):
        with call.hooking():
            if runner.plugin_manager.get_plugin(_NAME) is None:
                # First, because a plugin that returns a value hides the event from later ones.
                runner.plugin_manager.plugins.insert(0, _Plugin(_NAME))
            _calls[arguments["live_request_queue"]] = call
            session = arguments.get("session_id") or arguments["session"].id
            adapters.tag(call.recording, "session", session)
    return call


def _send(send: Callable[..., Any], queue: Any, args: Any, kwargs: Any) -> Any:
    """The app sends from a task of its own, where `recording()` must find the call too."""
    if call := _calls.get(queue):
        adapters.works_for(call.recording)
    return send(*args, **kwargs)


def _close(close: Callable[..., Any], queue: Any, args: Any, kwargs: Any) -> Any:
    if call := _calls.pop(queue, None):
        call.hang_up(_who_hung_up(call))
    return close(*args, **kwargs)


@harmless
def _who_hung_up(call: FrameworkSession) -> Side | None:
    """A server closes the queue however a call ends, so that alone says nothing.

    It was the app if it closed the caller's socket, or closes the queue from a tool or in answer
    to an event. An exception on its way out may be the caller's leaving, on some other transport.
    """
    if side := line.closed_by():
        return "app" if side == "app" else "caller"
    if sys.exception():
        return None
    return "app" if call is _answering.get() else None


class _Plugin(BasePlugin):  # type: ignore[misc]
    """ADK calls these in the tool's own task. They return None, which changes nothing."""

    async def before_tool_callback(self, *, tool_context: Any, **_: object) -> None:
        _started(tool_context)

    async def after_tool_callback(self, *, tool_context: Any, **_: object) -> None:
        _returned(tool_context)

    async def on_tool_error_callback(self, *, tool_context: Any, error: Any, **_: object) -> None:
        _raised(tool_context, error)


@harmless
def _started(context: Any) -> None:
    recording().mark("tool_started", call_id=context.function_call_id)
    adapters.tool_task(recording(), context.function_call_id)


@harmless
def _returned(context: Any) -> None:
    # After an exception, this means that one of the app's callbacks has turned it into a result.
    if not _unhandled.pop(asyncio.current_task(), None):
        recording().mark("tool_finished", call_id=context.function_call_id, ok=True)


@harmless
def _raised(context: Any, error: BaseException) -> None:
    task, call_id = asyncio.current_task(), context.function_call_id
    if task and isinstance(error, Exception):  # and not a cancellation
        recording().mark("tool_finished", call_id=call_id, ok=False)
        _unhandled[task] = partial(adapters.tool_raised, recording(), call_id, error)
        task.add_done_callback(_report_if_unhandled)


def _report_if_unhandled(task: object) -> None:
    if report := _unhandled.pop(task, None):
        report()
