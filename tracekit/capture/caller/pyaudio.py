"""PyAudio: each stream reports what is read from it and written to it, or passes its callback."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from wrapt import wrap_function_wrapper

from tracekit.capture.caller.sound_card import Stream, card, coding
from tracekit.capture.recorder import options
from tracekit.capture.recorder.warn_once import harmless

_OURS = "_tracekit_stream"
_ENCODINGS = {8: "pcm16", 1: "float32"}  # paInt16 and paFloat32
_Method = Callable[..., Any]


def attach(module: ModuleType) -> None:
    if options.imposed:  # a test's own caller stands in for the library
        return
    kind = getattr(module.PyAudio, "Stream", None) or module.Stream
    for name, wrapper in ("__init__", _open), ("read", _read), ("write", _write), ("close", _close):
        wrap_function_wrapper(kind, name, wrapper)
    card.plug_in()


def _open(initialise: _Method, stream: Any, args: Any, kwargs: Any) -> None:
    ours = Stream()
    setattr(stream, _OURS, ours)
    given = _arguments(initialise, args, kwargs) or {}
    if callable(callback := given.get("stream_callback")):
        args, kwargs = (), given | {"stream_callback": _reporting(callback, ours)}
    _opened(ours, given)  # first, because its callback starts at once
    try:
        initialise(*args, **kwargs)
    except BaseException:
        ours.closed()
        raise


@harmless
def _arguments(initialise: _Method, args: Any, kwargs: Any) -> dict[str, Any]:
    return inspect.signature(initialise).bind(*args, **kwargs).arguments


@harmless
def _opened(ours: Stream, given: dict[str, Any]) -> None:
    both = coding(_ENCODINGS.get(given["format"]), given["rate"], given["channels"])
    ours.opened(both if given.get("input") else None, both if given.get("output") else None)


def _reporting(callback: _Method, ours: Stream) -> _Method:
    def reporting(heard: bytes | None, *more: Any) -> Any:
        ours.read(heard)
        result = callback(heard, *more)
        if type(result) is tuple and result:
            ours.written(result[0])
        return result

    return reporting


def _read(read: _Method, stream: Any, args: Any, kwargs: Any) -> Any:
    heard = read(*args, **kwargs)
    getattr(stream, _OURS, _UNSEEN).read(heard)
    return heard


def _write(write: _Method, stream: Any, args: Any, kwargs: Any) -> Any:
    getattr(stream, _OURS, _UNSEEN).written(args[0] if args else kwargs.get("frames"))
    return write(*args, **kwargs)


def _close(close: _Method, stream: Any, args: Any, kwargs: Any) -> Any:
    getattr(stream, _OURS, _UNSEEN).closed()
    return close(*args, **kwargs)


_UNSEEN = Stream()  # for one that was opened before recording began
