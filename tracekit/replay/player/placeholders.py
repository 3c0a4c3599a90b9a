"""Stand-ins for redacted values. They fit the tool's schema, and equal values stay equal."""

import math
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tracekit.protocol import values
from tracekit.protocol.shape import Json, items
from tracekit.replay.player.patterns import matching
from tracekit.replay.script.schemas import DEEPEST, keywords, table, types_in
from tracekit.trace.redaction.redactor import TOKEN

_LONGEST = 1 << 20
_FORMATS = {
    "date-time": "2026-01-{day:02}T12:00:00Z",
    "date": "2026-01-{day:02}",
    "time": "12:{day:02}:00Z",
    "duration": "PT{day}M",
    "email": "{word}@example.com",
    "hostname": "{word}.example.com",
    "uri": "https://example.com/{word}",
    "url": "https://example.com/{word}",
    "ipv4": "192.0.2.{day}",
    "uuid": "{uuid}",
    "phone": "+1202555{day:04}",
}


class Filler:
    """Fills in values for one schema."""

    def __init__(self, root: Json | None = None, recorded: Json | None = None) -> None:
        """`recorded` is the schema as the trace has it, with its choices redacted."""
        self._root, self._recorded = root or {}, recorded or {}

    def restored(self, value: Any) -> Any:
        return self._restore(value, self._root)

    def example(self) -> Json:
        """Arguments with every required field."""
        return table(self._example(self._root, 0))

    def _restore(self, value: Any, schema: object) -> Any:
        if isinstance(value, dict):
            known = table(keywords(schema, self._root, "object").get("properties"))
            other = keywords(schema, self._root, "object").get("additionalproperties")
            unused = [name for name in known if name not in value]
            named = ((_key(key, unused), child) for key, child in value.items())
            return {key: self._restore(child, known.get(key, other)) for key, child in named}
        if isinstance(value, list):
            rules = keywords(schema, self._root, "array")
            first = items(rules.get("prefixitems"))
            return [
                self._restore(child, first[at] if at < len(first) else rules.get("items"))
                for at, child in enumerate(value)
            ]
        if not isinstance(value, str):
            return value
        if not (token := TOKEN.search(value)):
            return value
        kind = "number" if token["kind"] == "number" else "string"
        rules = keywords(schema, self._root, kind)
        if token[0] != value and rules.keys().isdisjoint(("enum", "format", "pattern")):
            return _words(value)
        if choices := items(rules.get("enum")):
            alike = [one for one in choices if len(str(one)) == int(token["length"])] or choices
            return next(_same_choice(value, choices, self._recorded), alike[0])
        if kind == "number":
            return _number(rules, int(token["length"]), token["digest"])
        return _text({"format": token["kind"]} | rules, int(token["length"]), token["digest"])

    def _example(self, schema: object, depth: int) -> Any:
        rules = keywords(schema, self._root)
        kind = next(iter(types_in(rules)), "object" if "properties" in rules else "string")
        if given := items(rules.get("enum")) or _examples(rules):
            return given[0]
        if depth > DEEPEST:
            return None
        if kind == "object":
            known = table(rules.get("properties"))
            required = map(str, items(rules.get("required")))
            return {name: self._example(known.get(name), depth + 1) for name in required}
        if kind == "array":
            size = min(values.count(rules.get("minitems")) or 1, 100)
            return [self._example(rules.get("items"), depth + 1)] * size
        if kind == "boolean":
            return False
        return _number(rules, 1, "0") if kind == "number" else _text(rules, 8, "0" * 16)


def _key(key: str, unused: list[str]) -> str:
    """A hidden key is taken for a declared property of its length, which is then used up."""
    alike = [name for name in unused if TOKEN.fullmatch(key) and len(name) == _length(key)]
    if not alike:
        return TOKEN.sub(lambda token: f"x{token['digest'][:8]}", key)
    unused.remove(alike[0])
    return alike[0]


def _same_choice(hidden: str, choices: list[Any], recorded: object) -> Iterator[Any]:
    """A redacted schema still shows which of its choices a redacted argument was."""
    if isinstance(recorded, dict):
        listed = items(recorded.get("enum"))
        both = zip(listed, choices, strict=False)  # the client may have added some since
        if (
            all(_length(old) == _length(new) for old, new in both)
            and hidden in listed[: len(choices)]
        ):
            yield choices[listed.index(hidden)]
        recorded = list(recorded.values())
    for child in recorded if isinstance(recorded, list) else ():
        yield from _same_choice(hidden, choices, child)


def _length(value: object) -> int:
    token = TOKEN.fullmatch(str(value))
    return int(token["length"]) if token else len(str(value))


def _examples(rules: Json) -> list[Any]:
    given = [*items(rules.get("examples")), rules.get("example"), rules.get("default")]
    return [one for one in given if one is not None]


def _words(text: str) -> str:
    """Text with masks in it."""
    return TOKEN.sub(
        lambda token: _text({"format": token["kind"]}, int(token["length"]), token["digest"]), text
    )


def _text(rules: Json, length: int, digest: str) -> str:
    seed = int(digest, 16)
    shortest = values.count(rules.get("minlength")) or 0
    longest = values.count(rules.get("maxlength")) or _LONGEST
    if pattern := values.string(rules.get("pattern")):
        with suppress(re.error, LookupError, RecursionError, OverflowError):
            return matching(pattern, seed, shortest, longest)
        return str(next(iter(_examples(rules)), digest))
    if template := _FORMATS.get(str(rules.get("format"))):
        made = uuid.UUID(digest * 2, version=4)
        return template.format(day=1 + seed % 28, word=f"x{digest[:8]}", uuid=made)
    length = min(max(length, shortest), longest, _LONGEST)
    return ("x" + digest * (length // len(digest) + 1))[:length]


def _number(rules: Json, digits: int, digest: str) -> float:
    """As long as the original, unless the schema's bounds say otherwise."""
    step = abs(values.number(rules.get("multipleof")) or 1)
    lows, highs = (
        [bound for word in words if (bound := values.number(rules.get(word))) is not None]
        for words in (("minimum", "exclusiveminimum"), ("maximum", "exclusivemaximum"))
    )
    first = math.ceil(max(lows, default=-1e15) / step)
    last = math.floor(min(highs, default=1e15) / step)
    first += first * step == rules.get("exclusiveminimum")
    last -= last * step == rules.get("exclusivemaximum")
    if first > last:
        return (max(lows, default=0) + min(highs, default=0)) / 2
    seed, smallest = int(digest, 16), 10 ** (min(max(digits, 1), 9) - 1)
    steps = round((smallest + seed % (9 * smallest)) / step)
    if not first <= steps <= last:
        spread = seed % min(last - first + 1, 1000)
        steps = first + spread if lows else last - spread
    number: float = values.canonical(steps * step)
    return number
