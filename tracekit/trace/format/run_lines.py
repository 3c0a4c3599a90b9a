"""A run of routine frames as one line of a trace, and back."""

from collections.abc import Sequence
from functools import lru_cache

import orjson

from tracekit.protocol import runs
from tracekit.protocol.runs import Run, Template
from tracekit.protocol.shape import Json
from tracekit.trace import limits

_LATEST_MS = 1e15
_MOST_FRAMES = 100
_MOST_DATA = limits.MIB
_FIELDS = b'"conn":%d,"event":"run","kinds":"%s","times":%s,"bytes":%s,"db":%s'


class RunBuilder:
    """Collects the frames of one line."""

    def __init__(self, seq: int, conn: int) -> None:
        self.seq, self._conn = seq, conn
        self.times: list[float] = []
        self.data: list[bytes] = []
        self._kinds = ""
        self._sizes: list[int] = []
        self._levels: list[int] = []
        self._templates: dict[str, Template] = {}
        self._stored = 0

    def add(
        self,
        seq: int,
        t_ms: float,
        conn: int,
        template: Template,
        size: int,
        level: int,
        data: bytes | None,
    ) -> bool:
        """False if the frame has to start another line."""
        times, kind = self.times, template.kind
        if times and not (
            conn == self._conn
            and t_ms >= times[-1]
            and seq - self.seq == len(times) < _MOST_FRAMES
            and self._stored < _MOST_DATA
        ):
            return False
        if self._templates.setdefault(kind, template) is not template:
            return False
        times.append(t_ms)
        self._kinds += kind
        self._sizes.append(size)
        self._levels.append(level)
        if data is not None:
            self.data.append(data)
            self._stored += size
        return True

    def columns(self) -> bytes:
        dumps, kinds = orjson.dumps, self._kinds.encode()
        numbers = dumps(self.times), dumps(self._sizes), dumps(self._levels)
        return _FIELDS % (self._conn, kinds, *numbers)

    def messages(self) -> bytes:
        return _messages(*self._templates.values())

    def audio(self) -> bytes:
        """The base64 of each frame, as a JSON list."""
        return b'["%s"]' % b'","'.join(self.data)


@lru_cache(maxsize=64)
def _messages(*templates: Template) -> bytes:
    pairs = sorted(b'"%s":%s' % (one.kind.encode(), one.text) for one in templates)
    return b',"messages":{%s}' % b",".join(pairs)


def from_line(line: Json, seq: int, conn: int, data: object) -> Run:
    """One parsed line. `data` is its audio, if that is in clear or has been unsealed."""
    times, sizes, levels = (orjson.dumps(line.get(key))[1:-1] for key in ("times", "bytes", "db"))
    kinds, messages = str(line.get("kinds")).encode(), orjson.dumps(line.get("messages"))
    audio = b"" if data is None else orjson.dumps(data)[1:-1]
    return from_text(seq, conn, [kinds], [times], [sizes], [levels], [audio], [messages])


def from_text(seq: int, conn: int, *columns: Sequence[bytes]) -> Run:
    """Neighbouring lines as one run, from the text between the brackets of each of their columns.

    Raises ValueError if they are malformed, or do not make one run.
    """
    kinds_text, times_text, sizes_text, levels_text, data_text, messages = columns
    join = b",".join
    kinds, sized, levelled = b"".join(kinds_text).decode(), join(sizes_text), join(levels_text)
    templates, letters = _templates(frozenset(messages))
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
def _templates(messages: frozenset[bytes]) -> tuple[dict[str, Template], str]:
    found: dict[str, Template] = {}
    for text in messages:
        by_kind = limits.loads(text) if len(text) < 4096 else None
        if not isinstance(by_kind, dict):
            raise ValueError("a run's messages are not valid")
        for kind, message in by_kind.items():
            template = runs.template(kind, orjson.dumps(message))
            if found.setdefault(kind, template).text != template.text:
                raise ValueError("the runs have different messages")
    return found, "".join(found)


_new = tuple.__new__
