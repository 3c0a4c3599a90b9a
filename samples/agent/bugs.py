"""The agent with one bug at a time, named after the scenario that catches it."""

from collections.abc import Iterable

from google.genai import types

from . import receiver, results
from .agent import Agent
from .tools import Call


class DropsCallsOnTurnComplete(Agent):
    """Clears its calls whenever a turn ends."""

    class Receiver(receiver.Receiver):
        def on_turn_complete(self) -> None:
            super().on_turn_complete()
            for call in self.workers.pending.copy():
                self.workers.cancel(call)


class ResetsOnTurnComplete(Agent):
    """Takes the end of a sentence for the end of the task."""

    class Receiver(DropsCallsOnTurnComplete.Receiver):
        def on_turn_complete(self) -> None:
            super().on_turn_complete()
            self.server.working = False


class TalksOverTheCaller(Agent):
    """Keeps playing what it has queued after a barge-in."""

    class Receiver(receiver.Receiver):
        def on_interrupted(self) -> None:
            pass


class ConfirmsFailures(Agent):
    """Takes any result for a success."""

    class Results(results.Results):
        def on_sent(self, call: Call) -> None:
            super().on_sent(call)
            call.mark("action_confirmed", call_id=call.id, outcome="success")


class ConfirmsWhenTheModelStops(Agent):
    """Takes an idle model for a finished action."""

    class Receiver(receiver.Receiver):
        def on_done(self) -> None:
            super().on_done()
            for call in self.workers.pending:
                call.mark("action_confirmed", call_id=call.id, outcome="success")


class ReadyOnResult(Agent):
    """Takes a finished tool for a finished task."""

    class Results(results.Results):
        def on_sent(self, call: Call) -> None:
            self.server.working = False


class RunsEveryDelivery(Agent):
    """Does not remember which calls it has seen."""

    class Receiver(receiver.Receiver):
        def on_calls(self, requests: list[types.FunctionCall]) -> None:
            self.workers.calls.clear()
            super().on_calls(requests)


class OneCallAtATime(Agent):
    """Has one slot, so a new call replaces the one that is running."""

    class Receiver(receiver.Receiver):
        def on_calls(self, requests: list[types.FunctionCall]) -> None:
            super().on_calls(requests)
            for call in self.workers.pending[: -len(requests)]:
                self.workers.cancel(call)


class IgnoresCancellation(Agent):
    """Lets a cancelled call run, and answers it."""

    class Receiver(receiver.Receiver):
        def on_cancelled(self, call: Call) -> None:
            pass


class FirstCallOnly(Agent):
    """Assumes that a frame holds one call."""

    class Receiver(receiver.Receiver):
        def on_calls(self, requests: list[types.FunctionCall]) -> None:
            super().on_calls(requests[:1])


class IgnoresGoAway(Agent):
    """Stays on a connection until the server cuts it."""

    class Receiver(receiver.Receiver):
        def on_go_away(self, seconds_left: float) -> None:
            pass


class AnswersStaleIds(Agent):
    """Sends the result of an old connection's call as a response on the new one."""

    class Results(results.Results):
        def on_new_connection(self, unanswered: Iterable[Call]) -> None:
            super().on_new_connection([])

        def answerable(self, call: Call) -> bool:
            return True


BUGS: dict[str, type[Agent]] = {
    "delayed-success": ResetsOnTurnComplete,
    "progress-speech": DropsCallsOnTurnComplete,
    "caller-interrupts": TalksOverTheCaller,
    "tool-failure": ConfirmsFailures,
    "idle-before-result": ConfirmsWhenTheModelStops,
    "result-before-idle": ReadyOnResult,
    "duplicate-result": RunsEveryDelivery,
    "competing-actions": OneCallAtATime,
    "cancelled-call": IgnoresCancellation,
    "burst": FirstCallOnly,
    "go-away": IgnoresGoAway,
    "dropped-connection": AnswersStaleIds,
}
