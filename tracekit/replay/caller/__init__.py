"""The caller, as tracekit plays it: dials the app, speaks and listens.

    caller       one call: its microphone, its player and its end
    line         the socket, and what to say when the app does not answer
    speech       synthetic speech for both ends, and the means to follow it
    templates    a dialect's frames, filled in
    caller_file  a dialect by its name, or from a file that describes it
    devices      stand-ins for PyAudio and sounddevice, which are this same caller

It uses only asyncio and `time.monotonic`, so it runs on the virtual clock.
"""

from tracekit.replay.caller.caller import Caller
from tracekit.replay.caller.caller_file import dialect_named
from tracekit.replay.caller.line import NotAnswered
from tracekit.replay.caller.speech import Speech, Voice

__all__ = ["Caller", "NotAnswered", "Speech", "Voice", "dialect_named"]
