"""What is lost with a new connection, or when the context is cut."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from tracekit.protocol import parts as p
from tracekit.protocol import setup_fields as f
from tracekit.protocol.event import elapsed
from tracekit.report.waits import prompt_sizes
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration
from tracekit.why.story import Setup, Story
from tracekit.why.suspect import Suspect, Weight, listed

_NOTICED_MS = 5000
# What a caller notices if a later setup lacks it.
_KEPT = (
    f.INSTRUCTION,
    f.VOICE,
    f.LANGUAGE,
    ("inputAudioTranscription",),
    ("outputAudioTranscription",),
)


def forgotten_conversation(story: Story) -> Iterator[Suspect]:
    outputs = [turn.first.seq for turn in story.turns.all if turn.first]
    contents = [event.seq for event, part in story.each(p.ClientContent) if _is_history(part)]
    for setup in _later_setups(story):
        seq = setup.event.seq
        after, sent = bisect_left(outputs, seq), bisect_left(contents, seq)
        if setup.part.handle or not 0 < after < len(outputs):
            continue
        if sent == len(contents) or contents[sent] > outputs[after]:
            had_handle = any(event.seq < seq for event, _ in story.each(p.NewHandle)[:1])
            fix = "Put the newest resumption handle in its setup, or send"
            if not had_handle:
                asked = story.setup and story.setup.part.wants_resumption
                fix = f"No handle {'had come' if asked else 'was asked for'}, so send"
            yield Suspect(
                Weight.LIKELY,
                "The new connection has neither a resumption handle nor the history, so the "
                "model has forgotten the conversation.",
                f"{fix} the earlier turns with send_client_content before anything else.",
                seq,
                setup.event.at,
                covered_by=(Symptom.CONTEXT_LOST,),
            )
            return


def shrunken_prompt(story: Story) -> Iterator[Suspect]:
    sizes = prompt_sizes(story.analysis.meter.charges)
    setups = {bisect_left(sizes, (one.event.seq, 0)): one for one in _later_setups(story)}
    for at, ((_, before), (seq, after)) in enumerate(pairwise(sizes), 1):
        setup, first = setups.get(at), sizes[0][1]
        fell = f"the prompt fell from {before:,} to {after:,} tokens"
        if setup and setup.part.handle and after - first < (before - first) / 4 > first / 20:
            fix = "Send the history as well, if the first turn shows that it is lost."
            if story.credential == "ephemeral":
                fix = "An ephemeral token with a config of its own makes the server ignore the "
                fix += "setup's handle. Put the handle in the new token's config."
            message = f"The app resumed with a handle, yet {fell}: the conversation seems lost."
            yield Suspect(Weight.LIKELY, message, fix, setup.event.seq, setup.event.at)
            return
        if not setup and after < before / 2 and ("contextWindowCompression",) in story.fields:
            message = f"Compression dropped the earlier turns: {fell}."
            fix = "If the model forgot something, raise trigger_tokens and target_tokens."
            yield Suspect(Weight.POSSIBLE, message, fix, seq)
            return


def lost_settings(story: Story) -> Iterator[Suspect]:
    first = story.setup
    for setup in _later_setups(story) if first else ():
        lost = [path[-1] for path in _KEPT if path in story.fields and path not in setup.fields]
        lost += ["tools"] * bool(first and first.part.declarations and not setup.part.declarations)
        if lost:
            yield Suspect(
                Weight.LIKELY,
                f"The new connection's setup lacks the first one's {listed(lost)}.",
                "Send the whole config on every connection, with the handle added to it.",
                setup.event.seq,
                setup.event.at,
            )
            return


def lost_microphone(story: Story) -> Iterator[Suspect]:
    last_ms, ending = story.microphone.last_ms, story.analysis.meter.moments.ending
    for setup in [*_later_setups(story)][-1:]:
        silent_ms = elapsed(setup.event, ending) or 0
        stopped = last_ms is not None and last_ms <= (setup.event.t_ms or 0)
        if stopped and silent_ms >= _NOTICED_MS and not setup.part.manual_activity:
            yield Suspect(
                Weight.LIKELY,
                f"The app sends no audio on the new connection, in all its {duration(silent_ms)}.",
                "Check that the task that sends the microphone goes on, with the new session.",
                setup.event.seq,
                setup.event.at,
            )


def _later_setups(story: Story) -> Iterator[Setup]:
    """Those that were accepted, apart from the first."""
    accepted = [event.seq for event, _ in story.each(p.SetupComplete)]
    for setup, following in pairwise([*story.setups, None]):
        at = bisect_left(accepted, setup.event.seq) if setup else 0
        if (
            setup
            and 0 < at < len(accepted)
            and not (following and following.event.seq < accepted[at])
        ):
            yield setup


def _is_history(content: p.ClientContent) -> bool:
    """A summary counts too, if it is sent as context."""
    return content.has_model_turn or content.turns > 1 or not content.complete
