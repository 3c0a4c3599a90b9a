"""A scan that can also explain its call, for the debugger and the page."""

from functools import cached_property

from tracekit.protocol.event import Event
from tracekit.report.causes import Diagnosis
from tracekit.report.scan import Scan
from tracekit.why.explanation import Explanation, explain
from tracekit.why.story import Story
from tracekit.why.suspect import Suspect


class ExplainedScan(Scan):
    _explained: tuple[int, Explanation] | None = None  # after so many events

    @cached_property
    def _story(self) -> Story:
        return Story(self.analysis)

    @property
    def explanation(self) -> Explanation:
        """That of `tracekit why`, with no healthy call to compare."""
        if self._explained is None or self._explained[0] != len(self.events):
            self._explained = len(self.events), explain(self._story)
        return self._explained[1]

    def diagnosis_behind(self, suspect: Suspect) -> Diagnosis | None:
        """None if it is an observation, and not a finding."""
        wanted = suspect.rule, suspect.seq
        return next((d for d in self.diagnoses if (d.cause.rule, d.cause.seq) == wanted), None)

    def take(self, whole: Event) -> None:
        story = self._story  # it starts from the state before the first event
        super().take(whole)
        story.observe(self.events[-1], self.analysis.state)
