"""What changes inside every Python under test, so that an app runs here as it is.

    guard      sends each Live connection to the local server, whatever URL the code names
    ports      keeps the app's listeners on loopback and off busy ports, and notes where they are
    ports.cjs  does that in Node
    routes     finds the WebSocket routes behind a listener
    audio      stands in for PyAudio and sounddevice
    patching   wraps a library's function as soon as that library is imported

That Python may lack tracekit, so `sitecustomize` loads this package by its path. It therefore
imports only the standard library and itself. Its state is in the environment, which children
inherit, and it does nothing while the variables are unset.
"""

import sys

from . import audio, guard, patching, ports

__all__ = ["audio", "guard", "install", "ports"]


def install() -> None:
    """Safe to call again."""
    patching.apply()
    if audio.finder not in sys.meta_path:
        sys.meta_path.insert(0, audio.finder)
