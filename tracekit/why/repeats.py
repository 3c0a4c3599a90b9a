"""What is said or sent twice. Equal texts have equal digests, so no words are needed."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise

from tracekit.protocol import parts as p
from tracekit.protocol.event import elapsed
from tracekit.why.story import Story
from tracekit.why.suspect import Suspect, Weight
from tracekit.why.turns import Turn, length_of

_PHRASE = 12  # characters; a shorter text can come twice by chance
_SENTENCE = 24  # and so can one shorter than this, among other words
_AT_ONCE_MS = 1000
_FILLER_MS = 2500  # longer speech than this is more than "one moment"
_SILENT_RESULT = (
    "Each tool result prompts a reply. Send the results of one request together, and with "
    "scheduling SILENT if the model has said all there is."
)


def within_a_turn(story: Story) -> Iterator[Suspect]:
    for turn in story.turns.all:
        if _repeats_itself([piece.text for piece in turn.reply]):
            message = "The model says the same thing more than once in one turn."
            yield Suspect(Weight.LIKELY, message, _to_stop(turn), turn.seq)
            return


def _repeats_itself(texts: list[str]) -> bool:
    """Whether a run of pieces comes again: a sentence, or a phrase that is half of all."""
    least = min(_SENTENCE, max(_PHRASE, sum(map(length_of, texts)) // 2))
    first_at: dict[tuple[str, ...], int] = {}
    for start in range(len(texts)):
        lengths = enumerate(accumulate(map(length_of, texts[start : start + least])), 1)
        count = next((count for count, total in lengths if total >= least), 0)
        run = tuple(texts[start : start + count])
        if count and first_at.setdefault(run, start) + count <= start:
            return True
    return False


def across_turns(story: Story) -> Iterator[Suspect]:
    asked = _requests(story)
    replies = [(turn, count) for turn, count in asked if _words(turn)]
    earlier: set[tuple[str, ...]] = set()
    same = []
    for (old, old_count), (turn, count) in pairwise(replies):
        earlier.add(_words(old))
        if old.interrupted and _words(old)[0] == _words(turn)[0] and _words(old) != _words(turn):
            message = "The model starts its reply again from the beginning after an interruption."
            fix = "If a hello or a noise interrupts, mute the microphone at the start of a reply."
        elif _words(turn) == _words(old) and count == old_count:
            message = "The model repeats its last reply word for word, with no new request."
            fix = _to_stop(turn)
        elif _words(turn) in earlier and turn.reconnected and not turn.pieces("heard"):
            message = "On the new connection the model repeats an earlier reply word for word."
            fix = "What the app sends on connecting prompts it. Send that without turn_complete."
        else:
            same += [turn] * (_words(turn) == _words(old))
            continue
        yield Suspect(Weight.LIKELY, message, fix, turn.seq)
        return
    if same:
        message = f"The model gives the same reply word for word to {len(same) + 1} requests."
        fix = "Check that the app does not send one request again, and that speech is understood."
        yield Suspect(Weight.FAINT, message, fix, same[0].seq)


def second_answers(story: Story) -> Iterator[Suspect]:
    """One request gets two whole replies, in different words."""
    moments = story.analysis.meter.moments
    # A caller who is too quiet to show, and is not transcribed, asks without a sign.
    if story.setup is None or (story.microphone.frames and not moments.voice.stretches):
        return
    spoken_ms = {reply.first.seq: reply.ms for reply in moments.player.replies}
    starts = [*spoken_ms]
    answered = {call.issued.seq: call.response for call in story.analysis.state.calls}
    for (old, old_count), (turn, count) in pairwise(_requests(story)):
        ending = old.end and old.end.turn_end
        finished = ending and ending.status is not p.Status.IN_PROGRESS and not old.interrupted
        if not (old.spoken and finished and turn.spoken and count == old_count and old.first):
            continue
        if not (old.results or turn.results):
            message = "The model spoke again, with no request or result since its last reply."
            fix = "Check whether the app sent two things that each prompt a reply."
            yield Suspect(Weight.POSSIBLE, message, fix, turn.seq)
            return
        at = bisect_left(starts, old.first.seq)
        was_an_answer = at < len(starts) and spoken_ms[starts[at]] >= _FILLER_MS
        results = (elapsed(event, answered.get(event.seq)) for event, _ in old.calls)
        if was_an_answer and any(ms is not None and ms < _AT_ONCE_MS for ms in results):
            message = "The model spoke at length beside its call, and again after the result."
            yield Suspect(Weight.POSSIBLE, message, _SILENT_RESULT, turn.seq)
            return


def sent_twice(story: Story) -> Iterator[Suspect]:
    for turn in story.turns.all:
        typed = [(seq, piece.text) for seq, piece in turn.texts if piece.source == "typed"]
        for (old_seq, old), (seq, text) in pairwise(typed):
            if old == text and old_seq != seq and length_of(text) >= _PHRASE and turn.spoken:
                yield Suspect(
                    Weight.LIKELY,
                    "The app sends the same text twice in a row, so the model may answer twice.",
                    "Look for two paths by which one message reaches the session.",
                    seq,
                )
                return


def own_echo(story: Story) -> Iterator[Suspect]:
    said: set[str] = set()
    for seq, piece in (pair for turn in story.turns.all for pair in turn.texts):
        if piece.source == "said" and length_of(piece.text) >= _PHRASE:
            said.add(piece.text)
        elif piece.source == "heard" and piece.text in said:
            yield Suspect(
                Weight.LIKELY,
                "The model's own words come back as the caller's, so it may hear its own echo.",
                "Turn echo cancellation on, or mute the microphone while the model speaks.",
                seq,
            )
            return


def _requests(story: Story) -> Iterator[tuple[Turn, int]]:
    """Each turn, with a count that rises whenever the caller has asked for something."""
    spoke = [stretch.seq for stretch in story.analysis.meter.moments.voice.stretches]
    asked = accumulate(int(turn.requested) for turn in story.turns.all)
    for turn, count in zip(story.turns.all, asked, strict=True):
        yield turn, count + bisect_left(spoke, turn.seq or 0)


def _words(turn: Turn) -> tuple[str, ...]:
    texts = tuple(piece.text for piece in turn.reply)
    return texts if sum(map(length_of, texts)) >= _PHRASE else ()


def _to_stop(turn: Turn) -> str:
    if turn.results > 1 or (turn.results and not turn.calls):
        return _SILENT_RESULT
    return "If the app sent the request only once, the model is at fault: try fewer tools."
