"""What was left undone when the call ended."""

from collections.abc import Iterator

from tracekit.lifecycle.outcome import Outcome, unanswered_ms
from tracekit.lifecycle.silences import Ending
from tracekit.protocol import parts as p
from tracekit.protocol.endings import ProcessEnded
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.places import AppLog
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import counted, duration
from tracekit.why.story import Story
from tracekit.why.suspect import UNANSWERED_CALL, Suspect, Weight, out_of

_TOO_SOON_MS = 3000  # to have given the model a chance


def left_before_the_reply(story: Story) -> Iterator[Suspect]:
    """The app asks, and then closes or stops reading before the model has had time to answer."""
    turns = story.turns.all
    asked = max(story.commits(), key=lambda event: event.seq, default=None)
    left = _leaving(story, asked) if asked else None
    if asked is None or left is None:
        return
    event, did = left
    read = event.seq if event.read is None else event.read
    if any(turn.first and asked.seq < turn.first.seq <= read for turn in turns):
        return
    ended = [
        (number, one) for number, one in enumerate(turns, 1) if one.end and one.end.seq <= read
    ]
    message = f"The app {did} after it ended the caller's turn, before any reply."
    if ended and (last := ended[-1][1]).interrupted and last.end:
        yield Suspect(
            Weight.LIKELY,
            f"{message} The last turnComplete that it had read belonged to the interrupted "
            f"turn {ended[-1][0]}, and not to the new reply.",
            "An interrupted turn has a turnComplete of its own. Keep reading after it, until the "
            "reply's turnComplete.",
            last.end.seq,
            event.at,
        )
    elif event.kind == p.Close.kind:
        fix = "Keep reading until the reply's turnComplete, unless the caller had hung up."
        yield Suspect(Weight.POSSIBLE, message, fix, event.seq, event.at)


def _leaving(story: Story, asked: Event) -> tuple[Event, str] | None:
    for event, _ in story.each(p.ReadingStopped)[-1:]:
        if event.seq > asked.seq:
            return event, "stopped reading"
    moments = story.analysis.meter.moments
    end = moments.ending
    ms = elapsed(asked, end)
    if end and end.dir == "client" and not moments.line.closed and (ms or 0) < _TOO_SOON_MS:
        return end, "closed" if ms is None else f"closed {duration(ms)}"
    return None


def failed_tools(story: Story) -> Iterator[Suspect]:
    calls = [*story.analysis.state.calls]
    for call in story.analysis.failed_calls():
        own = [one for one in calls if one.name == call.name]
        if call.response is None:
            message = f"The app never answered the model's call of {call.name}."
            fix = "Answer every call, with an error if need be."
            at = call.task.at if call.task else ()
            yield Suspect(Weight.SYMPTOM, message, fix, call.issued.seq, at, None, UNANSWERED_CALL)
            continue
        errors = sum(one.outcome == "failure" for one in own)
        later = (turn for turn in story.turns.all if (turn.seq or 0) > call.response.seq)
        got_past = errors == 1 and any(turn.requested and turn.spoken for turn in later)
        yield Suspect(
            Weight.FAINT if got_past else Weight.SYMPTOM,
            f"The tool {call.name} returned an error{out_of(errors, len(own), 'calls')}"
            + (", and the conversation went on." if got_past else "."),
            "Look in the tool's own log for that time.",
            call.response.seq,
            call.response.at,
        )


def bad_ending(story: Story) -> Iterator[Suspect]:
    analysis = story.analysis
    outcome, silences = analysis.outcome(), analysis.silences()
    end = analysis.meter.moments.line.closed or analysis.meter.moments.ending
    if outcome is Outcome.CUT_OFF and not story.each(ProcessEnded):  # which is a finding
        yield Suspect(
            Weight.SYMPTOM,
            "The trace breaks off during the call: its process was killed, or is still running.",
            "Look for an out-of-memory kill or a deploy, and let calls finish before a shutdown.",
            analysis.events,
        )
    elif outcome in (Outcome.DROPPED, Outcome.REFUSED) and end:
        lost = silences and silences[-1].ended_by is Ending.DISCONNECT
        by = getattr(end.parts[0], "by", None)
        waited = f", {duration(unanswered_ms(silences))} into the caller's wait" if lost else ""
        yield Suspect(
            Weight.SYMPTOM,
            f"The call was ended by the {by or 'app'}{waited}.",
            "Connect again when the call is not over, and tell the caller if that fails.",
            end.seq,
            end.at,
            covered_by=(Symptom.CLOSE, Symptom.SILENCE),
        )


def logged_errors(story: Story) -> Iterator[Suspect]:
    if errors := [pair for pair in story.each(AppLog) if pair[1].level != "warning"]:
        event, log = errors[0]
        raised = f" ({log.exception_type})" if log.exception_type else ""
        yield Suspect(
            Weight.POSSIBLE,
            f"The app logged {counted(len(errors), 'error')}, the first from {log.logger}{raised}.",
            "Read it in the app's own log.",
            event.seq,
            event.at,
        )
