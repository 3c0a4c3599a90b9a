"""One line of the benchmark's table."""

from typing import NamedTuple


class Row(NamedTuple):
    what: str
    measured: float
    baseline: float
    unit: str
    target: float | None  # the largest allowed measured / baseline

    @property
    def ratio(self) -> float:
        return self.measured / self.baseline

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio > self.target
