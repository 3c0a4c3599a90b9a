"""How two calls differ: in their setups, the kinds of frame that each side sent, and the waits."""

import re
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, Literal, NamedTuple

from tracekit.lifecycle.outcome import Outcome
from tracekit.lifecycle.silences import Ending
from tracekit.protocol import parts as p
from tracekit.protocol import setup_fields as f
from tracekit.protocol.setup_fields import Fields, Path
from tracekit.protocol.values import TOKEN, fingerprint
from tracekit.report.setup import CREDENTIALS
from tracekit.report.waits import prompt_sizes, shares
from tracekit.text import duration, plain
from tracekit.why.story import Story, digests_match
from tracekit.why.suspect import Suspect, Weight, listed
from tracekit.why.turns import length_of

Topic = Literal["setup", "client", "server", "audio", "waits"]

SENT = "sent"
_LENGTH = "the length of a reply"
_LONGER_MS = 700  # and half as long again
_LOUDER_DB = 18
_IN_A_REPLY = ("output transcripts", "generationComplete")


class Difference(NamedTuple):
    topic: Topic
    what: str
    here: str | None  # None if this call does not have it
    there: str | None
    seq: int | None = None  # in this call


def differences(story: Story, other: Story) -> list[Difference]:
    """Only the setups are compared with a call that was refused: it had no chance to do more."""
    found = [*_setups(story, other)]
    if Outcome.REFUSED in (story.analysis.outcome(), other.analysis.outcome()):
        return found + [one for one in _frames(story, other) if one.what.endswith("setupComplete")]
    return [*found, *_frames(story, other), *_audio(story, other), *_waits(story, other)]


def _setups(story: Story, other: Story) -> Iterator[Difference]:
    if not (story.setup and other.setup):
        return
    exact, seen = digests_match(story.source, other.source), set()
    pairs = [(story.setup, other.setup, "")]
    if story.setups[-1] is not story.setup and other.setups[-1] is not other.setup:
        pairs.append((story.setups[-1], other.setups[-1], " on reconnecting"))
    for ours, theirs, when in pairs:
        for path, here, there in changed_fields(ours.fields, theirs.fields, exact):
            if path not in seen:
                seen.add(path)
                yield Difference("setup", f.label(path) + when, here, there, ours.event.seq)
    credentials = [CREDENTIALS.get(one.credential or "") for one in (story, other)]
    sdks = [one.source.header.sdk for one in (story, other)]
    for what, (here, there) in ("the credential", credentials), ("the SDK", sdks):
        if here != there and (story.credential == "ephemeral" or (here and there)):
            yield Difference("setup", what, here, there, story.setup.event.seq)


def changed_fields(
    ours: Fields, theirs: Fields, exact: bool
) -> Iterator[tuple[Path, str | None, str | None]]:
    """With `exact`, equal texts have equal digests. Otherwise only their lengths are compared."""

    def comparable(value: Any) -> str:
        text = fingerprint(value)
        return text if exact else TOKEN.sub(lambda token: token["length"], text)

    both = {**ours, **theirs}
    parents = {path[:-1] for path in both if path[0] != "tools"}
    for path in both:
        if path == f.HANDLE or (
            path[0] == "tools" and _is_part_of_a_missing_tool(path, ours, theirs)
        ):
            continue
        if path in ours and path in theirs:
            if path == ("model",):
                differs = _shown(path, ours) != _shown(path, theirs)
            else:
                differs = comparable(ours[path]) != comparable(theirs[path])
            here, there = _shown(path, ours), _shown(path, theirs)
            if differs:
                yield (path, here, there) if here != there else (path, "another", "the original")
        elif path not in parents or path == f.HANDLE[:1]:
            yield path, _shown(path, ours), _shown(path, theirs)


def _is_part_of_a_missing_tool(path: Path, ours: Fields, theirs: Fields) -> bool:
    tool = path[: 3 if path[:2] == f.FUNCTIONS else 2]
    return tool != path and not (tool in ours and tool in theirs)


def _shown(path: Path, fields: Fields) -> str | None:
    """A value in a few words. An object that says no more than that it is there is `present`."""
    if path not in fields:
        return None
    value = fields[path]
    if path == ("model",):
        return plain(str(value).rpartition("/")[2], 80)
    if isinstance(value, dict):
        return _schema(value) if value else "present"
    texts = [str(one) for one in (value if isinstance(value, list) else [value])]
    if any(map(TOKEN.fullmatch, texts)):
        return f"a text of {sum(map(length_of, texts)):,} characters"
    if any(isinstance(one, dict) for one in value) if isinstance(value, list) else False:
        return f"a list of {len(value)}"
    return plain("+".join(texts).lower() if isinstance(value, bool) else "+".join(texts), 60)


def _schema(schema: dict[str, Any]) -> str:
    return plain(f"a schema with {', '.join(sorted(set(_keywords(schema))))}", 120)


def _keywords(schema: object) -> Iterator[str]:
    """Those that not every schema has, and its properties' names."""
    for key, child in schema.items() if isinstance(schema, dict) else ():
        if key not in ("type", "description", "properties") and not TOKEN.fullmatch(key):
            yield key
        for one in child if isinstance(child, list) else [child]:
            yield from _keywords(one)


def _frames(story: Story, other: Story) -> Iterator[Difference]:
    ours, theirs = _kinds(story), _kinds(other)
    both_sides = story.setup and other.setup  # a log may have only the server's
    for side, kind in {**ours, **theirs}:
        here, there = (SENT if (side, kind) in one else None for one in (ours, theirs))
        if here is there or not (both_sides or side == "server"):
            continue
        if _had_the_chance(other if here else story, side, kind):
            topic: Topic = "client" if side == "client" else "server"
            yield Difference(topic, kind, here, there, ours.get((side, kind)))


def _had_the_chance(story: Story, side: str, kind: str) -> bool:
    """A kind of frame that a call lacks tells nothing if what leads to it never happened."""
    if side == "server":
        return any(turn.spoken for turn in story.turns.all) or not kind.startswith(_IN_A_REPLY)
    if kind.startswith("activity") and " " in kind:
        return (side, kind.partition(" ")[0]) in story.kinds
    if about := re.match(r"an? (?:\w+ ){1,2}for (\S+)", kind):
        return ("server", f"a call of {about[1]}") in story.kinds
    return True


def _kinds(story: Story) -> dict[tuple[str, str], int]:
    """Also the kinds that show only beside the speech."""
    kinds, stretches = dict(story.kinds), story.analysis.meter.moments.voice.stretches
    for speech in stretches:
        if marks := story.between(p.ActivityStart, speech.start_ms - 100, speech.start_ms):
            kinds.setdefault(("client", "activityStart with no quiet after it"), marks[0].seq)
        if marks := story.between(p.ActivityEnd, speech.end_ms, speech.end_ms + 100):
            kinds.setdefault(("client", "activityEnd with no quiet before it"), marks[0].seq)
    return kinds


def _audio(story: Story, other: Story) -> Iterator[Difference]:
    ours, theirs = story.microphone, other.microphone
    if not (ours.ms and theirs.ms):
        return
    chunks = [one.ms / one.frames for one in (ours, theirs)]
    if max(chunks) >= max(3 * min(chunks), 200):
        yield Difference("audio", "each audio frame", duration(chunks[0]), duration(chunks[1]))
    for what, here, there in (
        ("the microphone's peak", ours.peak, theirs.peak),
        ("the microphone's noise", ours.floor, theirs.floor),
    ):
        if here is not None and there is not None and abs(here - there) >= _LOUDER_DB:
            yield Difference("audio", what, f"{here} dBFS", f"{there} dBFS")


def _waits(story: Story, other: Story) -> Iterator[Difference]:
    ours, theirs = (_typical_waits(one) for one in (story, other))
    for what in {**ours, **theirs} if ours and theirs else ():
        (here, seq), (there, _) = ours.get(what, (0, None)), theirs.get(what, (0, None))
        if what == _LENGTH and not (here and there):
            continue
        if abs(here - there) >= _LONGER_MS and max(here, there) >= 1.5 * min(here, there):
            yield Difference("waits", what, duration(here), duration(there), seq)
    figures: dict[str, Callable[[Story], int | None]] = {
        "the count of requests with no answer": _unanswered,
        "the first prompt, in tokens,": _first_prompt,
    }
    for what, figure in figures.items():
        one, two = figure(story), figure(other)
        if one is not None and two is not None and max(one, two) > 2 * min(one, two):
            yield Difference("waits", what, f"{one:,}", f"{two:,}")


def _typical_waits(story: Story) -> dict[str, tuple[float, int | None]]:
    silences = story.analysis.silences()
    typical: dict[str, tuple[float, int | None]] = {
        f"the wait ({share.name})": (median(wait.ms for wait in share.waits), share.longest.seq)
        for share in shares(silences)
    }
    replies = [one for one in story.analysis.meter.moments.player.replies if not one.is_stub]
    if worst := max(replies, key=lambda reply: reply.dry_ms, default=None):
        typical["the time that one reply runs dry"] = worst.dry_ms, worst.first.seq
        typical[_LENGTH] = median(one.ms for one in replies), None
    return typical


def _unanswered(story: Story) -> int | None:
    silences = story.analysis.silences()
    lost = (Ending.CALLER_SPOKE, Ending.HANG_UP, Ending.DISCONNECT)
    return sum(one.requested and one.ended_by in lost for one in silences) if silences else None


def _first_prompt(story: Story) -> int | None:
    return next((tokens for _, tokens in prompt_sizes(story.analysis.meter.charges)), None)


def as_suspects(found: list[Difference], healthy: str) -> Iterator[Suspect]:
    """One for each topic."""
    for topic, subject, weight in _TOPICS:
        if some := [one for one in found if one.topic == topic]:
            some.sort(key=lambda one: one.here is None)
            seq = next((one.seq for one in some if one.seq), None)
            phrases = (
                _frame_phrases(some)
                if topic in ("client", "server")
                else listed([*map(_phrase, some)])
            )
            yield Suspect(
                weight, f"Unlike the healthy call {healthy}, {subject}{phrases}.", None, seq
            )


_TOPICS: tuple[tuple[Topic, str, Weight], ...] = (
    ("setup", "this setup ", Weight.DIFFERENT),
    ("client", "the app ", Weight.DIFFERENT),
    ("audio", "", Weight.DIFFERENT),
    ("server", "the server ", Weight.POSSIBLE),
    ("waits", "", Weight.POSSIBLE),
)


def _frame_phrases(some: list[Difference]) -> str:
    sent = listed([one.what for one in some if one.here])
    unsent = listed([one.what for one in some if not one.here], "or")
    phrases = (sent and f"sends {sent}", unsent and f"never sends {unsent}")
    return ", and ".join(filter(None, phrases))


def _phrase(one: Difference) -> str:
    if one.topic != "setup":
        return f"{one.what} is {one.here} (not {one.there})"
    if one.what == f.label((*f.DETECTION, "disabled")) and "true" in (one.here, one.there):
        return f"turns automatic activity detection {'off' if one.here == 'true' else 'on'}"
    if one.here is None:
        return f"lacks {one.what}" + f" ({one.there})" * (one.there != "present")
    if one.here == "another":
        return f"changes {one.what}"
    if one.here == "present":
        return f"has {one.what}"
    return f"sets {one.what} to {one.here}" + f" (not {one.there})" * (one.there is not None)
