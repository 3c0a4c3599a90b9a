"""The findings and the observations of one call, ranked."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from tracekit.analysis.records import place_records
from tracekit.lifecycle.outcome import Outcome
from tracekit.protocol.shape import Json
from tracekit.report.causes import Diagnosis, diagnose
from tracekit.report.diagnostics import MOST_PLACES
from tracekit.report.setup import setup_line
from tracekit.report.waits import Share, prompt_sizes, shares
from tracekit.rules.engine.finding import Finding, Severity
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import plain
from tracekit.why import asked, delays, endings, marks, memory, repeats, words
from tracekit.why.differences import as_suspects, differences
from tracekit.why.story import Story
from tracekit.why.suspect import Suspect, Weight

MOST_SUSPECTS = 8
MOST_NOTES = 3
MOST_OWNERS = 12
MOST_PROMPTS = 12
LONGEST_TEXT = 600

_NUMBER = re.compile(r"[\d.,]+ ?(m?s\b)?")

# Among suspects of one weight, a cause comes before what it would lead to.
_OBSERVATIONS: tuple[Callable[[Story], Iterator[Suspect]], ...] = (
    *(asked.missing_transcripts, asked.missing_speech, asked.ignored_manual_turns),
    *(asked.needless_marks, memory.forgotten_conversation, memory.lost_settings),
    *(memory.shrunken_prompt, memory.lost_microphone),
    *(words.named_but_not_called, words.placeholders, words.wrong_script, asked.odd_calls),
    *(repeats.own_echo, repeats.sent_twice, repeats.within_a_turn, repeats.across_turns),
    endings.left_before_the_reply,
    *(marks.poor_microphone, marks.misplaced_marks, marks.early_replies),
    *(marks.missed_interruptions, marks.needless_interruptions),
    *(delays.growing_prompt, delays.slow_speech, delays.long_waits),
    *(asked.large_frames, asked.unanswered_setup, marks.ignored_words, repeats.second_answers),
    *(endings.failed_tools, endings.bad_ending, endings.logged_errors),
)


@dataclass(frozen=True)
class Explanation:
    story: Story
    outcome: Outcome
    suspects: list[Suspect]  # the likeliest first
    notes: list[Suspect]  # what healthy calls have too; only if there is no suspect
    waits: list[Share]
    against: Story | None

    @property
    def setup(self) -> str | None:
        setup = self.story.setup
        return setup and setup_line(setup.event, setup.fields, self.story.analysis.state)

    @property
    def model(self) -> str | None:
        models = (one.model for one in self.story.analysis.state.connections if one.model)
        return next((plain(model, 100) for model in models), None)

    @property
    def prompt_tokens(self) -> list[int]:
        """By turn. Of a long call, evenly spaced turns from the first to the last."""
        sizes = [tokens for _, tokens in prompt_sizes(self.story.analysis.meter.charges)]
        if len(sizes) <= MOST_PROMPTS:
            return sizes
        return [sizes[at * (len(sizes) - 1) // (MOST_PROMPTS - 1)] for at in range(MOST_PROMPTS)]


def explain(story: Story, healthy: Story | None = None, chosen: bool = True) -> Explanation:
    """`chosen` says that the user named the healthy call, so a difference alone is a suspect.

    Any two calls differ. So otherwise only what the app did is compared, and that is a suspect only
    if something else is wrong.
    """
    leads = _leads(story)
    stands_out = any(one.weight > Weight.FAINT for one in leads)
    if healthy:
        steps = {one.seq for one in leads}
        found = differences(story, healthy)
        # A long wait that is a suspect already need not be one again.
        found = [one for one in found if not (one.topic == "waits" and one.seq in steps - {None})]
        least = Weight.POSSIBLE if chosen else Weight.DIFFERENT
        different = [one for one in as_suspects(found, healthy.name) if one.weight >= least]
        stands_out |= chosen and bool(different)
        leads = [*_beside(leads, healthy), *different]
    leads = [_bounded(one) for one in sorted(leads, key=lambda one: -one.weight)]
    suspects, notes = (leads[:MOST_SUSPECTS], []) if stands_out else ([], leads[:MOST_NOTES])
    analysis = story.analysis
    return Explanation(
        story, analysis.outcome(), suspects, notes, shares(analysis.silences()), healthy
    )


def is_healthy(story: Story) -> bool:
    completed = story.analysis.outcome() is Outcome.COMPLETED
    return completed and all(one.weight is Weight.FAINT for one in _leads(story))


def _leads(story: Story) -> list[Suspect]:
    findings = story.analysis.report().findings
    shown = {symptom for finding in findings for symptom in finding.links.shows}
    observed = (suspect for observe in _OBSERVATIONS for suspect in observe(story))
    return [*(one for one in observed if shown.isdisjoint(one.covered_by)), *_findings(findings)]


def _beside(leads: list[Suspect], healthy: Story) -> Iterator[Suspect]:
    """What a healthy call has too is not the cause, unless it is a finding."""
    theirs = {_NUMBER.sub("", one.message) for one in _leads(healthy)}
    for one in leads:
        if one.rule or _NUMBER.sub("", one.message) not in theirs:
            yield one
        elif one.weight > Weight.FAINT:
            yield one._replace(weight=Weight.POSSIBLE)


def _findings(findings: list[Finding]) -> Iterator[Suspect]:
    """One for each rule and fix. Of several closes, the last has seen most."""
    alike: dict[tuple[str, str], list[Diagnosis]] = {}
    for diagnosis in diagnose(findings):
        alike.setdefault((diagnosis.cause.rule, diagnosis.cause.help), []).append(diagnosis)
    for (rule, _), found in alike.items():
        diagnosis = found[-1 if Symptom.CLOSE in found[0].cause.links.shows else 0]
        cause = diagnosis.cause
        lost = (one for one in diagnosis.consequences if one.links.call)
        more = f" This happened {len(found)} times." * (len(found) > 1)
        more += "".join(f" {one.message}" for one in islice(lost, 1))
        yield Suspect(
            _weight(found[0]), cause.message + more, cause.help, cause.seq, cause.at, rule
        )


def _weight(diagnosis: Diagnosis) -> Weight:
    if diagnosis.cause.blames == "recorder":
        return Weight.FAINT
    if Symptom.SILENCE in diagnosis.cause.links.shows:
        return Weight.SYMPTOM
    return Weight.LIKELY if diagnosis.severity is Severity.INFO else Weight.CERTAIN


def _bounded(one: Suspect) -> Suspect:
    fix = one.help and plain(one.help, LONGEST_TEXT)
    return one._replace(message=plain(one.message, LONGEST_TEXT), help=fix, at=one.at[:MOST_PLACES])


def as_json(explanation: Explanation, next_command: str) -> Json:
    story, against = explanation.story, explanation.against
    return {
        "trace_id": story.source.trace_id,
        "path": str(story.source.path),
        "model": explanation.model,
        "duration_ms": story.analysis.duration_ms,
        "outcome": explanation.outcome.value,
        "setup": explanation.setup,
        "waits": [*map(_share_record, explanation.waits[:MOST_OWNERS])],
        "prompt_tokens": explanation.prompt_tokens,
        "suspects": [*map(_suspect_record, explanation.suspects)],
        "notes": [*map(_suspect_record, explanation.notes)],
        "against": against and str(against.source.path),
        "next": next_command,
    }


def _suspect_record(suspect: Suspect) -> Json:
    return {
        "message": suspect.message,
        "help": suspect.help,
        "seq": suspect.seq,
        "at": place_records(suspect.at),
        "rule": suspect.rule,
    }


def _share_record(share: Share) -> Json:
    return {
        "owner": share.owner.value,
        "tool": share.tool and plain(share.tool, 100),
        "ms": round(share.ms, 1),
        "count": len(share.waits),
        "longest_ms": round(share.longest.ms, 1),
        "seq": share.longest.seq,
    }
