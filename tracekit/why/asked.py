"""What the setup asked for against what came."""

from collections import Counter
from collections.abc import Iterator

from tracekit.protocol import parts as p
from tracekit.protocol.event import elapsed
from tracekit.protocol.shape import fold
from tracekit.report.setup import CREDENTIALS
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import counted, duration
from tracekit.why.story import Story
from tracekit.why.suspect import Suspect, Weight, listed, out_of
from tracekit.why.turns import length_of

_LOCKED = (
    "The token may lock the setup: one that is made with a config of its own replaces the "
    "client's. Put these settings in the token's config, or limit it with lock_additional_fields."
)
_NO_ANSWER_MS = 3000
_LARGE_RESULT = 20_000  # characters
_LOOP = 3  # equal calls


def missing_transcripts(story: Story) -> Iterator[Suspect]:
    setup = story.setup
    spoken = [one for one in story.turns.all if one.spoken and one.end and not one.interrupted]
    if setup is None or not spoken:
        return
    wordless = [one for one in spoken if not one.pieces("said")]
    wants_output = ("outputAudioTranscription",) in setup.fields
    caller_spoke = story.analysis.meter.moments.voice.words_since(0)
    missing = [
        *["input"] * bool(setup.part.input_transcription and caller_spoke),
        *["output"] * wants_output,
    ]
    missing = [one for one in missing if ("server", f"{one} transcripts") not in story.kinds]
    if missing:
        message = f"The setup asks for {listed(missing)} transcripts, and none ever came"
        fix = "Check that a proxy or a framework does not replace the setup."
        yield _unmet(story, message, fix, setup.event.seq)
    elif wants_output and wordless:
        yield Suspect(
            Weight.POSSIBLE if len(wordless) * 3 >= len(spoken) else Weight.FAINT,
            f"The setup asks for output transcripts, and a spoken reply came with none"
            f"{out_of(len(wordless), len(spoken), 'replies')}.",
            "Do not let the app wait for a transcript, or count on one for each turn.",
            wordless[0].seq,
        )


def missing_speech(story: Story) -> Iterator[Suspect]:
    turns = [one for one in story.turns.all if one.end and one.reply and not one.interrupted]
    mute = [one for one in turns if not (one.spoken or one.calls)]
    mute = [] if ("server", "video") in story.kinds else mute
    if mute and story.setup and "AUDIO" in story.setup.part.modalities:
        message = "The setup asks for AUDIO, and a reply came as words with no audio"
        fix = "Ask again when a turn ends with no audio."
        unmet = _unmet(story, message + out_of(len(mute), len(turns), "replies"), fix, mute[0].seq)
        # A log may leave all audio out.
        has_audio = any(kind.startswith("audio") for _, kind in story.kinds)
        recorded = has_audio or story.source.header.source in ("tap", "proxy")
        yield unmet if recorded else unmet._replace(weight=Weight.FAINT)


def ignored_manual_turns(story: Story) -> Iterator[Suspect]:
    setup, first = story.setup, next((one.first for one in story.turns.all if one.first), None)
    asked = min((event.seq for event in story.commits()), default=None)
    if setup and setup.part.manual_activity and first and (asked is None or first.seq < asked):
        message = "The setup asks for manual turns, and the model answered before any had ended"
        yield _unmet(story, message, "Check that nothing replaces the setup.", first.seq)


def needless_marks(story: Story) -> Iterator[Suspect]:
    for event, _ in story.each(p.ActivityEnd)[:1]:
        if story.setups and not any(setup.part.manual_activity for setup in story.setups):
            yield Suspect(
                Weight.LIKELY,
                "The app marks its turns, but the setup leaves automatic activity detection on.",
                "Set realtime_input_config.automatic_activity_detection.disabled, or the server "
                "goes by its own detection.",
                event.seq,
                event.at,
                covered_by=(Symptom.CLOSE,),
            )


def unanswered_setup(story: Story) -> Iterator[Suspect]:
    accepted = {event.conn for event, _ in story.each(p.SetupComplete)}
    closes = {event.conn: event for event, part in story.each(p.Close) if part.by == "client"}
    for setup in story.setups:
        waited_ms = elapsed(setup.event, closes.get(setup.event.conn)) or 0
        if setup.event.conn not in accepted and waited_ms >= _NO_ANSWER_MS:
            yield Suspect(
                Weight.SYMPTOM,
                f"The setup got no setupComplete in {duration(waited_ms)}, and the app closed.",
                "Connect again with a smaller setup, to see whether its size or a tool is why.",
                setup.event.seq,
            )
            return


def odd_calls(story: Story) -> Iterator[Suspect]:
    declared = {tool.name for setup in story.setups for tool in setup.part.declarations}
    declared |= {tool.name for _, part in story.each(p.ContextUpdate) for tool in part.declarations}
    unknown = [(event, call) for event, call in story.each(p.ToolCall) if call.name not in declared]
    if unknown and story.setup:
        names = listed([*dict.fromkeys(call.name for _, call in unknown)])
        message = f"The model called {names}, which the setup does not declare"
        fix = "Declare it or take it out of the instruction, and answer such a call with an error."
        yield _unmet(story, message, fix, unknown[0][0].seq)
    calls: Counter[tuple[str, str | None]] = Counter()
    for turn in story.turns.all:
        calls = Counter() if turn.requested else calls
        calls.update((call.name, call.args) for _, call in turn.calls if not call.in_model_turn)
        for (name, _), count in calls.most_common(1) if turn.calls else ():
            if count >= _LOOP:
                yield Suspect(
                    Weight.LIKELY,
                    f"The model called {name} {count} times or more with the same arguments, for "
                    "one request.",
                    "Have the result say plainly that the work is done, or why it cannot be.",
                    turn.seq,
                )
                return


def large_frames(story: Story) -> Iterator[Suspect]:
    sent = [(event, f"The result of {part.name}") for event, part in story.each(p.ToolResponse)]
    sent += ((event, "A clientContent") for event, _ in story.each(p.ClientContent))
    bodies = {event.seq: (event, what) for event, what in sent}.values()
    sized = ((_size(event.body), event, what) for event, what in bodies)
    size, event, what = max(sized, key=lambda one: one[0], default=(0, None, ""))
    if event and size >= _LARGE_RESULT:
        yield Suspect(
            Weight.POSSIBLE,
            f"{what} has about {counted(round(size, -3), 'character')}.",
            "The model reads it again on every turn, and may refuse it: send only what it needs.",
            event.seq,
            event.at,
        )


def _size(value: object) -> int:
    """The same for a raw log and its hashed trace, near enough. Media does not count."""
    if isinstance(value, dict):
        return sum(_size(child) for key, child in value.items() if fold(key) != "inlinedata")
    if isinstance(value, list):
        return sum(map(_size, value))
    return length_of(str(value))


def _unmet(story: Story, message: str, fix: str, seq: int | None) -> Suspect:
    """The kind of credential goes beside it, since a token can override a setup."""
    credential = CREDENTIALS.get(story.credential or "")
    message += f". The call used {credential}." if credential else "."
    return Suspect(Weight.LIKELY, message, _LOCKED if story.credential == "ephemeral" else fix, seq)
