"""Tells the service's own wording in a close reason or an error from what it quotes.

Diagnosis needs the wording, the field paths and the names from the setup. These are private:

- a quotation, unless it is one such name or path;
- a word that is not in the vocabulary, with whatever lies between it and another in its clause;
- words that the caller has just used in the same order.
"""

import re
from collections import deque
from collections.abc import Iterator

from tracekit.protocol.shape import fold
from tracekit.protocol.values import TOKEN
from tracekit.trace.redaction.masks import Span
from tracekit.trace.redaction.vocabulary import is_technical

LONGEST = 2000  # characters of a reason that are stored
RECENT_TEXTS = 64

_WORD = re.compile(rf"{TOKEN.pattern}|\bgemini-[a-z0-9.-]{{1,60}}|\w+(?:['’-]\w+)*|[^\x00-\x7f…]")
_CLAUSE = re.compile(r"""(?:[^.:;"'`“”«»「」‘’]|[.:;](?=\S)|(?<=\w)['’](?=\w))+""")
_OPENING = re.compile(r"""(?<!\w)['`‘]|["“«「]""")
_CLOSING = {"‘": "’", "“": "”", "«": "»", "「": "」"}
_PATH = re.compile(r"\S*[\w\]][.\[/]\S+")
_INDEX = re.compile(r"\[\d{1,3}\]")
_HTTP_ERROR = re.compile(r"[45]\d\d")
# A number is the service's own if the reason is about one of these.
_MEASURE = re.compile(
    r"\b(?:http|errno|tokens?|bytes?|limit|rate|hz|maximum|minimum|between|range|seconds|ms|fps)\b",
    re.IGNORECASE,
)
_ECHO = 3  # words


class Wording:
    """For one trace. It learns the setup's names, and the caller's latest words."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._said: deque[str] = deque(maxlen=RECENT_TEXTS)

    def allow(self, redacted: object) -> None:
        """Whatever this setup has in clear may be in a reason too, in either spelling."""
        if isinstance(redacted, dict | list):
            for child in (
                (*redacted, *redacted.values()) if isinstance(redacted, dict) else redacted
            ):
                self.allow(child)
        elif isinstance(redacted, str | int) and not TOKEN.fullmatch(name := str(redacted)):
            self._names.update(fold(word[0]) for word in _WORD.finditer(name))

    def caller_said(self, text: str) -> None:
        self._said.append(text[:LONGEST])

    def private(self, reason: str) -> Iterator[Span]:
        for start, end in (*self._quoted(reason), *self._unknown(reason), *self._echoed(reason)):
            yield Span(start, end, "text")

    def _quoted(self, reason: str) -> Iterator[tuple[int, int]]:
        position = 0
        while opening := _OPENING.search(reason, position):
            start, mark = opening.end(), _CLOSING.get(opening[0], opening[0])
            marks = re.compile(rf"{mark}(?!\w)" if mark in "'’" else mark)
            closings = [one.start() for one in marks.finditer(reason, start)]
            end = closings[0] if closings else len(reason)  # a close reason is cut at 123 bytes
            if not self._is_name(quoted := reason[start:end].removesuffix("\\")):
                if " " in quoted:  # it may have quotation marks of its own
                    end = closings[-1] if len(closings) % 2 else len(reason)
                yield start, end
            position = end + 1

    def _is_name(self, quoted: str) -> bool:
        if quoted.strip() in map(str.strip, self._said):
            return not quoted
        if quoted.isdigit():
            return quoted in self._names
        words = (self._is_known(word[0]) for word in _WORD.finditer(quoted))
        return bool(_PATH.fullmatch(quoted)) or (" " not in quoted and all(words))

    def _unknown(self, reason: str) -> Iterator[tuple[int, int]]:
        has_measure = _MEASURE.search(reason) is not None

        def is_ours(word: re.Match[str]) -> bool:
            is_index = _INDEX.match(reason, max(word.start() - 1, 0))
            is_count = word[0].isdecimal() and (has_measure or is_index)
            return bool(is_count) or self._is_known(word[0])

        for clause in _CLAUSE.finditer(reason):
            words = _WORD.finditer(reason, *clause.span())
            if unknown := [word for word in words if not is_ours(word)]:
                yield unknown[0].start(), unknown[-1].end()

    def _is_known(self, word: str) -> bool:
        ours = fold(word) in self._names or word.startswith("gemini-") or TOKEN.fullmatch(word)
        return bool(ours or _HTTP_ERROR.fullmatch(word) or is_technical(word))

    def _echoed(self, reason: str) -> Iterator[tuple[int, int]]:
        """A transcript comes in pieces that end anywhere, so only letters are compared."""
        said = _letters("".join(self._said))
        words = [word for word in _WORD.finditer(reason) if said]
        for first, last in zip(words, words[_ECHO - 1 :], strict=False):
            if _letters(reason[first.start() : last.end()]) in said:
                yield first.start(), last.end()


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())
