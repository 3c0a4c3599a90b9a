"""The model's turns, each with what led to it and the facts about its text."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.text_facts import FactFinder, TextFacts
from tracekit.protocol.values import TOKEN

_OUTPUT = (p.ModelAudio, p.ModelVideo, p.ModelText, p.ToolCall)
_FEWEST_CHARACTERS = 4  # for a script to count


@dataclass
class Turn:
    """From the end of one of the model's turns to the end of the next."""

    first: Event | None = None  # the model's first output
    end: Event | None = None  # its turnComplete
    requested: bool = False  # a frame shows that the caller asked for something
    reconnected: bool = False  # it is the first on a later connection
    results: int = 0
    spoken: bool = False
    interrupted: bool = False
    calls: list[tuple[Event, p.ToolCall]] = field(default_factory=list)
    texts: list[tuple[int, TextFacts]] = field(default_factory=list)  # each with its step

    @property
    def seq(self) -> int | None:
        event = self.first or self.end
        return event.seq if event else next((seq for seq, _ in self.texts), None)

    @property
    def reply(self) -> list[TextFacts]:
        return self.pieces("said") or self.pieces("text")

    def pieces(self, source: str) -> list[TextFacts]:
        return [facts for _, facts in self.texts if facts.source == source]


class Turns:
    def __init__(self) -> None:
        self.all = [Turn()]
        self._finder = FactFinder()

    def observe(self, event: Event) -> None:
        for facts in self._finder.of(event.body) if event.is_frame else ():
            self.all[-1].texts.append((event.seq, facts))
        for part in event.parts:
            self.add(part, event)

    def add(self, part: p.Part, event: Event) -> None:
        turn = self.all[-1]
        if isinstance(part, _OUTPUT):
            turn.first = turn.first or event
            turn.spoken |= isinstance(part, p.ModelAudio)
            if isinstance(part, p.ToolCall):
                turn.calls.append((event, part))
        elif isinstance(part, p.InputTranscript | p.ClientContent | p.RealtimeText | p.ActivityEnd):
            self._return_trailing_words()
            turn.requested = True
        elif isinstance(part, p.Close):
            self._return_trailing_words()
        elif isinstance(part, p.ToolResponse):
            turn.results += 1
        elif isinstance(part, p.Interrupted):
            turn.interrupted = True
        elif isinstance(part, p.TurnEnd) and part.complete:
            turn.end = event
            self.all.append(Turn())
        elif isinstance(part, p.Setup):
            self.all += [Turn()] * bool(turn.first)
            self.all[-1].reconnected = len(self.all) > 1

    def _return_trailing_words(self) -> None:
        """A transcript can come after the end of its turn."""
        if len(self.all) > 1 and not (self.all[-1].first or self.all[-1].requested):
            ended, turn = self.all[-2:]
            ended.texts += (pair for pair in turn.texts if pair[1].source == "said")
            turn.texts = [pair for pair in turn.texts if pair[1].source != "said"]


def length_of(text: str) -> int:
    """Of the words, also when it is their digest."""
    token = TOKEN.fullmatch(text)
    return int(token["length"]) if token else len(text)


def script_of(pieces: Iterable[TextFacts]) -> str | None:
    """That of most of the text. Japanese is any mix of kana and Han."""
    lengths: Counter[str] = Counter()
    for piece in pieces:
        if piece.script and not piece.bracketed:
            lengths[piece.script] += length_of(piece.text)
    if "Japanese" in lengths:
        lengths["Japanese"] += lengths.pop("Han", 0)
    return lengths.most_common(1)[0][0] if lengths.total() >= _FEWEST_CHARACTERS else None
