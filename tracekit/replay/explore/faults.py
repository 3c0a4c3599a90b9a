"""What went wrong in a run, and whether two runs went wrong in the same way."""

from typing import NamedTuple, TypeAlias

from tracekit.protocol.places import Place
from tracekit.replay.judge.verdict import Verdict
from tracekit.replay.script import steps as s
from tracekit.report.causes import diagnose
from tracekit.rules.testing.process import Crash

Key: TypeAlias = tuple[str, Place | None]

_ORDINARY = (s.Await, s.Ask, s.Say, s.CallTools, s.EndTurn, s.Pause, s.Finish)


class Fault(NamedTuple):
    rule: str
    message: str
    at: tuple[Place, ...]
    is_cause: bool  # nothing else in the run explains it

    @property
    def key(self) -> Key:
        """Equal for runs that show the same bug. Only a crash has the same place in every order."""
        return self.rule, self.at[0] if self.at and self.rule == Crash.name else None


def faults_of(verdict: Verdict) -> list[Fault]:
    suffix = verdict.observed.id_suffix
    return [
        Fault(one.rule, one.message.replace(suffix, ""), one.at, one is diagnosis.cause)
        for diagnosis in diagnose(verdict.findings)
        for one in diagnosis.findings
    ]


def needs_the_events_of(steps: s.Steps, other: s.Steps) -> bool:
    """If so, and both are shrunk, it most likely shows another symptom of the other's bug."""
    return frozenset() < _awkward_events(other) <= _awkward_events(steps)


def _awkward_events(steps: s.Steps) -> frozenset[str]:
    kinds = {step.key for step in steps if not isinstance(step, _ORDINARY)}
    kinds |= {step.how for step in steps if isinstance(step, s.EndTurn)} & {"interrupted"}
    return frozenset(kinds.union(*(getattr(step, "extras", ()) for step in steps)))
