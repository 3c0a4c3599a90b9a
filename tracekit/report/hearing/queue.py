"""A player, which plays audio in the order of its arrival."""

from typing import NamedTuple

_ROUNDING_MS = 2


class Piece(NamedTuple):
    """Sound with no gap in it. A *position* is in milliseconds of all its connection's audio."""

    start_ms: float
    end_ms: float
    conn: int | None = None  # None for a sound that is not the model's speech
    from_ms: float = 0.0  # its first position
    speed: float = 1.0

    @property
    def to_ms(self) -> float:
        return self.from_ms + (self.end_ms - self.start_ms) * self.speed

    def time_of(self, position: float) -> float:
        return self.start_ms + (position - self.from_ms) / self.speed

    def between(self, from_ms: float, to_ms: float) -> "Piece":
        """What it has of these positions."""
        first, last = max(from_ms, self.from_ms), min(to_ms, self.to_ms)
        return Piece(self.time_of(first), self.time_of(last), self.conn, first, self.speed)


class Queue:
    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self.dry_ms = float("-inf")  # when it has nothing left to play

    def skip(self, arrived_ms: float, ms: float) -> float:
        """Take the time for audio that nobody would hear. Gives when that starts."""
        start_ms = max(arrived_ms, self.dry_ms)
        self.dry_ms = start_ms + ms
        return start_ms

    def add(
        self, arrived_ms: float, ms: float, conn: int | None, from_ms: float = 0, speed: float = 1
    ) -> None:
        piece = Piece(self.skip(arrived_ms, ms), self.dry_ms, conn, from_ms, speed)
        if self.pieces and _continues(self.pieces[-1], piece):
            self.pieces[-1] = self.pieces[-1]._replace(end_ms=piece.end_ms)
        else:
            self.pieces.append(piece)

    def flush(self, t_ms: float) -> None:
        self.dry_ms = min(self.dry_ms, t_ms)
        cut_short(self.pieces, t_ms)


def cut_short(pieces: list[Piece], t_ms: float) -> None:
    while pieces and pieces[-1].start_ms >= t_ms:
        pieces.pop()
    if pieces and pieces[-1].end_ms > t_ms:
        pieces[-1] = pieces[-1]._replace(end_ms=t_ms)


def _continues(last: Piece, piece: Piece) -> bool:
    follows = piece.conn is None or abs(piece.from_ms - last.to_ms) <= _ROUNDING_MS
    alike = (last.conn, last.speed) == (piece.conn, piece.speed)
    return alike and follows and piece.start_ms - last.end_ms < 0.01
