"""A string that matches a schema's `pattern`."""

import random
import re
from collections.abc import Sequence
from typing import Any

from rstr.xeger import Xeger

_LONGEST = 4096
_TRIES = 20


def matching(pattern: str, seed: int, at_least: int = 0, at_most: int = _LONGEST) -> str:
    """Raises LookupError or re.error if it finds none."""
    dice = _Dice(seed)
    for attempt in range(_TRIES):
        dice.left, dice.repeats = _LONGEST, max(1, at_least * attempt // (_TRIES // 2))
        text = Xeger(dice).xeger(pattern)
        if at_least <= len(text) <= at_most and re.search(pattern, text):
            return text
    raise LookupError(pattern)


class _Dice(random.Random):
    """Steers rstr to short strings of letters and digits, and stops one that would be huge."""

    left = repeats = 1

    def randint(self, a: int, b: int) -> int:
        count = min(max(a, self.repeats), b)
        self.left -= count
        if self.left < 0:
            raise LookupError("too long")
        return count

    def choice(self, seq: Sequence[Any]) -> Any:  # type: ignore[override]
        characters = sorted(one for one in seq if isinstance(one, str))  # some come from a set
        return super().choice([one for one in characters if one.isalnum()] or characters or seq)
