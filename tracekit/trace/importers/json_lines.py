"""What frame logs and flat logs share: one JSON object per line, as people save them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json
from tracekit.trace import limits, lines
from tracekit.trace.format import envelope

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


def entries(path: Path, convert: Callable[[Json], Entry]) -> Iterator[Entry]:
    """A bad line becomes a gap that names it, and the rest of the file is still read."""
    bad, t_ms = 0, None
    for number, raw in lines.numbered(path):
        try:
            line = record(raw)
            if not is_header(line):
                entry = convert(line)
                t_ms = entry.t_ms
                yield entry
        except (limits.OverLimit, TracekitError) as error:
            raise TracekitError(f"{path}: line {number}: {error}") from None
        except ValueError as error:
            bad += 1
            if bad > limits.DAMAGED_LINES:
                problem = f"more than {limits.DAMAGED_LINES} lines are damaged"
                raise TracekitError(f"{path}: line {number}: {problem}") from None
            yield envelope.gap(f"line {number} is damaged: {error}", t_ms)
