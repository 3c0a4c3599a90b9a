"""When each side's voice was there: the caller's from its level, the model's from its length."""

from dataclasses import dataclass
from itertools import pairwise
from operator import sub

from tracekit.protocol.audio import SILENCE_DB, Audio
from tracekit.protocol.event import Event
from tracekit.protocol.runs import Run

WORD_MS = 300  # less loud audio than this may be a click
SENTENCE_MS = 1000  # and less than this a cough or a door
BETWEEN_WORDS_MS = 600

UNNOTICED_MS = 150  # a shorter gap in playback is no wait
BREATH_MS = 1000  # silent audio for so long is a pause in the model's speech
_STUB_MS = 5  # some logs cut every chunk short, and then lengths say nothing


@dataclass(slots=True)
class Stretch:
    """Speech with no real pause in it."""

    start_ms: float
    end_ms: float
    seq: int  # the caller's last frame, or the model's first
    ms: float = 0.0  # for the caller: how much of it was loud


@dataclass(slots=True)
class Spoken:
    """The model's audio in one turn, or in the part of one that follows a tool's result."""

    first: Event
    heard_ms: float | None = None  # when its first sound was played
    ms: float = 0.0
    chunks: int = 0
    gaps: int = 0  # how often a player with no buffer would have run dry
    dry_ms: float = 0.0  # for how long in all, which is the buffer that would have prevented it

    @property
    def is_stub(self) -> bool:
        return self.ms < _STUB_MS * self.chunks


class Voice:
    """The caller's speech. Give it the loud frames."""

    def __init__(self) -> None:
        self.stretches: list[Stretch] = []

    def add(self, first_ms: float, last_ms: float, seq: int, ms: float) -> None:
        latest = self.stretches[-1] if self.stretches else None
        if latest and first_ms - latest.end_ms <= BETWEEN_WORDS_MS:
            latest.end_ms, latest.seq = max(latest.end_ms, last_ms), seq
            latest.ms = round(latest.ms + ms, 6)
        else:
            self.stretches.append(Stretch(first_ms, last_ms, seq, round(ms, 6)))

    def add_run(self, run: Run, loud: list[int], rate: int) -> None:
        """`loud` has the indexes of the loud frames."""
        times, pauses = run.times, []
        if times[loud[-1]] - times[loud[0]] > BETWEEN_WORDS_MS:
            when = [*map(times.__getitem__, loud)]
            if max(map(sub, when[1:], when)) > BETWEEN_WORDS_MS:
                gaps = enumerate(map(sub, when[1:], when), 1)
                pauses = [at for at, gap in gaps if gap > BETWEEN_WORDS_MS]
        for start, stop in pairwise((0, *pauses, len(loud))):
            ms = sum(map(run.sizes.__getitem__, loud[start:stop])) * 500 / rate
            self.add(times[loud[start]], times[loud[stop - 1]], run.seq + loud[stop - 1], ms)

    def words_since(self, seq: int) -> Stretch | None:
        """The latest stretch that is long enough to be a word, if it ended after that step."""
        for stretch in reversed(self.stretches):
            if stretch.seq <= seq:
                break
            if stretch.ms >= WORD_MS:
                return stretch
        return None


class Player:
    """What a player sounds like that plays each chunk as soon as it can."""

    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self.replies: list[Spoken] = []
        self._reply: Spoken | None = None
        self._ends_ms = float("-inf")
        self._quiet_ms = 0.0  # of silent audio since the last sound

    def end_reply(self) -> None:
        self._reply = None

    def add(self, event: Event, t_ms: float, audio: Audio) -> None:
        reply = self._reply
        if reply is None:
            self._reply = reply = Spoken(event)
            self.replies.append(reply)
        elif t_ms > self._ends_ms and reply.heard_ms is not None:
            reply.gaps += 1
            reply.dry_ms += t_ms - self._ends_ms
        reply.ms += audio.ms
        reply.chunks += 1
        start_ms = max(t_ms, self._ends_ms)
        self._ends_ms = start_ms + audio.ms
        going_on = reply.heard_ms is not None
        if audio.db is not None and audio.db <= SILENCE_DB:
            self._quiet_ms += audio.ms
            if not going_on or self._quiet_ms > BREATH_MS:
                return
        else:
            self._quiet_ms = 0.0
            if not going_on:
                reply.heard_ms = start_ms
        latest = self.stretches[-1] if self.stretches else None
        if latest and going_on and (start_ms - latest.end_ms < UNNOTICED_MS or reply.is_stub):
            latest.end_ms = self._ends_ms
        else:
            self.stretches.append(Stretch(start_ms, self._ends_ms, event.seq))

    def flush(self, t_ms: float) -> None:
        """Throw away what has not been played."""
        self._reply, self._ends_ms = None, min(self._ends_ms, t_ms)
        cut_short(self.stretches, t_ms)


def cut_short(stretches: list[Stretch], t_ms: float) -> None:
    while stretches and stretches[-1].start_ms >= t_ms:
        stretches.pop()
    if stretches:
        stretches[-1].end_ms = min(stretches[-1].end_ms, t_ms)
