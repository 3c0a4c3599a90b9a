"""Places in the app's code, and the signals that say what that code was doing.

A signal's places are on its event, as `Event.at`.
"""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

from tracekit.protocol.parts import CallerPlace, Part
from tracekit.text import duration


class Place(NamedTuple):
    file: str  # relative to the app's working folder, or else to its entry in sys.path
    line: int
    function: str
    checksum: str | None = None  # of the app's source file when it ran; a library's has none


def checksum(source: bytes) -> str:
    """Changes when a file is edited, but not when it is checked out with other line endings."""
    lines = source.splitlines()
    return format(zlib.crc32(b"\n".join(lines)), "08x")


@dataclass(frozen=True, slots=True)
class TaskReport(Part):
    """What became of a task. With neither `call_id` nor `tool`, it was not working on a call."""

    call_id: str | None
    tool: str | None
    ran_ms: float | None


@dataclass(frozen=True, slots=True)
class TaskFailed(TaskReport):
    kind = "task_failed"
    exception_type: str | None
    caught_by: str | None  # "app" or "framework"; None if the exception ended the task


@dataclass(frozen=True, slots=True)
class TaskWaiting(TaskReport):
    kind = "task_waiting"


@dataclass(frozen=True, slots=True)
class TaskCancelled(TaskReport):
    kind = "task_cancelled"


@dataclass(frozen=True, slots=True)
class TaskReturned(TaskReport):
    """It ended normally, and the call is still open."""

    kind = "task_returned"


TASK_REPORTS = (TaskFailed, TaskWaiting, TaskCancelled, TaskReturned)


@dataclass(frozen=True, slots=True)
class LoopBlocked(Part):
    kind = "loop_blocked"
    blocked_ms: float | None
    by: str | None  # "self", or "neighbour" for another conversation; None for code of neither
    neighbour: str | None  # that conversation's trace id
    ongoing: bool = False  # written during a long block; another signal follows if it ends


@dataclass(frozen=True, slots=True)
class AppException(Part):
    """An exception left the `connect` block."""

    kind = "app_exception"
    exception_type: str | None


@dataclass(frozen=True, slots=True)
class AppLog(Part):
    kind = "app_log"
    level: str | None  # "warning", "error" or "critical"
    logger: str | None
    text: str | None
    exception_type: str | None


_CALLER_DEALINGS: dict[str | None, str] = {
    "read": "reads from the caller",
    "audio": "sends audio to the caller",
    "flush": "flushes the caller's player",
    "hang_up": "sees the caller's line close",
}


def describe(part: Part) -> str | None:
    """A line for the timeline, if the part is one of these."""
    match part:
        case TaskReport():
            raised = f": {part.exception_type}" if isinstance(part, TaskFailed) else ""
            call = " ".join(filter(None, (part.tool, part.call_id)))
            return part.kind.replace("_", " ") + raised + (f" ({call})" if call else "")
        case LoopBlocked():
            by = " by a neighbour" if part.by == "neighbour" else ""
            return f"event loop blocked for {duration(part.blocked_ms)}{by}"
        case CallerPlace():
            return f"app {_CALLER_DEALINGS.get(part.what, 'sends a message to the caller')}"
        case AppException():
            return f"exception left connect: {part.exception_type}"
        case AppLog():
            raised = f" ({part.exception_type})" if part.exception_type else ""
            return f"log {part.level} {part.logger}{raised}: {part.text}"
    return None
