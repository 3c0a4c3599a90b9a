"""A run of routine frames as one line of a trace, and back."""

from collections.abc import Sequence
from functools import lru_cache

import orjson

from tracekit.protocol import runs
from tracekit.protocol.runs import Run, Template
from tracekit.protocol.shape import Json
from tracekit.trace import limits
from tracekit.trace.format.routine_frames import Measured

_LATEST_MS = 1e15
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
    times, sizes, levels = (orjson.dumps(line.get(key))[1:-1] for key in ("times", "bytes", "db"))
    kinds, by_kind = str(line.get("kinds")).encode(), orjson.dumps(line.get("messages"))
    audio = b"" if data is None else orjson.dumps(data)[1:-1]
    return from_text(seq, conn, [kinds], [times], [sizes], [levels], [audio], [by_kind])


def from_text(seq: int, conn: int, *texts: Sequence[bytes]) -> Run:
    """Neighbouring lines as one run, from the text between the brackets of each of their columns.

    Raises ValueError if they are malformed, or do not make one run.
    """
    kinds_text, times_text, sizes_text, levels_text, data_text, messages_text = texts
    join = b",".join
    kinds, sized, levelled = b"".join(kinds_text).decode(), join(sizes_text), join(levels_text)
    templates, letters = _templates(frozenset(messages_text))
    try:
        times, sizes, levels = orjson.loads(
            b"[[%s],[%s],[%s]]" % (join(times_text), sized, levelled)
        )
        data = orjson.loads(b"[%s]" % join(data_text)) if any(data_text) else None
        if (
            0 < len(kinds) == len(times) == len(sizes) == len(levels)
            and not (kinds.strip(letters) or sized.translate(None, b"0123456789,"))
            and not levelled.translate(None, b"0123456789,-")
            and times == sorted(times)
            and -_LATEST_MS < times[0] <= times[-1] < _LATEST_MS
            and (data is None or (len(data) == len(kinds) and set(map(type, data)) == {str}))
        ):
            return _new(Run, (seq, conn, kinds, times, sizes, levels, templates, data))
    except (TypeError, ValueError):
        pass
    raise ValueError("it is not a valid run")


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
