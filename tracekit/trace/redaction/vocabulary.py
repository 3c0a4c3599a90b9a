"""The words that the service and the protocol use. Anything else may be a caller's."""

import re
from functools import cache, lru_cache
from importlib.resources import files

_LONGEST = 80
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z']+|[0-9]+|[^_$-]")
_PREFIXES = ("", "un", "re")
# Each ending, and what it takes the place of.
_ENDINGS = (
    *((ending, "") for ending in ("", "s", "'s", "es", "ed", "ing", "ly")),
    *(("ed", "e"), ("ing", "e"), ("ies", "y"), ("ied", "y")),
)


@cache
def _words() -> frozenset[str]:
    lines = files(__package__).joinpath("service_words.txt").read_text("ascii").splitlines()
    return frozenset(word for line in lines if not line.startswith("#") for word in line.split())


def is_technical(name: str) -> bool:
    """Whether it is one of those words, or a name made of them such as `turn_complete`."""
    return len(name) <= _LONGEST and _is_technical(name)


@lru_cache(maxsize=1024)
def _is_technical(name: str) -> bool:
    pieces = _PIECE.findall(name)
    words = [piece.lower() for piece in pieces if not piece.isdigit()]
    digits = sum(len(piece) for piece in pieces if piece.isdigit())  # as in v1beta and int32
    return name.lower() in _words() or (bool(words) and digits <= 2 and all(map(_is_word, words)))


def _is_word(word: str) -> bool:
    stems = (
        word[len(prefix) : len(word) - len(ending)] + replaced
        for prefix in _PREFIXES
        for ending, replaced in _ENDINGS
        if word.startswith(prefix) and word.endswith(ending)
    )
    return word in _words() or any(len(stem) > 2 and stem in _words() for stem in stems)
