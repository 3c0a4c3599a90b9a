"""Pipecat: a run of a pipeline worker is one call, as are the bridged workers of one runner.

It listens to the events of the Gemini service and the two transports. An observer would see the
same frames, but later, from another task, and at a cost for every hop of every audio frame.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pipecat.bus import BusBridgeProcessor
from pipecat.frames import frames
from pipecat.pipeline.worker import PipelineWorker
from pipecat.services.google.gemini_live.llm import GeminiLiveLLMService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import BaseTransport
from wrapt import wrap_function_wrapper

from tracekit.capture.caller.room import Room
from tracekit.capture.frameworks import adapters
from tracekit.capture.frameworks.session import FrameworkSession, begin
from tracekit.capture.recorder.warn_once import harmless

_ENDINGS = (frames.EndFrame, frames.CancelFrame)
# A transport's events for someone who has left. In a room, each comes for every participant.
_LEFT = frozenset(
    {
        "on_client_disconnected",
        "on_participant_disconnected",
        "on_participant_left",
        "on_dialin_stopped",
        "on_dialout_stopped",
    }
)

# By worker, and by output transport.
_calls: WeakKeyDictionary[object, FrameworkSession] = WeakKeyDictionary()
_shared: WeakKeyDictionary[object, FrameworkSession] = WeakKeyDictionary()  # by runner
# In the app's handlers of those events, the call that someone has left.
_just_left: ContextVar[FrameworkSession | None] = ContextVar("just_left", default=None)


def attach() -> None:
    wrap_function_wrapper(PipelineWorker, "run", _run)
    wrap_function_wrapper(PipelineWorker, "queue_frame", _queue_frame)
    wrap_function_wrapper(BaseTransport, "_call_event_handler", _transport_event)


async def _run(run: Callable[..., Awaitable[Any]], worker: Any, args: Any, kwargs: Any) -> Any:
    call = _begin(worker)
    if call is None:
        return await run(*args, **kwargs)
    try:
        with call.current():
            return await run(*args, **kwargs)
    finally:
        call.finish()


@harmless
def _begin(worker: Any) -> FrameworkSession | None:
    processors = list(_processors(worker.pipeline))
    if not any(isinstance(one, GeminiLiveLLMService | BusBridgeProcessor) for one in processors):
        return None
    shared = worker.bridged or any(isinstance(one, BusBridgeProcessor) for one in processors)
    call = begin("pipecat", joining=_shared.get(worker.worker_runner) if shared else None)
    if call is None:
        return None
    with call.hooking():
        if shared:
            _shared[worker.worker_runner] = call
        if not worker.bridged:  # an agent behind the bridge can end, and the call go on
            _calls[worker] = call
        if session := getattr(worker, "_conversation_id", None):
            adapters.tag(call.recording, "session", session)
        _listen(call, processors)
    return call


def _processors(pipeline: Any) -> Iterator[Any]:
    for processor in pipeline.processors:
        yield processor
        yield from _processors(processor)


def _listen(call: FrameworkSession, processors: list[Any]) -> None:
    def of(kind: type) -> list[Any]:
        return [processor for processor in processors if isinstance(processor, kind)]

    listener, services = _Listener(call), of(GeminiLiveLLMService)
    for service in services:
        service.add_event_handler("on_before_push_frame", listener.service_pushes)
        service.add_event_handler("on_error", listener.service_fails)
    for output in of(BaseOutputTransport)[:1]:
        output.add_event_handler("on_before_push_frame", listener.output_pushes)
        call.has_output()
        _calls[output], room = call, call.has_room()
        output.add_event_handler("on_before_push_frame", partial(_to_caller, room))
        for microphone in of(BaseInputTransport)[:1]:
            microphone.add_event_handler("on_before_push_frame", partial(_from_caller, room))
    if services and of(BaseInputTransport):
        call.watch(mic=lambda: not any(map(_paused, services)))


@harmless
def _from_caller(room: Room, _input: object, frame: Any) -> None:
    if isinstance(frame, frames.InputAudioRawFrame):
        room.heard(frame.audio, frame.sample_rate, frame.num_channels)


@harmless
def _to_caller(room: Room, _output: object, frame: Any) -> None:
    """The output pushes audio on once it has written it."""
    if isinstance(frame, frames.OutputAudioRawFrame):
        room.played(frame.audio, frame.sample_rate, frame.num_channels)
    elif isinstance(frame, frames.InterruptionFrame):
        room.flushed()


def _paused(service: Any) -> bool:
    return bool(getattr(service, "_audio_input_paused", True))  # it has a setter, but no getter


def _queue_frame(queue: Callable[..., Any], worker: Any, args: Any, kwargs: Any) -> Any:
    if args and isinstance(args[0], _ENDINGS) and (call := _calls.get(worker)):
        if call is _just_left.get():
            call.hang_up("caller")
        call.hang_up("app", drops_speech=isinstance(args[0], frames.CancelFrame))
    return queue(*args, **kwargs)


def _transport_event(fire: Callable[..., Any], transport: Any, args: Any, kwargs: Any) -> Any:
    """An app cancels its worker when the caller leaves, so hear of that before its handlers do."""
    if args and args[0] in _LEFT:
        return _after(_left(transport, *args[1:2]), fire(*args, **kwargs))
    return fire(*args, **kwargs)


async def _after(left: FrameworkSession | None, handlers: Awaitable[Any]) -> Any:
    token = _just_left.set(left)
    try:
        return await handlers
    finally:
        _just_left.reset(token)


@harmless
def _left(transport: Any, who: object = None) -> FrameworkSession | None:
    """With others still in the room, it was the caller only if a handler then ends the call."""
    if call := _calls.get(transport.output()):
        leaver = who.get("id") if isinstance(who, dict) else who
        if all(one in ("local", leaver) for one in _participants(transport)):
            call.hang_up("caller")
    return call


def _participants(transport: Any) -> Iterable[str]:
    """Their ids, as Daily or LiveKit lists them. Other transports have one peer."""
    names = ("participants", "get_participants")
    return next((getattr(transport, name)() for name in names if hasattr(transport, name)), ())


class _Listener:
    """Pipecat calls these at once, in the task that pushes the frame."""

    def __init__(self, call: FrameworkSession) -> None:
        self._recording, self._playback = call.recording, call.playback
        self._running: dict[str, asyncio.Task[Any] | None] = {}  # by call id
        self._interrupted = False

    @harmless
    def service_pushes(self, service: Any, frame: Any) -> None:
        if isinstance(frame, frames.AudioRawFrame):
            if isinstance(frame, frames.TTSAudioRawFrame):
                self._playback.queued(frame.num_frames / frame.sample_rate)
        elif _is_upstream_copy(frame):
            return
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self._recording.mark("user_speech_end")
        elif isinstance(frame, frames.FunctionCallInProgressFrame):
            self._running[frame.tool_call_id] = asyncio.current_task()
            self._recording.mark("tool_started", call_id=frame.tool_call_id)
            handler = _handler(service, frame.function_name)
            adapters.tool_task(self._recording, frame.tool_call_id, function=handler)
        elif isinstance(frame, frames.FunctionCallResultFrame):
            final = frame.properties is None or frame.properties.is_final
            if final and self._running.pop(frame.tool_call_id, None):
                self._recording.mark("tool_finished", call_id=frame.tool_call_id, ok=True)
        elif isinstance(frame, frames.FunctionCallCancelFrame):
            self._running.pop(frame.tool_call_id, None)
            if frame.run_llm:  # which an interruption does not ask for
                self._recording.mark("tool_timeout", call_id=frame.tool_call_id)

    @harmless
    def service_fails(self, _service: object, frame: Any) -> None:
        for call_id, task in list(self._running.items()):
            if task is asyncio.current_task() and frame.exception:
                del self._running[call_id]
                adapters.tool_raised(self._recording, call_id, frame.exception)
                self._recording.mark("tool_finished", call_id=call_id, ok=False)

    @harmless
    def output_pushes(self, _output: object, frame: Any) -> None:
        if isinstance(frame, frames.AudioRawFrame):
            return
        if isinstance(frame, frames.BotStartedSpeakingFrame):
            self._interrupted = False
            self._playback.started()
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            self._playback.stopped(flushed=self._interrupted)
        elif isinstance(frame, frames.EndFrame):  # which follows the last of the speech
            self._playback.stopped(flushed=False)
        elif isinstance(frame, frames.InterruptionFrame):
            self._interrupted = True
            if not self._playback.playing:
                self._playback.stopped(flushed=True)


def _is_upstream_copy(frame: Any) -> bool:
    """A broadcast is two frames, and the one for downstream is made first."""
    return frame.broadcast_sibling_id is not None and frame.broadcast_sibling_id < frame.id


def _handler(service: Any, name: str) -> Any:
    """The app's function, to point at if it returns and never calls back. There is no getter."""
    registered = getattr(service, "_functions", {})
    handler = getattr(registered.get(name) or registered.get(None), "handler", None)
    return getattr(handler, "function", handler)
