"""The few facts about a piece of text that outlive its hashing.

A `hashed` trace stores them beside the digest. For any other they are worked out from the words,
in the same way.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from tracekit.protocol import values
from tracekit.protocol.shape import TEXT_FACTS, Json, declarations, fields, items

TextSource: TypeAlias = Literal["instruction", "typed", "heard", "said", "text", "thought"]

_SAMPLE = 400  # characters that decide the script
_LONGEST = 20_000  # characters that are searched
_LONGEST_NAME = 200
_LETTER = re.compile("[A-Za-z]")
_NAME = re.compile(r"[A-Za-z0-9_]+(?:[.:-][A-Za-z0-9_]+)*")
_BRACKET_OR_WORD = re.compile(r"(?P<opens>[\[<({（【])|(?P<closes>[\]>)}）】])|\w+")
# Python has no table of scripts, and a letter's name starts with that of its script.
_SCRIPTS = {"Cjk": "Han", "Ideographic": "Han", "Hiragana": "Japanese", "Katakana": "Japanese"}
_TRANSCRIPTS: dict[str, TextSource] = {"inputTranscription": "heard", "outputTranscription": "said"}


class TextFacts(NamedTuple):
    source: TextSource
    text: str  # as the trace has it: the words, or their digest
    script: str | None = None  # of most of its letters, such as Latin, Han or Devanagari
    tools: tuple[str, ...] = ()  # the declared ones that it names
    bracketed: bool = False  # all of it is in brackets. A placeholder has only such pieces

    def stored(self) -> Json:
        found = {"script": self.script, "tools": [*self.tools], "bracketed": self.bracketed}
        return {name: value for name, value in found.items() if value}


class FactFinder:
    """For one trace. Give it the frames in order: a name or a bracket can span several pieces."""

    def __init__(self) -> None:
        self._tools: set[str] = set()
        self._before: dict[TextSource, str] = {}  # the end of this turn's text so far
        self._depth: dict[TextSource, int] = {}  # the brackets that it has left open

    def of(self, message: Json) -> list[TextFacts]:
        """One for each piece of text in the frame, in the order of `holders`."""
        top = fields(message)
        if "setup" in top or "contextUpdate" in top:
            self._tools.update(values.string(one.get("name")) or "" for one in declarations(top))
        found = [self._facts(source, holder) for source, holder in holders(top)]
        content = fields(top.get("serverContent"))
        if content.get("turnComplete") or content.get("interrupted") or "setup" in top:
            self._before.clear()
            self._depth.clear()
        return found

    def _facts(self, source: TextSource, holder: Json) -> TextFacts:
        text = holder["text"]
        if (token := values.TOKEN.fullmatch(text)) and token["kind"] == "text":
            stored = fields(holder.get(TEXT_FACTS))
            tools = tuple(filter(values.string, items(stored.get("tools"))))
            script = values.string(stored.get("script"))
            return TextFacts(source, text, script, tools, stored.get("bracketed") is True)
        if source in ("instruction", "typed"):  # each of these is whole
            self._before[source], self._depth[source] = "", 0
        words = values.TOKEN.sub("0", text[:_LONGEST])  # a mask is not a placeholder
        named, bracketed = self._named(source, words), self._bracketed(source, words)
        return TextFacts(source, text, script_of(words), named, bracketed)

    def _named(self, source: TextSource, text: str) -> tuple[str, ...]:
        before = self._before.get(source, "")
        self._before[source] = (before + text)[-_LONGEST_NAME:]
        names = (
            name
            for found in (_NAME.finditer(before + text) if self._tools else ())
            if found.end() > len(before)
            for name in (found[0], *re.split("[.:]", found[0]))  # as in default_api.refund
        )
        return tuple(sorted(self._tools.intersection(names)))

    def _bracketed(self, source: TextSource, text: str) -> bool:
        depth = self._depth.get(source, 0)
        inside, outside = depth > 0, False
        for found in _BRACKET_OR_WORD.finditer(text):
            if found["opens"]:
                depth, inside = depth + 1, True
            elif found["closes"]:
                depth = max(depth - 1, 0)
            elif not depth:
                outside = True
        self._depth[source] = depth
        return inside and not outside


def holders(message: Json) -> Iterator[tuple[TextSource, Json]]:
    """Each object in a frame that has some `text`."""
    return (one for one in _places(fields(message)) if values.string(one[1].get("text")))


def _places(top: Json) -> Iterator[tuple[TextSource, Json]]:
    if content := fields(top.get("serverContent")):
        for part in _parts(content.get("modelTurn")):
            yield "thought" if part.get("thought") is True else "text", part
        for name, source in _TRANSCRIPTS.items():
            yield source, fields(content.get(name))
        return
    yield "typed", fields(top.get("realtimeInput"))
    for turn in items(fields(top.get("clientContent")).get("turns")):
        yield from (("typed", part) for part in _parts(turn))
    for name in "setup", "contextUpdate":
        instruction = fields(top.get(name)).get("systemInstruction")
        yield from (("instruction", part) for part in _parts(instruction))


def _parts(content: object) -> Iterator[Json]:
    return map(fields, items(fields(content).get("parts")))


def script_of(text: str) -> str | None:
    """Japanese is any mix of kana and Han."""
    if text.isascii():
        return "Latin" if _LETTER.search(text) else None
    letters = filter(str.isalpha, unicodedata.normalize("NFKC", text[:_SAMPLE]))
    firsts = (re.split("[ -]", unicodedata.name(one, "Unknown"))[0].title() for one in letters)
    counts = Counter(_SCRIPTS.get(first, first) for first in firsts)
    if "Japanese" in counts:
        counts["Japanese"] += counts.pop("Han", 0)
    return counts.most_common(1)[0][0] if counts else None
