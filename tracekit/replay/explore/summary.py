"""The result of a search, as text and as JSON."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json
from tracekit.replay.explore.recorded import RecordedCall
from tracekit.replay.harness.runner import clock_used
from tracekit.replay.judge.verdict import Verdict
from tracekit.replay.script import steps as s
from tracekit.replay.script.notation import step_lines
from tracekit.text import counted, plain


@dataclass(frozen=True)
class Failure:
    rule: str
    message: str
    at: tuple[Place, ...]
    steps: s.Steps
    scenario: str  # as `tracekit test --scenario` takes it
    verdict: Verdict

    @property
    def in_framework(self) -> bool:
        """Whether the framework's own code does it, whatever the app does."""
        return any(
            one.blames == "framework" for one in self.verdict.findings if one.rule == self.rule
        )

    def as_json(self) -> Json:
        traces = [finding.path for finding in self.verdict.findings if finding.rule == self.rule]
        traces += map(str, self.verdict.outcome.traces)
        return {
            "rule": self.rule,
            "message": self.message,
            "at": [{"file": at.file, "line": at.line, "function": at.function} for at in self.at],
            "steps": len(self.steps),
            "scenario": self.scenario,
            "trace": traces[0] if traces else None,
        }

    def text(self, colour: bool) -> str:
        whose = ", in the framework's own code" * self.in_framework
        size = counted(len(self.steps), "step")
        title = f"── {self.rule}, in {size}{whose} ──\n{plain(self.message)}"
        steps = "\n".join(plain(line, 200) for line in step_lines(self.steps))
        details = f"{self.verdict.details(colour)}\nScenario: {plain(self.scenario)}"
        return "\n\n".join((f"\x1b[1m{title}\x1b[0m" if colour else title, steps, details))


@dataclass
class Exploration:
    seed: int
    recorded: RecordedCall | None = None
    runs: int = 0
    failures: list[Failure] = field(default_factory=list)
    why_real_time: str | None = None
    states: int = 0  # of the reducer
    transitions: int = 0  # pairs of a state and a kind of step
    last_new_state: int = 0  # the run that reached it
    seen_rules: set[str] = field(default_factory=set)  # in any run
    not_checked: Counter[str] = field(default_factory=Counter)  # runs, by the reason
    unconfirmed: list[str] = field(default_factory=list)  # rules that fired once, and not again
    unreported: tuple[str, ...] = ()  # signals that the client lacks
    unfollowed: str | None = None  # why the caller's audio could not be followed
    has_tools: bool = True  # that the user allows
    declared: tuple[str, ...] = ()  # the client's tools
    dialled: str | None = None  # the URL

    def as_json(self) -> Json:
        failures = [failure.as_json() for failure in self.failures]
        return {"runs": self.runs, "seed": self.seed, "failures": failures}

    def text(self, colour: bool = False) -> str:
        blocks = [failure.text(colour) for failure in self.failures]
        return "\n\n".join([*blocks, "\n".join(map(plain, self.summary()))])

    def summary(self) -> Iterator[str]:
        """One sentence for each line."""
        faults = counted(len(self.failures), "fault") if self.failures else "No fault"
        yield f"{faults} in {counted(self.runs, 'order')}, with --seed {self.seed}."
        yield clock_used(self.why_real_time)
        if self.states:
            yield (
                f"Coverage: {self.states} reducer states and {self.transitions} transitions; "
                f"the last new state came in order {self.last_new_state}."
            )
        if flags := " ".join(f"--skip {one.rule}" for one in self.failures if one.in_framework):
            yield f"To leave out what only the framework can fix: {flags}"
        for rule in self.recorded.rules if self.recorded else ():
            if rule in self.seen_rules:
                yield f"The recording's {rule} is still there."
        yield from (f"Not checked: {gap}" for gap in self.gaps())

    def gaps(self) -> Iterator[str]:
        """What a search with no fault cannot vouch for."""
        if self.declared and not self.has_tools:
            flags = shlex.join(word for name in self.declared for word in ("--tool", name))
            yield f"tool calls, because no --tool was named. To let them really run: {flags}"
        if self.unfollowed:
            yield f"what the caller heard: {self.unfollowed}."
        for signal in self.unreported:
            yield f"faults that only {signal} shows. Report it: rec.watch({signal}=lambda: ...)"
        for reason, runs in self.not_checked.most_common():
            yield f"{counted(runs, 'order')}. {reason}"
        for rule in self.unconfirmed:
            yield f"{rule} was seen, and not again when it ran alone: a race, load or the clock."
        if self.recorded and self.recorded.left_out:
            names = ", ".join(self.recorded.left_out)
            yield f"the recording's calls to {names}, which no --tool names."
        for rule in self.recorded.rules if self.recorded else ():
            if rule not in self.seen_rules:
                yield (
                    f"the recording's {rule} did not come again. "
                    "`tracekit replay` says whether it is gone or was not reproduced."
                )
