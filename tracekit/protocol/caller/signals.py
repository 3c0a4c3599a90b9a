"""The events of the caller's leg: the fields of each, and how it is read."""

from collections.abc import Callable, Iterator
from typing import Any

from tracekit.protocol import parts as p
from tracekit.protocol.shape import Json, Leaf, Shape, items
from tracekit.protocol.values import count, enum, number, string

_SPAN = ("at_ms", "ms", "conn", "from_ms", "to_ms", "quiet_before_ms", "quiet_after_ms")


def _word(line: Json, name: str) -> str | None:
    found = enum(line.get(name))
    return found and found.lower()


def _ms(line: Json, name: str) -> float:
    return max(0, number(line.get(name)) or 0)


def _count(line: Json) -> int:
    return count(line.get("count")) or 1


def _stretches(line: Json) -> Iterator[p.Stretch]:
    byte_rate = count(line.get("byte_rate"))
    columns = (map(number, items(line.get(name))) for name in ("after", "bytes", "db"))
    for after, size, db in zip(*columns, strict=False):
        if byte_rate and after is not None and size and size > 0 and db is not None:
            yield p.Stretch(after, size * 1000 / byte_rate, int(db))


def _spans(line: Json) -> Iterator[p.Span]:
    for span in items(line.get("spans")):
        if isinstance(span, dict):
            at_ms, ms, conn, from_ms, to_ms, before, after = (_ms(span, name) for name in _SPAN)
            flags = span.get("garbled") is True, span.get("foreign") is True
            if ms and to_ms > from_ms:
                yield p.Span(at_ms, ms, int(conn), from_ms, to_ms, before, after, *flags)


def _row(
    kind: type[p.CallerPart], read: Callable[[Json], tuple[Any, ...]], **shape: Shape
) -> tuple[str, tuple[dict[str, Shape], Callable[[Json], p.Part]]]:
    def part(line: Json) -> p.Part:
        return kind(*read(line), ago_ms=_ms(line, "ago_ms"))

    return kind.kind, ({"ago_ms": Leaf.NUMBER, **shape}, part)


_COLUMNS: dict[str, Shape] = dict.fromkeys(("byte_rate", "after", "bytes", "db"), Leaf.NUMBER)
_SPANS: dict[str, Shape] = {
    **dict.fromkeys(_SPAN, Leaf.NUMBER),
    **dict.fromkeys(("garbled", "foreign"), Leaf.PRIVATE),
}

CALLER_SIGNALS = dict(
    (
        _row(
            p.CallerOpen,
            lambda line: (
                *(_word(line, "dialect"), line.get("simulated") is True),
                *(string(line.get("encoding")), count(line.get("rate"))),
            ),
            dialect=Leaf.ENUM,
            encoding=Leaf.NAME,
            rate=Leaf.NUMBER,
        ),
        _row(
            p.CallerAudio,
            lambda line: (_ms(line, "from_ms"), tuple(_stretches(line))),
            from_ms=Leaf.NUMBER,
            **_COLUMNS,
        ),
        _row(
            p.CallerPlayback,
            lambda line: (tuple(_stretches(line)), tuple(_spans(line))),
            spans=_SPANS,
            encoding=Leaf.NAME,
            data=Leaf.BLOB,
            **_COLUMNS,
        ),
        _row(
            p.CallerForwarded,
            lambda line: (tuple(_spans(line)), _ms(line, "unknown_ms")),
            spans=_SPANS,
            unknown_ms=Leaf.NUMBER,
        ),
        _row(
            p.CallerCrossed,
            lambda line: (_word(line, "voice"), _ms(line, "ms")),
            voice=Leaf.ENUM,
            ms=Leaf.NUMBER,
        ),
        _row(p.CallerFlush, lambda _: ()),
        _row(
            p.CallerMark,
            lambda line: (line.get("returned") is True, _count(line)),
            count=Leaf.NUMBER,
        ),
        _row(
            p.CallerMessage,
            lambda line: (_word(line, "by"), _word(line, "means"), _count(line)),
            by=Leaf.ENUM,
            means=Leaf.ENUM,
            count=Leaf.NUMBER,
        ),
        _row(
            p.CallerMalformed,
            lambda line: (_word(line, "fault"), _word(line, "meant"), _count(line)),
            fault=Leaf.ENUM,
            meant=Leaf.ENUM,
            count=Leaf.NUMBER,
        ),
        _row(p.CallerStalled, lambda line: (_ms(line, "ms"),), ms=Leaf.NUMBER),
        _row(
            p.CallerClose,
            lambda line: (_word(line, "by"), count(line.get("code"))),
            by=Leaf.ENUM,
            code=Leaf.NUMBER,
        ),
    )
)
