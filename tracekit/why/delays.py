"""Long waits with their owners, speech that comes slower than it plays, and a growing prompt."""

from collections.abc import Callable, Iterator
from statistics import median
from typing import NamedTuple

from tracekit.lifecycle.moments import Owner
from tracekit.lifecycle.reducer import SOUND_DB
from tracekit.lifecycle.silences import Ending, Silence, Wait
from tracekit.protocol import parts as p
from tracekit.protocol import setup_fields as f
from tracekit.protocol.values import number
from tracekit.report.waits import ENDINGS, prompt_sizes
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import counted, duration
from tracekit.why.story import Story
from tracekit.why.suspect import UNANSWERED_CALL, Suspect, Weight, out_of

_THINKING_MS = 15_000  # a model that reasons in the background is often silent for nearly so long
_DRY_MS = 400  # in one reply, that a player's usual buffer does not hide
_LARGE_PROMPT = 20_000  # tokens
_GROWTH = 4


class _Long(NamedTuple):
    """One owner's long waits."""

    story: Story
    wait: Wait  # the longest
    silence: Silence  # that it is part of
    ms: str  # their median
    how_often: str

    @property
    def unanswered(self) -> bool:
        return self.wait is self.silence.waits[-1] and self.silence.ended_by is not Ending.REPLY

    @property
    def until(self) -> str:
        return f"for {duration(self.wait.ms)}, until {ENDINGS[self.silence.ended_by]}"


def _app(long: _Long) -> tuple[str, str]:
    story, wait = long.story, long.wait
    if not (story.setup and story.setup.part.manual_activity):
        what = f"passes the caller's speech on {long.ms} late{long.how_often}"
        what = f"did not pass the caller's speech on {long.until}" if long.unanswered else what
        return (
            f"Your app {what}.",
            "Send each frame as it comes, and look for a queue that has backed up.",
        )
    fix = "Send activity_end when your own detector says so"
    if not story.between(p.ActivityEnd, wait.end_ms, wait.end_ms):
        message = f"Turns are manual, and your app sent no activityEnd after speech {long.until}."
        return message, f"{fix}, or leave automatic activity detection on."
    after_words = story.between(p.InputTranscript, wait.end_ms - 300, wait.end_ms)
    each = "each turn" if long.how_often else "the turn"
    return (
        f"Your app ends {each} {long.ms} after the caller stops speaking{long.how_often}.",
        f"{fix}, and {'do not wait for the transcript' if after_words else 'shorten its pause'}.",
    )


def _detection(long: _Long) -> tuple[str, str]:
    story, microphone = long.story, long.story.microphone
    message = f"The server takes {long.ms} to notice that the caller has finished{long.how_often}."
    if long.unanswered:
        message = f"The server gave no sign of noticing the caller's speech {long.until}."
    if microphone.stops_at(long.wait.start_ms, 500):
        return (
            f"{message} The app stops sending audio as the speech ends.",
            "The server must hear the pause: keep sending quiet audio, or send audio_stream_end.",
        )
    if (pause_ms := number(story.fields.get(f.PAUSE)) or 0) >= long.wait.ms / 2:
        return f"{message} The setup's silenceDurationMs is {pause_ms:.0f}.", "Lower it."
    if (floor := microphone.floor) is not None and floor >= SOUND_DB:
        return (
            f"{message} The microphone never falls below {floor} dBFS.",
            "Noise may pass for speech: suppress it, or end each turn yourself.",
        )
    low = [path[-1] for path, value in story.fields.items() if str(value).endswith("TIVITY_LOW")]
    fix = f"Raise {' and '.join(low)}" if low else "Check the audio's format and rate"
    return message, f"{fix}, or mark each turn yourself with activity_start and activity_end."


def _model(long: _Long) -> tuple[str, str]:
    story, wait = long.story, long.wait
    if long.unanswered:
        ended = story.between(p.TurnEnd, wait.start_ms, wait.end_ms)
        what = "ended its turn with no speech, and was silent" if ended else "said nothing"
        fix = "Give each request a deadline of a few seconds, and past it ask again in a text turn."
        if long.silence.optional:
            fix = f"This model may take speech as not meant for it. {fix}"
        return f"The model {what} {long.until}.", fix
    doing = "to answer" if long.silence.requested else "to go on speaking"
    return f"The model takes {long.ms} {doing}{long.how_often}.", _to_speed_up(story)


def _after_tool(long: _Long) -> tuple[str, str]:
    result = f"after the result of {long.wait.tool}"
    if long.unanswered:
        fix = (
            "Check the result's id, name and scheduling. If no speech follows, ask in a text turn."
        )
        return f"The model said nothing {result} {long.until}.", fix
    message = f"The model takes {long.ms} to speak {result}{long.how_often}."
    return message, f"Keep results small. {_to_speed_up(long.story)}"


def _to_speed_up(story: Story) -> str:
    fields, prompts = story.fields, prompt_sizes(story.analysis.meter.charges)
    thinking = [f"{path[-1]} ({fields[path]})" for path in fields if path[:-1] == f.THINKING]
    largest = max((tokens for _, tokens in prompts), default=0)
    ways = [
        *(f"lower {one}" for one in thinking if not one.startswith("include")),
        *["set a low thinking level or budget"]
        * (not thinking and ("server", "thoughts") in story.kinds),
        *(f"try it without {tool}" for tool in f.built_in_tools(fields)[:2]),
        *[f"shorten the prompt ({largest:,} tokens)"] * (largest >= _LARGE_PROMPT),
    ]
    if not ways:
        return "Nothing in the setup accounts for it, so try another model or region."
    return f"To speed it up, {', or '.join(ways)}."


def _tool(long: _Long) -> tuple[str, str]:
    what = f"gave no result {long.until}" if long.unanswered else f"takes {long.ms}{long.how_often}"
    return (
        f"The tool {long.wait.tool} {what}, and the caller hears nothing meanwhile.",
        "Give it a deadline, and have the model say that it is working on it.",
    )


def _blocked(long: _Long) -> tuple[str, str]:
    return (
        f"The event loop is blocked for {long.ms} while the caller waits{long.how_often}.",
        "Use the async form of that call, or await asyncio.to_thread(...).",
    )


def _connecting(long: _Long) -> tuple[str, str]:
    again = long.wait.owner is Owner.RECONNECTION
    return (
        f"The caller waits {long.ms} for the app to {'reconnect' if again else 'connect'}.",
        "Connect without delay, and tell the caller if that fails.",
    )


def _playback(long: _Long) -> tuple[str, str]:
    what = f"was not played {long.until}" if long.unanswered else f"is played {long.ms} late"
    return (
        f"Speech that has reached your app {what}{long.how_often}.",
        "Keep reading, and pass each chunk on as it comes, without waiting for the turn's end.",
    )


# For each owner: what counts as long, and the wording.
_OWNERS: dict[Owner, tuple[float, Callable[[_Long], tuple[str, str]]]] = {
    Owner.APP: (1500, _app),
    Owner.DETECTION: (2000, _detection),
    Owner.MODEL: (3000, _model),
    Owner.MODEL_AFTER_TOOL: (4000, _after_tool),
    Owner.TOOL: (4000, _tool),
    Owner.BLOCKED_LOOP: (500, _blocked),
    Owner.CONNECTION: (2000, _connecting),
    Owner.RECONNECTION: (2000, _connecting),
    Owner.PLAYBACK: (1000, _playback),
}
_BY_MODEL = (Owner.MODEL, Owner.MODEL_AFTER_TOOL)
_NO_ANSWER = (Symptom.SILENCE, *UNANSWERED_CALL)


def long_waits(story: Story) -> Iterator[Suspect]:
    """The owner with most of them comes first."""
    silences = story.analysis.silences()
    thinks = story.analysis.state.connection.profile.extended_thinking
    by_owner: dict[tuple[Owner, str | None], list[tuple[Wait, Silence]]] = {}
    for silence in silences:
        for wait in silence.waits:
            by_model = wait.owner in _BY_MODEL
            if wait.ms >= (_THINKING_MS if thinks and by_model else _OWNERS[wait.owner][0]):
                by_owner.setdefault((wait.owner, wait.tool), []).append((wait, silence))
    for found in sorted(by_owner.values(), key=lambda some: -sum(wait.ms for wait, _ in some)):
        wait, silence = max(found, key=lambda pair: pair[0].ms)
        count = len({one.start_ms for _, one in found})
        turns = max(count, sum(one.requested for one in silences))
        typical = duration(median(one.ms for one, _ in found))
        long = _Long(story, wait, silence, typical, out_of(count, turns, "turns"))
        message, fix = _OWNERS[wait.owner][1](long)
        suspect = Suspect(Weight.LIKELY, message, fix, wait.seq, wait.at)
        if long.unanswered and wait.owner in (*_BY_MODEL, Owner.TOOL):
            suspect = suspect._replace(weight=Weight.SYMPTOM, covered_by=_NO_ANSWER)
        elif long.unanswered and wait.owner is Owner.PLAYBACK:
            suspect = suspect._replace(covered_by=(Symptom.UNPLAYED,))
        yield suspect


def slow_speech(story: Story) -> Iterator[Suspect]:
    replies = [one for one in story.analysis.meter.moments.player.replies if not one.is_stub]
    if choppy := [one for one in replies if one.dry_ms >= _DRY_MS]:
        worst = max(choppy, key=lambda reply: reply.dry_ms)
        how_often = out_of(len(choppy), len(replies), "replies")
        yield Suspect(
            Weight.LIKELY,
            f"The model's speech arrives slower than it plays{how_often}: "
            f"{duration(worst.ms)} of it took {duration(worst.ms + worst.dry_ms)}, so the player "
            f"ran dry {'once' if worst.gaps == 1 else counted(worst.gaps, 'time')}.",
            f"Buffer more before you play a reply: this one needed {duration(worst.dry_ms)}.",
            worst.first.seq,
        )


def growing_prompt(story: Story) -> Iterator[Suspect]:
    sizes = prompt_sizes(story.analysis.meter.charges)
    if not (story.setup and sizes):
        return
    first, (seq, largest) = sizes[0][1], max(sizes, key=lambda size: size[1])
    if largest < max(_LARGE_PROMPT, first * _GROWTH):
        return
    fix = "Set context_window_compression"
    if ("contextWindowCompression",) in story.fields:
        fix = "Lower context_window_compression's trigger_tokens"
    video = ", and send less video" * (("client", "video") in story.kinds)
    times = [one.ms for one in story.analysis.silences() if one.requested]
    slows = len(times) > 2 and median(times[-2:]) >= median(times[:2]) + 1000
    slower = (
        f", and waits grow with it, from {duration(times[0])} to {duration(times[-1])}"
        if slows
        else ""
    )
    yield Suspect(
        Weight.LIKELY if slows else Weight.POSSIBLE,
        f"The prompt grows from {first:,} to {largest:,} tokens in {len(sizes)} turns{slower}.",
        f"Every turn reads it all again, and pays for it. {fix}{video}.",
        seq,
    )
