"""Finds the audio that entered the app in the audio that leaves it, in one direction of one call.

What leaves is taken in blocks of about 40 ms. Nearly every block goes on where the last one ended.
For one that does not, the likeliest explanation is tried first: later in the same call, then in
another call, then earlier, then at another rate or in another encoding. A block that is found
nowhere is a sound of the app's own. One that this call has too, as with a tone or a recorded
greeting, is never put down to another.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, product

from tracekit.protocol.caller.coding import AUDIBLE, GRID, Coding
from tracekit.protocol.caller.waveform import IDENTICAL, PER_MS, SAME, SURELY_SAME, Waveform
from tracekit.protocol.parts import Span

_BLOCK_MS = 40
_SHORTEST_MS, _SHORTEST_SYNTHETIC_MS = 30, 18  # frames that are shorter share a block
_PROOF_MS = 160  # one vowel is much like another, so real speech needs more than one block
_BRIDGED = 400 * PER_MS  # a hiss does not survive resampling, but what is on either side does
_HISS = 200 * PER_MS
_SLACK = 10 * PER_MS
_NEARBY = 5 * GRID
_REPEAT_BYTES = 1 << 16
_LONGEST_REST = 50  # blocks between wide searches that find nothing
_RATES = (24000, 16000, 8000, 48000, 44100, 22050)
_WRONG_RATIOS = (3 / 2, 2 / 3, 2, 1 / 2, 3, 1 / 3)
_IS_AUDIBLE = bytes(bool(mark & AUDIBLE) for mark in range(256))


@dataclass(slots=True, eq=False)
class _Track:
    """A stream that is being followed."""

    source: Waveform
    foreign: bool = False
    position: int = 0  # where its last block ended
    at: int = 0  # and how many bytes had left the app by then


@dataclass(slots=True)
class _Match:
    track: _Track
    coding: Coding
    at: int  # in bytes that have left the app
    until: int
    start: int  # in the source
    end: int
    quiet_before: int


class Follower:
    def __init__(
        self, others: Callable[[], Iterable[Waveform]], synthetic: Callable[[], bool]
    ) -> None:
        """`others` gives the same stream of other calls. Synthetic speech never repeats itself."""
        self.coding: Coding | None = None  # in which it last found something
        self._others, self._synthetic = others, synthetic
        self._tracks: list[_Track] = []  # the likeliest first
        self._resume: tuple[Waveform, int] | None = None
        self._before = 0  # bytes in earlier batches
        self._misses = self._rest = self._rested = 0
        self._data = b""
        self._marks: dict[Coding, bytes] = {}

    def add(self, source: Waveform) -> None:
        self._tracks = [_Track(source, at=self._before), *self._tracks[:5]]

    def expect(self, source: Waveform, position: int) -> None:
        """The app has reason to skip to here."""
        self._resume = source, position

    def follow(
        self, frames: Sequence[bytes], stated: Coding, certain: bool
    ) -> tuple[Coding, list[Span], float]:
        """How the frames will be played, what was found in them, and the length of other sound.

        Unless `stated` is `certain`, they are taken to be played as whatever they turn out to be.
        """
        self._data, self._marks = b"".join(frames), {}
        matches: list[_Match] = []
        unknown: list[tuple[int, int]] = []
        coding = self.coding or stated
        has_sound = 1 in self._piece(coding, 0, len(self._data)).translate(_IS_AUDIBLE)
        sizes = map(len, frames if has_sound else ())
        for start, stop in _blocks(sizes, coding.byte_rate, self._shortest_ms):
            coding = self.coding or stated
            piece = self._piece(coding, start, stop)
            if piece.translate(_IS_AUDIBLE).count(1) * 8 <= len(piece):
                continue
            self._rested += 1
            found = (
                self._goes_on(piece, coding, start)
                or self._again(matches, start, stop)
                or self._find(start, stop, stated)
            )
            if found:
                self._note(matches, *found, start, stop)
            else:
                unknown.append((start, stop))
        played = stated if certain else self.coding or stated
        bridged = [(one.at - self._before, one.until - self._before) for one in matches]
        other = sum(b - a for a, b in unknown if not any(x <= a < y for x, y in bridged))
        spans = [self._span(match, played) for match in matches if match.end > match.start]
        self._before += len(self._data)
        self._data, self._marks = b"", {}
        return played, spans, played.ms(other)

    @property
    def _shortest_ms(self) -> int:
        return _SHORTEST_SYNTHETIC_MS if self._synthetic() else _SHORTEST_MS

    def _piece(self, coding: Coding, start: int, stop: int) -> bytes:
        marks = self._marks.get(coding)
        if marks is None:
            marks = self._marks[coding] = coding.marks(self._data, self._before)
        byte_rate = coding.byte_rate
        return marks[start * GRID // byte_rate : stop * GRID // byte_rate]

    def _goes_on(self, piece: bytes, coding: Coding, at: int) -> tuple[_Track, int] | None:
        for track, expected in self._expected(coding, self._before + at):
            if (position := track.source.near(piece, expected)) is not None:
                self.coding = coding
                return track, position
        return None

    def _expected(self, coding: Coding, at: int) -> Iterator[tuple[_Track, int]]:
        for track in self._tracks:
            if self._resume and self._resume[0] is track.source:
                yield track, self._resume[1]
            # What came between either stood for as much of the source, or was put in.
            between = (at - track.at) * GRID // coding.byte_rate
            if between:
                yield track, track.position
            yield track, track.position + between

    def _again(self, matches: list[_Match], start: int, stop: int) -> tuple[_Track, int] | None:
        """The very same bytes need no more proof, unless they are those of a steady tone."""
        if self._is_steady(start, stop):
            return None
        earlier = self._data.rfind(self._data[start:stop], max(0, start - _REPEAT_BYTES), start)
        for match in reversed(matches[-8:] if earlier >= 0 else ()):
            if match.at <= earlier + self._before < match.until:
                into = (earlier + self._before - match.at) * GRID // match.coding.byte_rate
                return match.track, match.start + into
        return None

    def _is_steady(self, start: int, stop: int) -> bool:
        return self._data.find(self._data[start : (3 * start + stop) // 4], start + 1, stop) >= 0

    def _find(self, start: int, stop: int, stated: Coding) -> tuple[_Track, int] | None:
        self._misses += 1
        coding = self.coding or stated
        if coding.ms(stop - start) < self._shortest_ms:
            return None
        piece = self._piece(coding, start, stop)
        synthetic, proof = self._synthetic(), self._proof(coding, start)
        own = [track for track in self._tracks if not track.foreign]
        widely = self._rested >= self._rest and (proof or synthetic)
        if widely or self._misses <= 4 or self._misses % 8 == 0:
            tries = (piece, SURELY_SAME if synthetic else IDENTICAL), (proof, SAME)
            for (wanted, most), track in product(tries, own):
                source, first = track.source, track.position
                first += max(0, source.quiet_after(first, source.end) - len(wanted))
                if (position := source.search(wanted, first, source.end, most)) is not None:
                    self.coding = coding
                    return track, position
        if not widely:
            return None
        steady, is_own = self._is_steady(start, stop), cache(partial(_has, own))
        for track, other, first, final in self._unlikely(own, coding, stated, steady):
            # Other calls have much more in them that could match by chance.
            longer = self._proof(other, start, times=2 if track.foreign else 1)
            wanted = piece if synthetic and other == coding else longer
            position = track.source.search(wanted, first, final, SURELY_SAME)
            if position is not None and not (track.foreign and is_own(wanted)):
                self.coding, self._rest = other, 0
                return track, position
        self._rested, self._rest = 0, min(_LONGEST_REST, self._rest * 2 + 1)
        return None

    def _proof(self, coding: Coding, start: int, times: int = 1) -> bytes:
        """Enough from here not to be found by chance, or nothing if there is less."""
        stop = start + coding.byte_rate * _PROOF_MS * times // 1000
        return self._piece(coding, start, stop) if stop <= len(self._data) else b""

    def _unlikely(
        self, own: list[_Track], coding: Coding, stated: Coding, steady: bool
    ) -> Iterator[tuple[_Track, Coding, int, int]]:
        """Where else to look: a track, a coding, and a range of positions."""
        known = {id(track.source): track for track in self._tracks}
        others = [known.get(id(one)) or _Track(one, foreign=True) for one in self._others()]
        for track in others:
            unheard = track.source.found_until
            yield track, coding, unheard, unheard + _NEARBY
        for track in () if steady else own:  # a steady tone fits anywhere, so it shows no order
            yield track, coding, track.position - 6 * _NEARBY, track.position
        for track in others:
            yield track, coding, track.source.end - 6 * _NEARBY, track.source.end
        if self.coding is None or self.coding != stated or self._synthetic():
            for other in _codings(stated):
                for track in own[:2] if other != coding else ():
                    source = track.source
                    sound = track.position + source.quiet_after(track.position, source.end)
                    yield track, other, sound - _BRIDGED, sound + _NEARBY
                    if self._resume and self._resume[0] is source:
                        yield track, other, self._resume[1], self._resume[1] + _NEARBY

    def _note(self, matches: list[_Match], track: _Track, position: int, at: int, to: int) -> None:
        assert self.coding
        coding, source = self.coding, track.source
        at, to, byte_rate = at + self._before, to + self._before, coding.byte_rate
        end = position + (to - at) * GRID // byte_rate
        if end > source.end + _SLACK:  # the app has padded the last frame
            to -= (end - source.end) * byte_rate // GRID
            end = source.end
        last = matches[-1] if matches else None
        between = (at - track.at) * GRID // byte_rate
        skipped = position - track.position
        in_step = between <= _BRIDGED and abs(skipped - between) <= _SLACK
        if last and last.track is track and last.coding == coding and in_step:
            last.until, last.end = to, end
        else:
            quiet = source.quiet_before(position, track.position)
            fits = quiet < skipped <= between + _SLACK
            if fits and source.loud_between(track.position, position) <= _HISS:
                quiet = skipped
            matches.append(_Match(track, coding, at, to, max(0, position), end, quiet))
        track.position = source.found_until = end
        track.at, self._misses = to, 0
        if self._resume and self._resume[0] is source and end > self._resume[1] + _SLACK:
            self._resume = None
        if self._tracks[:1] != [track]:
            rest = [one for one in self._tracks if one is not track]
            self._tracks = [track, *sorted(rest, key=lambda one: one.foreign)[:5]]

    def _span(self, match: _Match, played: Coding) -> Span:
        source, foreign = match.track.source, match.track.foreign
        if foreign:
            source.strayed_ms += (match.end - match.start) / PER_MS
        return Span(
            at_ms=played.ms(match.at - self._before),
            ms=played.ms(match.until - match.at),
            conn=source.conn,
            from_ms=match.start / PER_MS,
            to_ms=match.end / PER_MS,
            quiet_before_ms=match.quiet_before / PER_MS,
            quiet_after_ms=source.quiet_after(match.end, match.end + _NEARBY) / PER_MS,
            garbled=match.coding.encoding != played.encoding,
            foreign=foreign,
        )


def _has(tracks: list[_Track], piece: bytes) -> bool:
    sources = (track.source for track in tracks)
    return any(one.search(piece, one.start, one.end, SURELY_SAME) is not None for one in sources)


def _blocks(sizes: Iterable[int], byte_rate: int, shortest_ms: int) -> Iterator[tuple[int, int]]:
    """Audio is dropped, repeated and mixed up a frame at a time, so blocks keep to frames."""
    start = stop = 0
    for stop in accumulate(sizes):
        ms = (stop - start) * 1000 / byte_rate
        if ms >= shortest_ms:
            size, count = stop - start, max(1, int(ms // _BLOCK_MS))
            for index in range(count):
                yield start + size * index // count, start + size * (index + 1) // count
            start = stop
    if stop > start:
        yield start, stop


def _codings(stated: Coding) -> Iterable[Coding]:
    """What the audio may really be in. Mu-law and A-law have the same signs, so one is enough."""
    rates = (stated.rate, *_RATES, *(round(stated.rate * ratio) for ratio in _WRONG_RATIOS))
    encodings = ["pcm16", "pcm16be", "float32", *(["mulaw"] if stated.width > 1 else [])]
    return dict.fromkeys(
        (
            *(Coding(stated.encoding, rate) for rate in rates),
            *(Coding(one, rate) for one in encodings for rate in (stated.rate, *_RATES[:5])),
        )
    )
