"""What a framework's adapter can tell the recorder, beyond `watch` and `mark`."""

import asyncio
from collections.abc import Mapping

from tracekit.capture.places import stack
from tracekit.capture.places.calls import OpenCall
from tracekit.capture.places.task_state import Task, exception_fields
from tracekit.capture.places.tool_calls import tasks_of
from tracekit.capture.recorder import recording
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.recording import Conversation, Recording
from tracekit.capture.recorder.tap import Tap, open_taps
from tracekit.capture.recorder.warn_once import harmless


def begin(tags: Mapping[str, object] | None = None) -> Conversation:
    """Start a conversation in this context, or join the app's own. `finish` it once."""
    inside = recording.current_conversation.get()
    if inside is None or not inside.holders:
        inside = recording.callers_conversation() or Conversation(TraceBuffer())
    inside.has_adapter = True
    inside.hold()
    enter(inside)
    for name, value in (tags or {}).items():
        tag(inside, name, value)
    return inside


def enter(conversation: Conversation) -> None:
    """Make it current in this task, and in those that this task creates."""
    recording.current.set(conversation)
    recording.current_conversation.set(conversation)


def works_for(conversation: Conversation) -> None:
    """This task sends for the call, so `recording()` in it gives the call's. Cheap to repeat."""
    if recording.sending_for.get() is not conversation:
        recording.sending_for.set(conversation)


def finish(conversation: Conversation) -> None:
    conversation.release()
    if not conversation.holders and recording.current_conversation.get() is conversation:
        recording.current.set(recording.INERT)
        recording.current_conversation.set(None)


@harmless
def tag(handle: Recording, name: str, value: object) -> None:
    if buffer := recording.buffer_and_tap(handle)[0]:
        buffer.tag(name, value)


def watch_by_default(handle: Recording, getters: Mapping[str, object]) -> None:
    """`watch`, for the values that the app does not watch itself."""
    recording.add_getters(handle, getters, by_default=True)


@harmless
def mark_here(handle: Recording, name: str, /, **fields: object) -> None:
    """`mark`, with the lines of the app that led to this call."""
    buffer, tap = recording.buffer_and_tap(handle)
    if buffer:
        recording.signal(buffer, tap, name, fields, stack.here())


@harmless
def tool_task(
    handle: Recording, call_id: str, task: Task | None = None, function: object = None
) -> None:
    """This task, by default the current one, runs the call.

    `function` is the app's handler. Its first line is named when the task is not inside it.
    """
    task, found = task or asyncio.current_task(), _open_call(handle, call_id)
    if task and found:
        tap, call = found
        recording.serves(task, tap)
        tasks_of(tap).assign(task, [call]).function = stack.defined(function)


@harmless
def tool_raised(handle: Recording, call_id: str, error: BaseException) -> None:
    """The app's tool raised this, and the framework caught it."""
    buffer, tap = recording.buffer_and_tap(handle)
    if found := _open_call(handle, call_id):
        tasks_of(found[0]).failed(found[1], error, None, "framework")
    elif buffer:
        body = {"call_id": call_id, **exception_fields(error), "caught_by": "framework"}
        recording.signal(buffer, tap, "task_failed", body, stack.raised(error))


def _open_call(handle: Recording, call_id: str) -> tuple[Tap, OpenCall] | None:
    buffer = recording.buffer_and_tap(handle)[0]
    taps = open_taps.get(buffer, ()) if buffer else ()
    found = ((tap, call) for tap in taps for call in tasks_of(tap).open if call.id == call_id)
    return next(found, None)
