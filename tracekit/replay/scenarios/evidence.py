"""What a run's traces add to its outcome: watched values, and where a problem is in the code."""

from collections.abc import Iterator
from dataclasses import replace

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.scenarios.expectations import check_watched
from tracekit.replay.scenarios.observed import Observed
from tracekit.replay.scenarios.problems import ABOUT_CONNECTING, Problem
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.trace.source import open_source

SIGNALS = {"busy": Need.BUSY, "playback_ms": Need.PLAYBACK}  # that a scenario can need

_WATCH = "the app does not report {0}: rec.watch({0}=lambda: ...)"
_AS_A_FRAME = (
    'The client does not report {0}: send {{"tracekit": {{"event": "state", "{0}": ...}}}}'
)


def observed_in(outcome: Outcome) -> Observed:
    """Empty if the scenario never got going."""
    return outcome.observed if isinstance(outcome.observed, Observed) else Observed()


def completed(outcome: Outcome) -> Outcome:
    outcome = _with_place(_with_watched_values(outcome))
    advice = framework_advice(outcome)
    return replace(outcome, help=advice.help) if advice else outcome


def framework_advice(outcome: Outcome) -> frameworks.Advice | None:
    """For a problem that a framework's own code causes."""
    if outcome.kind != Problem.SESSION_STUCK:
        return None
    names = (
        part.framework for event in _events(outcome) for part in event.parts if type(part) is p.Open
    )
    return frameworks.LOST_CALL.get(next(filter(None, names), ""))


def how_to_report(signal: str, outcome: Outcome) -> str:
    if not outcome.tapped:
        return _AS_A_FRAME.format(signal)
    advice = SIGNALS[signal].value if signal in SIGNALS else _WATCH.format(signal)
    return advice[0].upper() + advice[1:]


def _events(outcome: Outcome) -> Iterator[Event]:
    return (event for path in outcome.traces for event in open_source(path).events())


def _with_watched_values(outcome: Outcome) -> Outcome:
    for expected in observed_in(outcome).watched:
        wrong = check_watched(expected, _events(outcome))
        if isinstance(wrong, str):
            outcome = replace(outcome, unchecked=how_to_report(wrong, outcome))
        elif wrong and not outcome.problem:
            return replace(outcome, problem=str(wrong), kind=wrong.kind)
    return outcome


def _with_place(outcome: Outcome) -> Outcome:
    """The line that sent a wrong response, or that made the connection which went wrong."""
    call_id = observed_in(outcome).wrong_response
    if outcome.at or not (call_id or outcome.kind in ABOUT_CONNECTING):
        return outcome

    def guilty(part: p.Part) -> bool:
        if call_id:
            return type(part) is p.ToolResponse and part.id == call_id
        return type(part) is p.Setup

    places = [event.at for event in _events(outcome) if any(map(guilty, event.parts))]
    return replace(outcome, at=places[-1] if places else ())
