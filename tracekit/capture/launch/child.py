"""Both ends of `tracekit record`: what a Python child is told, and what it reports back.

The notes are a file that every child appends to. Each is a word, a value and a zero byte.
"""

import json
import os
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from tracekit.capture.places import changes
from tracekit.capture.recorder import options, trace_file
from tracekit.capture.recorder.options import Options
from tracekit.trace.format.encoder import Privacy

NOTES = "_TRACEKIT_NOTES"
ORDERS = "_TRACEKIT_ORDERS"


@dataclass(frozen=True)
class Notes:
    pythons: list[str]  # interpreters that started
    tapped: list[str]  # those that imported the SDK or a socket library, and were instrumented
    unable: list[str]  # those that imported one, and could not import tracekit
    traces: list[Path]


def orders_for(chosen: Options, impose: bool) -> str:
    content, keep, seal_to = astuple(chosen.privacy)
    privacy = [content, keep, seal_to.hex() if seal_to else ""]
    return json.dumps([str(chosen.folder), privacy, chosen.tags, impose])


def start(notes: str, orders: str) -> None:
    """Called by `startup/sitecustomize.py`, as soon as such a library has been imported."""
    from tracekit.capture.sdk.patch import instrument_with

    def note_trace(path: Path) -> None:
        # Without O_CREAT: a child may outlive the command that reads its notes.
        with suppress(OSError), os.fdopen(os.open(notes, os.O_WRONLY | os.O_APPEND), "wb") as file:
            file.write(b"trace %s\0" % os.fsencode(path))

    folder, (content, keep, seal_to), tags, impose = json.loads(orders)
    privacy = Privacy(content, tuple(keep), bytes.fromhex(seal_to) or None)
    chosen = Options(Path(folder), privacy, tuple(map(tuple, tags)))
    if impose:
        options.imposed = chosen
        changes.follow(True)
    trace_file.observers.append(note_trace)
    instrument_with(chosen)


def read_notes(path: Path) -> Notes:
    lines = [os.fsdecode(line).partition(" ") for line in path.read_bytes().split(b"\0")]

    def values(word: str) -> list[str]:
        return list(dict.fromkeys(value for first, _, value in lines if first == word))

    traces = list(map(Path, values("trace")))
    return Notes(values("python"), values("tapped"), values("unable"), traces)
