"""The recorder's signals about how a connection, or its whole process, came to an end."""

from collections.abc import Callable

from tracekit.protocol.parts.base import Part, part
from tracekit.protocol.shape import Json, Leaf, Shape
from tracekit.protocol.values import count, enum, number


@part
class ProcessEnded(Part):
    """The recording process was ended while this trace was open."""

    kind = "process_ended"
    by: str | None  # sigterm, or crash for an exception that nothing caught


@part
class LeftUnread(Part):
    """The app moved on from a connection without reading the frames after the event's `read`."""

    kind = "left_unread"
    frames: int | None
    close_ms: float | None  # how long its close took, if those frames held it up


@part
class StillOpen(Part):
    """One leg of the call ended some seconds ago, and the other has not. It shows time passing."""

    kind = "still_open"


ENDINGS: dict[str, tuple[dict[str, Shape], Callable[[Json], Part]]] = {
    "process_ended": (
        {"by": Leaf.ENUM},
        lambda line: ProcessEnded((enum(line.get("by")) or "").lower() or None),
    ),
    "still_open": ({}, lambda _: StillOpen()),
    "left_unread": (
        {"frames": Leaf.NUMBER, "close_ms": Leaf.NUMBER},
        lambda line: LeftUnread(count(line.get("frames")), number(line.get("close_ms"))),
    ),
}
