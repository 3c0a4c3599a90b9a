"""What frame logs and flat logs share: one JSON object per line, as people save them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json
from tracekit.trace import limits, lines
from tracekit.trace.format import envelope

FLAT_EVENTS = ("server_content", "tool_call", "tool_result")

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[ -]")


def snake(word: str) -> str:
    return (
        word
        if word.isidentifier() and word.islower()
        else _WORD_BREAK.sub("_", word.strip()).lower()
    )


def record(line: bytes) -> Json:
    """A line with its own keys in snake case. The message inside is left as it is."""
    parsed = envelope.parse_line(line)
    respelled = {snake(key): value for key, value in parsed.items()}
    if len(respelled) < len(parsed):
        raise ValueError("it has one key twice, in different cases")
    return respelled


def is_header(line: Json) -> bool:
    return str(line.get("event")).lower() == "header" and line.get("dir") is None


def has_side(line: Json) -> bool:
    """Whether it is a line of a frame log. A flat log may name sides too, but has other events."""
    sided = str(line.get("dir")).strip().lower() in ("client", "server", "app")
    flat = snake(str(line.get("event"))) in FLAT_EVENTS
    return sided and ("message" in line or ("event" in line and not flat))


def entries(path: Path, convert: Callable[[Json], Entry]) -> Iterator[Entry]:
    """A bad line becomes a gap that names it, and the rest of the file is still read."""
    bad, t_ms, started = 0, None, False
    for number, raw in lines.numbered(path):
        try:
            line = record(raw)
            if not is_header(line):
                entry = convert(line)
                t_ms, started = entry.t_ms, True
                yield entry
            elif started:
                raise TracekitError("a second log starts here; put each in its own file")
        except (limits.OverLimit, TracekitError) as error:
            raise TracekitError(f"{path}: line {number}: {error}") from None
        except ValueError as error:
            bad += 1
            if bad > limits.DAMAGED_LINES:
                problem = f"more than {limits.DAMAGED_LINES} lines are damaged"
                raise TracekitError(f"{path}: line {number}: {problem}") from None
            yield envelope.gap(f"line {number} is damaged: {error}", t_ms)


class OneConversation:
    """Calls of two conversations, read as one, would raise false alarms."""

    def __init__(self) -> None:
        self._trace_id: object = None

    def check(self, line: Json) -> None:
        found = line.get("trace_id")
        self._trace_id = self._trace_id or found
        if found and found != self._trace_id:
            raise TracekitError("a second trace_id starts here; put each trace in its own file")
