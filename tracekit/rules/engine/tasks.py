"""What to say about the task that was working on a call."""

from tracekit.protocol.event import Event
from tracekit.protocol.places import TaskCancelled, TaskFailed, TaskReturned, TaskWaiting
from tracekit.text import duration


def sentence(task: Event | None) -> str:
    """A sentence to add to a message, after a space. Empty if nothing is known of the task."""
    match task and task.parts[0]:
        case TaskFailed() as failed:
            what = failed.exception_type or "an exception"
            verb = "raised" if failed.caught_by else "ended with"
            return f" Its task {verb} {what}{_after(failed.ran_ms)}."
        case TaskCancelled(ran_ms=ms):
            return f" Its task was cancelled{_after(ms)}."
        case TaskReturned(ran_ms=ms):
            return f" Its task returned{_after(ms)}, with no response sent."
        case TaskWaiting(ran_ms=ms):
            return f" Its task was still waiting{_after(ms if ms and ms >= 1 else None)}."
    return ""


def advice(task: Event | None) -> str | None:
    match task and task.parts[0]:
        case TaskFailed():
            return (
                'Catch the tool\'s exception and answer with {"error": ...}, '
                "so that the model can tell the caller."
            )
        case TaskCancelled():
            return "When you cancel a call's task yourself, answer the call with an error."
        case TaskReturned():
            return "Send a response on every path through the task."
        case TaskWaiting():
            return "Give that wait a deadline, and answer with an error when it runs out."
    return None


def _after(ms: float | None) -> str:
    if ms is None:
        return ""
    return " as soon as it started" if ms < 1 else f" {duration(ms)} after it started"
