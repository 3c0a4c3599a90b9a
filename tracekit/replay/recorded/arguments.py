"""Real arguments for a trace's calls, in place of placeholders."""

from collections.abc import Iterable, Mapping, Sequence

from tracekit.errors import TracekitError
from tracekit.lifecycle.calls import Call
from tracekit.protocol.shape import Json
from tracekit.trace.redaction.redactor import TOKEN


class RealArguments:
    """A tool's sets go to its distinct calls in turn, so calls that were equal stay equal."""

    def __init__(self, calls: Iterable[Call], given: Mapping[str, Sequence[Json]]) -> None:
        distinct: dict[str, dict[str | None, None]] = {}
        for call in calls:
            distinct.setdefault(call.name, {})[call.args] = None
        if unknown := sorted(set(given) - set(distinct)):
            called = ", ".join(distinct) or "no tool"
            raise TracekitError(f"the trace never calls {unknown[0]}; it calls {called}")
        self._by_call = {
            (name, args): sets[at % len(sets)]
            for name, sets in given.items()
            for at, args in enumerate(distinct[name])
            if sets
        }

    def for_call(self, name: str, recorded: str | None) -> Json | None:
        return self._by_call.get((name, recorded))

    def are_placeholders(self, call: Call) -> bool:
        return self.for_call(call.name, call.args) is None and bool(TOKEN.search(call.args or ""))
