"""sounddevice: each stream reports what is read from it and written to it, or passes its callback.

Its six classes share one constructor, and call each other's `read` and `write`. So those are
wrapped on the stream itself, where each call is seen once.
"""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

from wrapt import wrap_function_wrapper

from tracekit.capture.caller.sound_card import Stream, card, coding
from tracekit.capture.recorder import options
from tracekit.capture.recorder.warn_once import harmless

_ENCODINGS = {"int16": "pcm16", "float32": "float32"}
_Method = Callable[..., Any]


def attach(module: ModuleType) -> None:
    if not options.imposed:  # a test's own caller stands in for the library
        wrap_function_wrapper(module._StreamBase, "__init__", _open)
        card.plug_in()


def _open(initialise: _Method, stream: Any, args: Any, kwargs: Any) -> None:
    ours, kind = Stream(), kwargs.get("kind")
    listens, plays = kind in ("input", "duplex"), kind in ("output", "duplex")
    if kwargs.get("wrap_callback") and (callback := kwargs.get("callback")):
        kwargs = kwargs | {"callback": _reporting(callback, ours, listens, plays)}
    initialise(*args, **kwargs)
    _opened(stream, ours, listens, plays)


def _reporting(callback: _Method, ours: Stream, listens: bool, plays: bool) -> _Method:
    def reporting(*arguments: Any) -> Any:
        if listens:
            ours.read(arguments[0])
        try:
            return callback(*arguments)
        finally:  # CallbackStop still has its last block played
            if plays:
                ours.written(arguments[listens])

    return reporting


@harmless
def _opened(stream: Any, ours: Stream, listens: bool, plays: bool) -> None:
    def way(index: int) -> Any:
        dtype, channels = (
            one[index] if listens and plays else one for one in (stream.dtype, stream.channels)
        )
        return coding(_ENCODINGS.get(str(dtype)), stream.samplerate, channels)

    ours.opened(way(0) if listens else None, way(1) if plays else None)
    if listens:
        _tell(stream, "read", after=lambda result: ours.read(result[0]))
    if plays:
        _tell(stream, "write", before=lambda data=None, *_, **__: ours.written(data))
    _tell(stream, "abort", before=lambda *_, **__: ours.aborted())
    _tell(stream, "close", before=lambda *_, **__: ours.closed())


def _tell(
    stream: Any, name: str, before: _Method | None = None, after: _Method | None = None
) -> None:
    method = getattr(stream, name)

    @wraps(method)
    def telling(*args: Any, **kwargs: Any) -> Any:
        if before:
            before(*args, **kwargs)
        result = method(*args, **kwargs)
        if after:
            after(result)
        return result

    setattr(stream, name, telling)
