"""What the facts about text show: scripts, tools that are named, placeholders and repeats."""

from collections.abc import Iterator
from itertools import pairwise

from tracekit.protocol import parts as p
from tracekit.protocol import setup_fields as f
from tracekit.protocol.shape import items
from tracekit.why.story import Story
from tracekit.why.suspect import Suspect, Weight, listed, out_of
from tracekit.why.turns import Turn, length_of, script_of

_SENTENCE = 12  # characters; a shorter text can come twice by chance
_SCRIPTS = {
    "Latin": "af ca cs cy da de en es et eu fi fil fr gl hr hu id is it lt lv ms nb nl no pl pt ro "
    "sk sl sq sv sw tr vi zu",
    "Arabic": "ar fa ps ur",
    "Bengali": "as bn",
    "Cyrillic": "be bg kk mk mn ru uk",
    "Devanagari": "hi mr ne",
    "Greek": "el",
    "Gujarati": "gu",
    "Gurmukhi": "pa",
    "Han": "cmn yue zh",
    "Hangul": "ko",
    "Hebrew": "he iw",
    "Japanese": "ja",
    "Kannada": "kn",
    "Malayalam": "ml",
    "Tamil": "ta",
    "Telugu": "te",
    "Thai": "th",
}
_SCRIPT_OF = {code: script for script, codes in _SCRIPTS.items() for code in codes.split()}
_PIN_REPLIES = "Name the language in the system instruction, and tell the model to keep to it."
_PIN_TRANSCRIPTS = (
    "The transcript is made apart from the model's own hearing. Name the language in "
    "input_audio_transcription where the model takes that, and do not act on the transcript alone."
)


def wrong_script(story: Story) -> Iterator[Suspect]:
    if not story.analysis.state.connection.profile.takes_turns:
        return
    turns = story.turns.all
    said = [(turn, script) for turn in turns if (script := script_of(turn.reply))]
    heard = [(turn, script) for turn in turns if (script := script_of(turn.pieces("heard")))]
    language = story.fields.get(f.LANGUAGE)
    hints = items(story.fields.get(("inputAudioTranscription", "languageCodes"), language))
    for what, found, codes, others, fix in (
        ("The model answers", said, items(language), heard, _PIN_REPLIES),
        ("The caller's words are transcribed", heard, hints, said, _PIN_TRANSCRIPTS),
    ):
        if expected := _expected(codes, found, others):
            scripts, because = expected
            if odd := [pair for pair in found if not any(_same(pair[1], one) for one in scripts)]:
                how_often = out_of(len(odd), len(found), "turns")
                message = f"{what} in {odd[0][1]} script{how_often}, although {because}."
                yield Suspect(Weight.LIKELY, message, fix, odd[0][0].seq)


def _expected(
    codes: list[str], found: list[tuple[Turn, str]], others: list[tuple[Turn, str]]
) -> tuple[set[str], str] | None:
    """That of the languages asked for, or else of the other speaker if they keep to one."""
    asked = {_SCRIPT_OF.get(str(code).partition("-")[0].lower(), "") for code in codes}
    if asked and all(asked):
        return asked, f"the setup asks for {listed([*map(str, codes)])}"
    theirs = {script for _, script in others}
    if len(theirs) == 1:
        return theirs, f"the other side of the call is all in {others[0][1]}"
    if found and not others:
        return {found[0][1]}, f"the call began in {found[0][1]}"
    return None


def _same(script: str, other: str) -> bool:
    return script == other or (script, other) == ("Han", "Japanese")


def named_but_not_called(story: Story) -> Iterator[Suspect]:
    turns = story.turns.all
    for at, turn in enumerate(turns):
        called = {call.name for near in turns[max(0, at - 1) : at + 2] for call in near.calls}
        for seq, facts in turn.texts if turn.end and not turn.interrupted else ():
            is_thought = facts.source == "thought"
            # In speech, a name such as `refund` is only a word.
            names = [n for n in facts.tools if is_thought or not (n.isalpha() and n.islower())]
            names = [name for name in names if name not in called]
            if names and facts.source in ("thought", "said", "text"):
                where = "thoughts name" if is_thought else "reply names"
                yield Suspect(
                    Weight.LIKELY,
                    f"The model's {where} the tool {listed(names)}, but that turn holds no "
                    "toolCall. What it told the caller may be invented.",
                    "Tell it in the instruction to call the tool and wait for the result, and "
                    "trust only a toolCall as proof that it did.",
                    seq,
                )
                return


def placeholders(story: Story) -> Iterator[Suspect]:
    replies = [turn for turn in story.turns.all if turn.reply]
    if empty := [turn for turn in replies if all(piece.bracketed for piece in turn.reply)]:
        yield Suspect(
            Weight.LIKELY,
            "The model's reply is only a placeholder in brackets, with no words"
            f"{out_of(len(empty), len(replies), 'replies')}.",
            "Treat such a turn as empty and ask again. Take bracketed cues out of the instruction.",
            empty[0].seq,
        )
    heard = [turn for turn in story.turns.all if turn.pieces("heard")]
    if noise := [turn for turn in heard if all(one.bracketed for one in turn.pieces("heard"))]:
        yield Suspect(
            Weight.LIKELY if len(noise) * 2 >= len(heard) else Weight.POSSIBLE,
            "The caller's turn is transcribed as only a placeholder in brackets, so the server "
            f"heard noise and no words{out_of(len(noise), len(heard), 'turns')}.",
            "If the caller spoke, check the audio's rate and encoding. If not, lower "
            "start_of_speech_sensitivity.",
            noise[0].seq,
        )


def repeats(story: Story) -> Iterator[Suspect]:
    replies = [turn for turn in story.turns.all if turn.reply]
    for turn in replies:
        words = _words(turn)
        if words and words[: len(words) // 2] * 2 == words:
            message = "The model says the same thing twice in one turn."
            yield Suspect(Weight.LIKELY, message, _to_stop_repeats(turn), turn.seq)
            return
    asked_until = _requests_until(story)
    same = [pair for pair in pairwise(replies) if _words(pair[0]) == _words(pair[1]) != []]
    if unasked := [turn for old, turn in same if asked_until[id(old)] == asked_until[id(turn)]]:
        message = "The model repeats its last reply word for word, with no new request."
        yield Suspect(Weight.LIKELY, message, _to_stop_repeats(unasked[0]), unasked[0].seq)
    elif same:
        message = f"The model gives the same reply word for word to {len(same) + 1} requests."
        fix = "Check that the app does not send one request again, and that speech is understood."
        yield Suspect(Weight.FAINT, message, fix, same[0][1].seq)


def _requests_until(story: Story) -> dict[int, int]:
    """For each turn, by its identity: how many turns up to it the caller had asked for."""
    voice, counts, count, after = story.analysis.meter.moments.voice.stretches, {}, 0, 0
    spoke = iter(one.seq for one in voice)
    next_spoke = next(spoke, None)
    for turn in story.turns.all:
        count += turn.requested
        while next_spoke is not None and next_spoke < (turn.seq or after):
            count, next_spoke = count + 1, next(spoke, None)
        counts[id(turn)] = count
    return counts


def _words(turn: Turn) -> list[str]:
    texts = [piece.text for piece in turn.reply]
    return texts if sum(map(length_of, texts)) >= _SENTENCE else []


def _to_stop_repeats(turn: Turn) -> str:
    if turn.results:
        return (
            "Each tool result prompts a reply. Send the results of one request together, or "
            "SILENT where the model has already said all there is."
        )
    return "Check that the app sends the request once, and stop playing a reply that repeats."


def own_echo(story: Story) -> Iterator[Suspect]:
    said: set[str] = set()
    for turn in story.turns.all:
        for seq, piece in turn.texts:
            if piece.source == "said" and length_of(piece.text) >= _SENTENCE:
                said.add(piece.text)
            elif piece.source == "heard" and piece.text in said:
                yield Suspect(
                    Weight.LIKELY,
                    "The model's own words come back as the caller's, so it hears its own echo.",
                    "Turn echo cancellation on, or mute the microphone while the model speaks.",
                    seq,
                )
                return


def second_answers(story: Story) -> Iterator[Suspect]:
    """A reply that nothing asked for, straight after one that was complete."""
    asked_until = _requests_until(story)
    # A caller who is too quiet to show, and is not transcribed, asks without a sign.
    shows_requests = story.analysis.meter.moments.voice.stretches or not story.microphone.frames
    for old, turn in pairwise(story.turns.all) if story.setup and shows_requests else ():
        ending = old.end and old.end.turn_end
        finished = ending and ending.status is not p.Status.IN_PROGRESS and not old.interrupted
        unasked = asked_until[id(old)] == asked_until[id(turn)] and not turn.results
        if old.spoken and finished and not old.results and turn.spoken and unasked:
            yield Suspect(
                Weight.POSSIBLE,
                "The model spoke a second time, with no request or result since its last reply.",
                "Check whether the app sent two things that each prompt a reply.",
                turn.seq,
            )
            return
