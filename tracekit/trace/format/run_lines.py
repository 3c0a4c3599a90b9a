"""A run of routine frames as one line of a trace, and back."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeGuard

import orjson

from tracekit.protocol import runs
from tracekit.protocol.runs import Run, Template
from tracekit.protocol.shape import Json
from tracekit.trace import limits
from tracekit.trace.format.routine_frames import Measured

_LATEST_MS = 1e15
_INVALID = "it is not a valid run"
_FIELDS = b'"conn":%d,"event":"run","kinds":"%s","times":%s,"bytes":%s,"db":%s'


def columns(frames: Measured, times: Sequence[float], conn: int, at: slice) -> bytes:
    """The fields of the line for a stretch of measured frames, from `conn` to `db`."""
    dumps, kinds = orjson.dumps, frames.kinds[at].encode()
    return _FIELDS % (conn, kinds, dumps(times), dumps(frames.sizes[at]), dumps(frames.levels[at]))


@lru_cache(maxsize=64)
def messages(templates: frozenset[Template]) -> bytes | None:
    """The line's last field. None if frames of one kind differ, and so cannot share a line."""
    pairs = sorted({b'"%s":%s' % (one.kind.encode(), one.text) for one in templates})
    if len(pairs) > len({one.kind for one in templates}):
        return None
    return b',"messages":{%s}' % b",".join(pairs)


def from_line(line: Json, seq: int, conn: int, data: object) -> Run:
    """One parsed line. `data` is its audio, if that is in clear or has been unsealed."""
    times, sizes, levels = (line.get(key) for key in ("times", "bytes", "db"))
    if (
        not (_is_list(times, int, float) and _is_list(sizes, int) and _is_list(levels, int))
        or min(sizes) < 0
    ):
        raise ValueError(_INVALID)
    by_kind = frozenset([orjson.dumps(line.get("messages"))])
    return _run(seq, conn, str(line.get("kinds")), times, sizes, levels, by_kind, data)


def from_text(seq: int, conn: int, *texts: Sequence[bytes]) -> Run:
    """Neighbouring lines as one run, from the text between the brackets of each of their columns.

    Raises ValueError if they are malformed, or do not make one run.
    """
    kinds, times, sizes, levels, audio, by_kind = texts
    join = b",".join
    sized, levelled = join(sizes), join(levels)
    # Far quicker than asking each value for its type.
    if sized.translate(None, b"0123456789,") or levelled.translate(None, b"0123456789,-"):
        raise ValueError(_INVALID)
    timed, counts, peaks = orjson.loads(b"[[%s],[%s],[%s]]" % (join(times), sized, levelled))
    data = orjson.loads(b"[%s]" % join(audio)) if any(audio) else None
    return _run(seq, conn, b"".join(kinds).decode(), timed, counts, peaks, frozenset(by_kind), data)


def _run(
    seq: int,
    conn: int,
    kinds: str,
    times: list[Any],
    sizes: list[int],
    levels: list[int],
    by_kind: frozenset[bytes],
    data: object,
) -> Run:
    templates, letters = _templates(by_kind)
    with suppress(TypeError):  # from a time that is no number
        if (
            0 < len(kinds) == len(times) == len(sizes) == len(levels)
            and not kinds.strip(letters)
            and times == sorted(times)
            and -_LATEST_MS < times[0] <= times[-1] < _LATEST_MS
            and (data is None or (_is_list(data, str) and len(data) == len(kinds)))
        ):
            return _new(Run, (seq, conn, kinds, times, sizes, levels, templates, data))
    raise ValueError(_INVALID)


def _is_list(value: object, *types: type) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and bool(value) and set(map(type, value)).issubset(types)


@lru_cache(maxsize=256)
def _templates(texts: frozenset[bytes]) -> tuple[dict[str, Template], str]:
    found: dict[str, Template] = {}
    for text in texts:
        by_kind = limits.loads(text) if len(text) < 4096 else None
        if not isinstance(by_kind, dict):
            raise ValueError("a run's messages are not valid")
        for kind, message in by_kind.items():
            template = runs.template(kind, orjson.dumps(message))
            if found.setdefault(kind, template).text != template.text:
                raise ValueError("the runs have different messages")
    return found, "".join(found)


_new = tuple.__new__
