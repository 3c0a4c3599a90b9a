"""Places in the app's code, and the signals that say what that code was doing.

A signal's places are on its event, as `Event.at`.
"""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

from tracekit.protocol.parts import Part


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
