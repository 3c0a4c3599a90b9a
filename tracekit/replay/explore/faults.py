"""What went wrong in a run, and whether two runs went wrong in the same way."""

from typing import NamedTuple

from tracekit.protocol.places import Place
from tracekit.replay.scenarios.problems import Problem
from tracekit.replay.scenarios.verdict import Result, Verdict
from tracekit.report.causes import diagnose


class Fault(NamedTuple):
    rule: str  # or the kind of problem, where no rule describes it
    message: str
    at: tuple[Place, ...]
    is_rule: bool

    @property
    def key(self) -> tuple[str, Place | None]:
        """Equal for runs that show the same bug."""
        return self.rule, self.at[0] if self.at else None


def faults_of(verdict: Verdict) -> list[Fault]:
    """The one that best explains the run comes first."""
    if verdict.result is not Result.FAIL:
        return []
    outcome, suffix = verdict.outcome, verdict.observed.id_suffix

    def fault(rule: str, message: str, at: tuple[Place, ...], is_rule: bool) -> Fault:
        return Fault(rule, message.replace(suffix, ""), at, is_rule)

    causes_first = (one for diagnosis in diagnose(verdict.findings) for one in diagnosis.findings)
    faults = [fault(one.rule, one.message, one.at, True) for one in causes_first]
    if outcome.problem:
        problem = fault(str(outcome.kind), outcome.problem, outcome.at, False)
        # What a rule sees after a crash or a hang follows from that.
        faults.insert(0 if outcome.kind in (Problem.CRASH, Problem.HANG) else len(faults), problem)
    return faults
