"""Where the task that reads a connection's frames is, while frames wait for it."""

from collections import Counter

from tracekit.capture.places import new_tasks, stack
from tracekit.capture.places.stack import Stack
from tracekit.capture.places.task_state import State, Task
from tracekit.capture.places.tasks import ToolTasks


class Receiver:
    def __init__(self, tasks: ToolTasks) -> None:
        self.last_read = stack.EMPTY  # the line that took the last turn end or tool call
        self.seen: Counter[State] = Counter()  # during the present wait
        self._tasks = tasks

    def reads_in(self, task: Task) -> Task:
        """Returns the task that counts as the receiver."""
        creator = new_tasks.creators.get(task)
        task = (creator and creator()) or task
        self._tasks.receives(task)
        return task

    def look(self) -> None:
        if self._tasks.receiver:
            self.seen[self._tasks.receiver.state()] += 1

    def explain(self) -> tuple[str | None, Stack]:
        """What the task was doing for most of the wait, and where."""
        if not self.seen:
            return None, self.last_read
        [((how, where), _)] = self.seen.most_common(1)
        self.seen.clear()
        return how, where + self.last_read
