"""Trace capture and replay debugger for Gemini Live voice agents.

The names in `__all__` are the public API. Every submodule is private. Each name loads on first
use, because this package is imported inside production voice servers.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tracekit._version import __version__
from tracekit.errors import TracekitError

if TYPE_CHECKING:
    from tracekit.analysis.loaded import check, load
    from tracekit.capture.recorder.recording import conversation, recording
    from tracekit.capture.sdk.patch import instrument, wrap
    from tracekit.index.connection import connect

__all__ = [
    "TracekitError",
    "__version__",
    "check",
    "connect",
    "conversation",
    "instrument",
    "load",
    "recording",
    "wrap",
]

_HOMES = {
    "check": "analysis.loaded",
    "load": "analysis.loaded",
    "conversation": "capture.recorder.recording",
    "recording": "capture.recorder.recording",
    "instrument": "capture.sdk.patch",
    "wrap": "capture.sdk.patch",
    "connect": "index.connection",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tracekit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"tracekit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
