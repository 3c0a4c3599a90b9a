"""An explanation as one screen of text."""

import re
import textwrap
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tracekit.lifecycle.silences import Ending
from tracekit.report.waits import ENDINGS, Share
from tracekit.text import duration, plain
from tracekit.why.explanation import Explanation
from tracekit.why.suspect import Suspect

_WIDTH = 100
_MOST_SUSPECTS = 5
_MOST_OWNERS = 5
_BAR = 20  # cells, for the largest share
_UNIT = re.compile(r"(?<=\d) (?=m?s\b)")
_NO_BREAK = "\N{NO-BREAK SPACE}"
_EIGHTHS = " ▏▎▍▌▋▊▉"


class Line(NamedTuple):
    text: str = ""
    style: Literal["bold", "dim"] | None = None


def lines(explanation: Explanation, next_command: str) -> Iterator[Line]:
    story = explanation.story
    length = story.analysis.duration_ms
    title = (story.name, explanation.model, length and _length(length), explanation.outcome.words)
    yield Line("  ".join(str(one) for one in title if one), "bold")
    yield Line()
    if explanation.suspects:
        yield Line("Likeliest causes", "bold")
    else:
        yield Line("Nothing stands out.", "bold")
    for number, suspect in enumerate(explanation.suspects[:_MOST_SUSPECTS], 1):
        yield from _suspect(f"  {number}. ", suspect)
    for note in explanation.notes:
        yield from _wrapped("  Note: ", note.message, "dim")
    yield Line()
    yield from _waits(explanation)
    if len({*(tokens := explanation.prompt_tokens)}) > 1:
        yield from _wrapped("Prompt  ", " → ".join(f"{one:,}" for one in tokens) + " tokens")
    if explanation.setup:
        yield from _wrapped("Setup   ", explanation.setup)
    yield Line(f"Next    {next_command}")


def _length(ms: float) -> str:
    if ms >= 120_000:
        return f"{ms / 60_000:.1f} min"
    return f"{ms / 1000:.0f} s" if ms >= 10_000 else duration(ms)


def _suspect(label: str, suspect: Suspect) -> Iterator[Line]:
    *rest, last = _wrapped(label, suspect.message)
    indent = " " * len(label)
    place = plain(f"{suspect.at[0].file}:{suspect.at[0].line}", 200) if suspect.at else ""
    yield from rest
    if place and len(last.text) + len(place) + 3 > _WIDTH + 10:
        yield from (last, Line(indent + place))
    else:
        yield Line(f"{last.text}   {place}".rstrip())
    if suspect.help:
        yield from _wrapped(indent, suspect.help, "dim")


def _waits(explanation: Explanation) -> Iterator[Line]:
    waits, silences = explanation.waits, explanation.story.analysis.silences()
    if not waits:
        return
    label = f"The caller waited {duration(sum(share.ms for share in waits))}      "
    row = label
    for part in (_share(share, waits[0].ms) for share in waits[:_MOST_OWNERS]):
        if len(row) + len(part) > _WIDTH:
            yield Line(row.rstrip())
            row = " " * len(label)
        row += f"{part} "
    yield Line(row.rstrip())
    longest = max(silences, key=lambda silence: silence.ms)
    if longest.ended_by is not Ending.REPLY:
        yield Line(f"Longest {duration(longest.ms)}, ended by {ENDINGS[longest.ended_by]}")


def _share(share: Share, largest_ms: float) -> str:
    cells, eighths = divmod(max(1, round(share.ms / largest_ms * _BAR * 8)), 8)
    return f"{share.name} {duration(share.ms)} {'█' * cells}{_EIGHTHS[eighths].strip()}"


def _wrapped(label: str, text: str, style: Literal["dim"] | None = None) -> Iterator[Line]:
    width, indent = _WIDTH - len(label), " " * len(label)
    text = _UNIT.sub(_NO_BREAK, text)
    rows = textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)
    for at, row in enumerate(rows):
        yield Line((indent if at else label) + row.replace(_NO_BREAK, " "), style)
