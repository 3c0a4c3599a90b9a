"""What the facts about text show: scripts, tools that are named, and placeholders."""

from collections.abc import Iterator

from tracekit.protocol import setup_fields as f
from tracekit.protocol.shape import items
from tracekit.why.story import Story
from tracekit.why.suspect import Suspect, Weight, listed, out_of
from tracekit.why.turns import Turn, script_of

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
        called = {call.name for near in turns[max(0, at - 1) : at + 2] for _, call in near.calls}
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
