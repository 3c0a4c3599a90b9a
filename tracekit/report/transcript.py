"""What the caller and the model said, each line at the time when it was spoken.

A transcript comes after the caller's speech, and before most of the model's. So a line is timed by
the audio that it belongs to, and by its text only if there is none.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tracekit.lifecycle.speech import WORD_MS, Stretch
from tracekit.protocol import parts as p
from tracekit.report.scan import Scan

_Speaker = Literal["caller", "model"]
_PAUSE_MS = 2000  # speech before a longer one is not part of the same line
_LAG_MS = 10_000  # nor is speech that ended so long before its text


@dataclass
class Utterance:
    speaker: _Speaker
    seq: int  # of its first text
    t_ms: float
    text: str = ""
    typed: bool = False
    turn: tuple[int, float] = (0, float("inf"))  # the steps between which its turn lies
    last_ms: float = 0.0  # when its last text came
    flaws: dict[str, None] = field(default_factory=dict)  # such as "cut off"


def transcript(scan: Scan) -> list[Utterance]:
    said = [*_joined(scan)]
    if scan.timeline.timed:
        spoken = [one for one in said if one.speaker == "caller" and not one.typed]
        _time_the_caller(spoken, scan.analysis.meter.moments.voice.stretches)
        _time_the_model([one for one in said if one.speaker == "model"], scan)
    return sorted(said, key=lambda one: one.t_ms)


def _joined(scan: Scan) -> Iterator[Utterance]:
    """Each is given when it begins, and grows until its turn ends."""
    speaking: dict[_Speaker, Utterance] = {}
    began = 0
    for index, (event, t_ms) in enumerate(zip(scan.events, scan.timeline.times, strict=True)):
        for part in event.parts:
            speaker: _Speaker
            match part:
                case p.ClientContent(text=text) | p.RealtimeText(text=text) if text:
                    yield Utterance("caller", event.seq, t_ms, text, typed=True)
                    continue
                case p.InputTranscript(text=text):
                    speaker = "caller"
                case p.OutputTranscript(text=text) | p.ModelText(text=text, thought=False):
                    speaker = "model"
                case p.TurnEnd(complete=True) | p.Interrupted() | p.Close():
                    if reply := speaking.get("model"):
                        reply.turn = began, event.seq
                        unfinished = scan.state_after(index - 1).connection.turn.generating
                        if unfinished and not isinstance(part, p.TurnEnd):
                            reply.flaws["cut off"] = None
                    speaking, began = {}, event.seq
                    continue
                case _:
                    continue
            if speaker not in speaking:
                speaking[speaker] = Utterance(speaker, event.seq, t_ms, turn=(began, float("inf")))
                yield speaking[speaker]
            speaking[speaker].text += text
            speaking[speaker].last_ms = t_ms


def _time_the_caller(lines: Sequence[Utterance], stretches: Sequence[Stretch]) -> None:
    words = [one for one in stretches if one.ms >= WORD_MS]
    taken = 0  # by the lines before
    for line in lines:
        at = bisect_right(words, line.t_ms, key=lambda one: one.start_ms)
        reach_ms = line.t_ms - _LAG_MS
        while at > taken and _end(words[at - 1]) >= reach_ms:
            at -= 1
            line.t_ms = words[at].start_ms
            reach_ms = line.t_ms - _PAUSE_MS
        taken = bisect_right(words, line.last_ms, key=_end)


def _end(stretch: Stretch) -> float:
    return max(stretch.end_ms, stretch.start_ms + stretch.ms - WORD_MS)


def _time_the_model(lines: Sequence[Utterance], scan: Scan) -> None:
    caller, flaws = scan.timeline.caller, defaultdict(list)
    for flaw in caller.flaws:
        flaws[flaw.reply].append(flaw)
    replies = [*caller.hearing.replies]
    seqs = [reply.first.seq for reply in replies]
    for line in lines:
        own = replies[bisect_left(seqs, line.turn[0] + 1) : bisect_right(seqs, line.turn[1])]
        marked = [flaw for reply in own for flaw in flaws[reply]]
        heard = (piece for reply in own for piece in caller.hearing.replies[reply])
        starts = [piece.start_ms for piece in heard] or [flaw.start_ms for flaw in marked]
        line.t_ms = min(starts, default=line.t_ms)
        line.flaws |= dict.fromkeys(flaw.kind for flaw in marked)
