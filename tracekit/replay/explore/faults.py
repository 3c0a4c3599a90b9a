"""What went wrong in a run, and whether two runs went wrong in the same way."""

from typing import NamedTuple, TypeAlias

from tracekit.protocol.places import Place
from tracekit.replay.explore.grammar import Order
from tracekit.replay.scenarios.problems import Problem
from tracekit.replay.scenarios.verdict import Result, Verdict
from tracekit.report.causes import diagnose

Key: TypeAlias = tuple[str, Place | None]

_AWKWARD = ("cancel", "handle", "go_away", "close", "send", "expect")


class Fault(NamedTuple):
    rule: str  # or the kind of problem, where no rule describes it
    message: str
    at: tuple[Place, ...]
    is_rule: bool
    is_cause: bool  # nothing else in the run explains it

    @property
    def key(self) -> Key:
        """Equal for runs that show the same bug. Only a crash has the same place in every order."""
        return self.rule, self.at[0] if self.at and self.rule == Problem.CRASH else None


def faults_of(verdict: Verdict) -> list[Fault]:
    """The one that best explains the run comes first."""
    if verdict.result is not Result.FAIL:
        return []
    outcome = verdict.outcome
    # What a rule sees after a crash or a hang follows from that.
    fatal = outcome.kind in (Problem.CRASH, Problem.HANG)
    faults = [
        Fault(one.rule, one.message, one.at, True, one is diagnosis.cause and not fatal)
        for diagnosis in diagnose(verdict.findings)
        for one in diagnosis.findings
    ]
    if outcome.problem:
        explained = outcome.kind == Problem.NO_RESPONSE and bool(faults)
        message = outcome.problem
        if outcome.kind == Problem.CRASH and outcome.exception:
            message = f"The client crashed with {outcome.exception}."
        problem = Fault(str(outcome.kind), message, outcome.at, False, not explained)
        faults.insert(0 if fatal else len(faults), problem)
    suffix = verdict.observed.id_suffix
    return [fault._replace(message=fault.message.replace(suffix, "")) for fault in faults]


def needs_the_events_of(order: Order, other: Order) -> bool:
    """If so, and both are shrunk, it most likely shows another symptom of the other's bug."""
    return frozenset() < _awkward_events(other) <= _awkward_events(order)


def _awkward_events(order: Order) -> frozenset[str]:
    kinds = {step.action for step in order if step.action in _AWKWARD}
    kinds |= {"interrupted" for step in order if step.means("turn", "interrupted")}
    return frozenset(kinds.union(*(step.extras for step in order)))
