"""LiveKit: an agent session, from `start` to its `close` event, is one call."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from livekit.agents import AgentSession, CloseReason, ToolError, get_job_context
from wrapt import FunctionWrapper, wrap_function_wrapper

from tracekit.capture.frameworks import adapters
from tracekit.capture.frameworks.session import FrameworkSession, begin
from tracekit.capture.recorder.warn_once import harmless

# A voice detector dates the end of speech back by the silence that it waited for. With none,
# LiveKit makes the same event up, dated now, whenever the model ends a turn.
_BACKDATED = 0.15

_calls: WeakKeyDictionary[object, FrameworkSession] = WeakKeyDictionary()  # by session
_tool_tasks: WeakSet[asyncio.Task[Any]] = WeakSet()


def attach() -> None:
    wrap_function_wrapper(AgentSession, "start", _start)
    wrap_function_wrapper(AgentSession, "generate_reply", _generate_reply)
    wrap_function_wrapper(AgentSession, "aclose", _aclose)
    wrap_function_wrapper(AgentSession, "shutdown", _shutdown)


async def _start(start: Callable[..., Awaitable[Any]], session: Any, args: Any, kwargs: Any) -> Any:
    call = None if session in _calls else begin("livekit")
    if call is None:
        return await start(*args, **kwargs)
    _calls[session] = call
    listener = _Listener(call, session)
    with call.hooking():
        listener.listen()
    try:
        with call.current():
            return await start(*args, **kwargs)
    except BaseException:
        listener.stop()
        raise


def _generate_reply(generate: Callable[..., Any], session: Any, args: Any, kwargs: Any) -> Any:
    """The reply's tools run in tasks that start here, which may be outside the session's own."""
    if call := _calls.get(session):
        with call.current():
            return generate(*args, **kwargs)
    return generate(*args, **kwargs)


def _aclose(close: Callable[..., Any], session: Any, args: Any, kwargs: Any) -> Any:
    if call := _calls.get(session):
        call.hang_up("app", drops_speech=True)
    return close(*args, **kwargs)


def _shutdown(shutdown: Callable[..., Any], session: Any, args: Any, kwargs: Any) -> Any:
    if call := _calls.get(session):
        call.hang_up("app", drops_speech=not kwargs.get("drain", True))
    return shutdown(*args, **kwargs)


class _Listener:
    def __init__(self, call: FrameworkSession, session: Any) -> None:
        self._call, self._recording, self._session = call, call.recording, session
        self._room = call.has_room()
        self._output: Any = None
        self._running: dict[str, asyncio.Task[Any] | None] = {}  # by call id
        self._handlers: dict[str, Callable[[Any], None]] = {
            "close": self._closed,
            "agent_state_changed": self._follow_output,
            "speech_created": self._follow_output,
            "conversation_item_added": self._item_added,
            "tool_execution_updated": self._tool_updated,
            "user_state_changed": self._user_state_changed,
        }

    def listen(self) -> None:
        for event, handler in self._handlers.items():
            self._session.on(event, handler)
        if job := get_job_context(required=False):
            # Tags are stored in clear, and the name of a phone call's room holds the number.
            adapters.tag(self._recording, "room", job.job.room.sid)
        heard = self._session.input
        self._call.watch(mic=lambda: heard.audio is not None and heard.audio_enabled)

    @harmless
    def stop(self) -> None:
        if _calls.pop(self._session, None):
            self._call.finish()
            for event, handler in self._handlers.items():
                self._session.off(event, handler)

    @harmless
    def _closed(self, event: Any) -> None:
        with self._call.hooking():
            if event.reason is CloseReason.PARTICIPANT_DISCONNECTED:
                self._call.hang_up("caller")
            elif event.reason is not CloseReason.ERROR and not self._call.ended_by:
                self._call.hang_up("app")
        self.stop()

    @harmless
    def _item_added(self, event: Any) -> None:
        if event.item.type == "agent_handoff":  # in the task that goes on to connect the new agent
            adapters.enter(self._recording)

    @harmless
    def _user_state_changed(self, event: Any) -> None:
        if event.old_state == "speaking" and time.time() - event.created_at > _BACKDATED:
            self._recording.mark("user_speech_end")

    @harmless
    def _tool_updated(self, event: Any) -> None:
        update = event.update
        if update.type == "tool_call_started":
            call_id = update.function_call.call_id
            self._recording.mark("tool_started", call_id=call_id)
            self._running[call_id] = task = _new_task(f"tool_exec_{update.function_call.name}")
            if task:
                adapters.tool_task(self._recording, call_id, task)
        elif update.type == "tool_call_ended":
            task = self._running.pop(update.call_id, None)
            error = task.result() if task and update.status == "error" else None
            if isinstance(error, Exception) and not isinstance(error, ToolError):
                adapters.tool_raised(self._recording, update.call_id, error)
            if update.status != "cancelled":
                ok = update.status == "done"
                self._recording.mark("tool_finished", call_id=update.call_id, ok=ok)

    @harmless
    def _follow_output(self, _event: object) -> None:
        """The output is set during `start`, and an app may change it later."""
        output, playback = self._session.output.audio, self._call.playback
        if output is None or output is self._output:
            return
        self._output = output

        def capture(capture_frame: Callable[..., Any], _: object, args: Any, kwargs: Any) -> Any:
            self._captured(output, *args, **kwargs)
            return capture_frame(*args, **kwargs)

        output.on("playback_started", harmless(lambda event: playback.started()))
        output.on("playback_finished", self._playback_finished)
        output.capture_frame = FunctionWrapper(output.capture_frame, capture)
        self._call.has_output()

    @harmless
    def _playback_finished(self, event: Any) -> None:
        self._call.playback.stopped(event.interrupted)
        if event.interrupted:
            self._room.flushed()

    @harmless
    def _captured(self, output: object, frame: Any) -> None:
        if output is self._output:  # and not one that it has since been put in front of
            self._call.playback.queued(frame.duration)
            self._room.played(frame.data, frame.sample_rate, frame.num_channels)


def _new_task(name: str) -> asyncio.Task[Any] | None:
    """The task that LiveKit has just made for a tool. It returns the tool's exception."""
    for task in asyncio.all_tasks():
        if task.get_name() == name and task not in _tool_tasks:
            _tool_tasks.add(task)
            return task
    return None
