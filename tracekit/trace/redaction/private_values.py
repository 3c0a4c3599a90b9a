"""Values that belong to the user: text, a tool's arguments and results, and unknown fields."""

from collections.abc import Iterable
from typing import Any

import orjson

from tracekit.protocol import values
from tracekit.protocol.shape import Json
from tracekit.trace import limits
from tracekit.trace.redaction import masks
from tracekit.trace.redaction.keep import with_parents
from tracekit.trace.redaction.text import Masker
from tracekit.trace.redaction.vocabulary import is_technical

# What one event's private values may add up to. Redacting more would hold other calls up, and
# digests make a list of small numbers ten times longer.
LARGEST = {"hashed": limits.MIB // 8, "masked": limits.MIB // 8, "full": limits.MIB}
_SMALL = 256  # bytes
_MOST_FIELDS = 64
RESULT_KEYS = ("output", "error", "result", "scheduling")  # those that the protocol names


class PrivateValues:
    """A key can be data too, so at `hashed` it is digested unless something vouches for it.

    In a tool's arguments and results, that is the protocol, a declaration or `keep`. Elsewhere it
    is the vocabulary, which the protocol's own field names are made of.
    """

    def __init__(self, masker: Masker, content: str, keep: Iterable[str]) -> None:
        self.declared: set[str] = set(RESULT_KEYS)  # and those in the tools' schemas
        self._masker, self._content, self._keep = masker, content, frozenset(keep)
        self._kept_keys = with_parents(self._keep)
        self._room = LARGEST[content]

    def start_event(self) -> None:
        self._room = LARGEST[self._content]

    def redact(self, value: Any, path: str | None = None) -> Any:
        """`path` is for a tool's arguments or result: their name as `keep` spells it."""
        return self._bounded(value, self._content, path, outermost=True)

    def parameter(self, name: str) -> str:
        """A parameter's name, as it will stand among the arguments."""
        return self._key(name, self._content, "")

    def _bounded(self, value: Any, level: str, path: str | None, outermost: bool = False) -> Any:
        if isinstance(value, str):
            if level == "hashed" or len(value) <= max(self._room, _SMALL):
                self._room -= 0 if level == "hashed" else len(value)
                return self._value(value, level, path)
            return self._masker.token("text", value)
        if not isinstance(value, dict | list):
            return self._value(value, level, path)
        size = len(orjson.dumps(value))
        if size <= max(self._room, _SMALL):
            self._room -= size
            return self._value(value, level, path)
        if outermost and isinstance(value, dict):
            return self._large_object(value, level, path)
        return self._whole(value)

    def _large_object(self, value: Json, level: str, path: str | None) -> Json:
        """It stays an object with its own fields, which rules read, unless it has very many."""
        apart, rest = value, {}
        if len(value) > _MOST_FIELDS:
            apart = {key: child for key, child in value.items() if key in self.declared}
            rest = {"<fields>": self._whole(value)}
        return {
            self._key(key, level, path): self._bounded(
                child, _level_under(key, level), path and f"{path}.{key}"
            )
            for key, child in apart.items()
        } | rest

    def _whole(self, value: object) -> str:
        return self._masker.token("json", orjson.dumps(value, None, orjson.OPT_SORT_KEYS).decode())

    def _value(self, value: Any, level: str, path: str | None) -> Any:
        if path in self._keep:
            level = "full"
        if isinstance(value, dict):
            return {
                self._key(key, level, path): self._value(
                    child, _level_under(key, level), path and f"{path}.{key}"
                )
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self._value(item, level, path) for item in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        if isinstance(value, str):
            return self._text(value, level)
        # A card or a phone number is no less one for being sent as a number.
        if level == "hashed" or (level == "masked" and abs(value) >= 1_000_000):
            return self._masker.token("number", values.fingerprint(value))
        return value

    def _text(self, text: str, level: str) -> str:
        if level == "hashed":
            return self._masker.token("text", text)
        if level == "masked":
            return self._masker.without_personal(text)
        return self._masker.without_secrets(text)

    def _key(self, key: str, level: str, path: str | None) -> str:
        if level != "hashed":
            return self._text(key, level)
        if path is None:
            is_clear = is_technical(key) and not self._masker.has_secret(key)
        else:
            is_clear = key in self.declared or f"{path}.{key}" in self._kept_keys
        return key if is_clear else self._masker.token("key", key)


def _level_under(key: str, level: str) -> str:
    if level == "hashed" or masks.names_a_secret(key):
        return "hashed"
    return "hashed" if level == "masked" and masks.names_a_personal_code(key) else level
