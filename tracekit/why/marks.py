"""The caller's speech against the activity marks, the replies and the interruptions."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tracekit.lifecycle.speech import SENTENCE_MS, WORD_MS, Stretch
from tracekit.protocol import parts as p
from tracekit.protocol import setup_fields as f
from tracekit.protocol.audio import SILENCE_DB, SPEECH_DB
from tracekit.protocol.event import Event
from tracekit.text import counted, duration
from tracekit.why.story import Story
from tracekit.why.suspect import Suspect, Weight, out_of

_ENDLESS_MS = 20_000  # of loud audio with no pause, which is noise
_TALKS_OVER_MS = 1500
_NOTICED_MS = 3000
_A_WHILE_MS = 5000
_SYLLABLE_MS = 150


def misplaced_marks(story: Story) -> Iterator[Suspect]:
    starts, ends = story.each(p.ActivityStart), story.each(p.ActivityEnd)
    late = [
        (event, ms)
        for event, _ in starts
        if (ms := -_room(story, event)[0])
        and not story.between(p.ActivityEnd, (event.t_ms or 0) - ms, event.t_ms or 0)
    ]
    if found := _worst(late):
        event, ms, count = found
        yield Suspect(
            Weight.LIKELY,
            f"Your app sends activityStart {duration(ms)} after the caller starts speaking"
            f"{out_of(count, len(starts), 'turns')}, so the model misses the first words.",
            "Hold the audio back until your detector fires. Then send activity_start, and after "
            "it the audio from before the speech began.",
            event.seq,
            event.at,
        )
    if found := _worst([(event, _room(story, event)[1]) for event, _ in ends]):
        event, ms, count = found
        yield Suspect(
            Weight.LIKELY,
            f"Your app sends activityEnd while the caller is speaking, {duration(ms)} before they "
            f"finish{out_of(count, len(ends), 'turns')}.",
            "Have your detector wait for a longer pause before it ends the turn.",
            event.seq,
            event.at,
        )


def early_replies(story: Story) -> Iterator[Suspect]:
    """The server takes the turn while the caller is in the middle of a sentence."""
    if story.setup is None or story.setup.part.manual_activity:
        return
    replies = story.analysis.meter.moments.player.replies
    rooms = ((one.first, _room(story, one.first)) for one in replies)
    early = [(event, after) for event, (before, after) in rooms if -before >= SENTENCE_MS <= after]
    if found := _worst(early):
        event, ms, count = found
        pause = story.fields.get(f.PAUSE)
        yield Suspect(
            Weight.LIKELY,
            f"The model starts to answer {duration(ms)} before the caller has finished"
            f"{out_of(count, len(replies), 'replies')}.",
            f"Raise silenceDurationMs{f', which is {pause}' if pause else ''}, so that a breath "
            "does not end the turn.",
            event.seq,
        )


def missed_interruptions(story: Story) -> Iterator[Suspect]:
    played = story.analysis.meter.moments.player.stretches
    for speech in _speech(story):
        reply = _around(played, speech.start_ms)
        over_ms = min(speech.end_ms, reply.end_ms) - speech.start_ms if reply else 0
        if reply is None or over_ms < _TALKS_OVER_MS or speech.start_ms - reply.start_ms < WORD_MS:
            continue
        late = story.between(p.Interrupted, speech.start_ms, speech.end_ms + _NOTICED_MS)
        yield Suspect(
            Weight.LIKELY,
            f"The caller spoke over the model for {duration(over_ms)}"
            + (" before the server interrupted it." if late else ", and it was not interrupted."),
            _to_interrupt(story),
            speech.seq,
        )
        return


def _to_interrupt(story: Story) -> str:
    if story.fields.get(("realtimeInputConfig", "activityHandling")) == "NO_INTERRUPTION":
        return "The setup's activityHandling is NO_INTERRUPTION: remove it."
    if story.setup and story.setup.part.manual_activity:
        return "Turns are manual, so only activity_start interrupts: send it when speech begins."
    return "Raise start_of_speech_sensitivity, unless that sound was the model's own echo."


def needless_interruptions(story: Story) -> Iterator[Suspect]:
    """In a spoken call, a reply is cut off although the caller has said nothing."""
    moments = story.analysis.meter.moments
    for event, _ in story.each(p.Interrupted) if moments.voice.stretches else ():
        t_ms = event.t_ms or 0
        was_playing = _around(moments.player.stretches, t_ms - 1)
        words = _latest(moments.voice.stretches, t_ms + SENTENCE_MS)
        if not was_playing or (words and words.ms >= WORD_MS and words.end_ms > t_ms - 2000):
            continue
        kinds = (p.ClientContent, p.RealtimeText, p.ActivityStart)
        sent = [one for kind in kinds for one in story.between(kind, t_ms - 1500, t_ms)]
        if sent:
            what = "activityStart" if sent[0].kind == p.ActivityStart.kind else "text"
            message = f"Your app's own {what} cut a reply off, while the caller was silent."
            fix = "Hold it back until the model's turn is complete."
            yield Suspect(Weight.LIKELY, message, fix, sent[0].seq, sent[0].at)
        else:
            message = "A reply was interrupted with no word on the microphone, perhaps by a noise."
            fix = "Lower start_of_speech_sensitivity, or raise prefix_padding_ms."
            yield Suspect(Weight.POSSIBLE, message, fix, event.seq)
        return


def ignored_words(story: Story) -> Iterator[Suspect]:
    """Speech that is too short to count as a wait, after which the caller had to try again."""
    moments = story.analysis.meter.moments
    ignored = [
        one
        for one, then in pairwise(moments.voice.stretches)
        if _SYLLABLE_MS <= one.ms < SENTENCE_MS
        and then.start_ms - one.end_ms >= _NOTICED_MS
        and not _reacts(story, one.start_ms, then.start_ms)
    ]
    if ignored and story.setup and not story.setup.part.manual_activity:
        yield Suspect(
            Weight.POSSIBLE if len(ignored) > 1 else Weight.FAINT,
            f"{counted(len(ignored), 'short sound')} from the caller, such as one of "
            f"{duration(ignored[0].ms)}, got no transcript and no reply.",
            "The server may miss a single word. Lower prefix_padding_ms and raise "
            "start_of_speech_sensitivity, or mark each turn yourself.",
            ignored[0].seq,
        )


def poor_microphone(story: Story) -> Iterator[Suspect]:
    microphone, peak = story.microphone, story.microphone.peak
    stretches = story.analysis.meter.moments.voice.stretches
    if peak is None or microphone.ms < _A_WHILE_MS:
        return
    first = min(seq for (side, kind), seq in story.kinds.items() if kind.startswith("audio"))
    if peak < SPEECH_DB and not story.each(p.InputTranscript):
        level = "is silent" if peak <= SILENCE_DB else f"is never louder than {peak} dBFS"
        yield Suspect(
            Weight.LIKELY,
            f"All {duration(microphone.ms)} of the audio that the app sent {level}.",
            "If the caller spoke, check the input device, its gain, and the conversion to 16 bits.",
            first,
        )
    for one in stretches:
        if one.end_ms - one.start_ms >= _ENDLESS_MS and not _reacts(
            story, one.end_ms - _ENDLESS_MS, one.end_ms
        ):
            yield Suspect(
                Weight.LIKELY,
                f"The microphone is loud for {duration(one.end_ms - one.start_ms)} with no pause.",
                "No turn can end meanwhile. It may be noise, or audio that is not 16-bit PCM.",
                one.seq,
            )
            return


def _reacts(story: Story, from_ms: float, to_ms: float) -> bool:
    kinds = (p.InputTranscript, p.TurnEnd, p.ToolCall, p.Interrupted)
    reply = _latest(story.analysis.meter.moments.player.stretches, to_ms)
    spoke = reply is not None and reply.end_ms > from_ms
    return spoke or any(story.between(kind, from_ms, to_ms) for kind in kinds)


def _speech(story: Story) -> list[Stretch]:
    stretches = story.analysis.meter.moments.voice.stretches
    return [one for one in stretches if WORD_MS <= one.ms < _ENDLESS_MS]


def _latest(stretches: Sequence[Stretch], t_ms: float) -> Stretch | None:
    """The last that had begun by then."""
    at = bisect_right(stretches, t_ms, key=lambda stretch: stretch.start_ms)
    return stretches[at - 1] if at else None


def _around(stretches: Sequence[Stretch], t_ms: float) -> Stretch | None:
    latest = _latest(stretches, t_ms)
    return latest if latest and t_ms < latest.end_ms else None


def _room(story: Story, event: Event) -> tuple[float, float]:
    """If it falls inside speech: when that starts and ends, counted from the event."""
    speech = _around(story.analysis.meter.moments.voice.stretches, t_ms := event.t_ms or 0)
    if speech is None or speech.ms >= _ENDLESS_MS:
        return 0, 0
    return speech.start_ms - t_ms, speech.end_ms - t_ms


def _worst(found: list[tuple[Event, float]]) -> tuple[Event, float, int] | None:
    """Of those that are off by a word or more: the worst, by how much, and how many there are."""
    off = [pair for pair in found if pair[1] >= WORD_MS]
    return (*max(off, key=lambda pair: pair[1]), len(off)) if off else None
