"""Who listens to a tap, and in what order."""

import asyncio

from tracekit.capture.places import logs, stack, ticker
from tracekit.capture.places.getters import Getters
from tracekit.capture.places.receiver import Receiver
from tracekit.capture.places.task_state import exception_fields
from tracekit.capture.places.tool_calls import ToolCalls
from tracekit.capture.recorder.recording import Conversation
from tracekit.capture.recorder.tap import Listeners, Tap
from tracekit.capture.recorder.watch import Watch


def listen(tap: Tap, fileno: int, watch: Watch, conversation: Conversation | None) -> None:
    """`fileno` is the socket's, and `watch` holds the getters that the app gives for it."""
    loop = ticker.of(tap.loop)
    calls = ToolCalls(tap, loop.following_tasks, not (conversation and conversation.has_adapter))
    receiver = Receiver(tap, calls.tasks, loop)
    getters = Getters(tap, watch, conversation, calls.dropped)

    def raised(error: Exception) -> None:
        loop.running_again()
        calls.tasks.raised(error, asyncio.current_task(tap.loop))
        tap.mark("app_exception", exception_fields(error), stack.raised(error))

    tap.on = Listeners(
        sending=(lambda _: getters.sample(), calls.sending),
        arrived=(calls.arrived,),
        reading=(receiver.reading, calls.reading, getters.sample),
        read=(receiver.read, calls.read),
        asked=(getters.sample,),
        tick=(getters.sample, calls.tick, receiver.tick),
        raised=(raised,),
        replaced=(receiver.replaced,),
        leaving=(
            *(loop.running_again, getters.sample, calls.report, receiver.leaving),
            *(lambda: loop.remove(tap), calls.stop, getters.stop),
        ),
        closing=(calls.report,),
        gone=(receiver.gone,),
    )
    loop.add(tap, fileno)
    logs.install()
