"""Values that belong to the user: text, a tool's arguments and results, and unknown fields."""

from collections.abc import Iterable
from typing import Any

import orjson

from tracekit.protocol import values
from tracekit.protocol.shape import Json
from tracekit.trace import limits
from tracekit.trace.redaction import masks
from tracekit.trace.redaction.text import Masker

# What one event's private values may add up to. Redacting more would hold other calls up, and
# digests make a list of small numbers ten times longer.
LARGEST = {"hashed": limits.MIB // 8, "masked": limits.MIB // 8, "full": limits.MIB}
_SMALL = 256  # bytes
_MOST_FIELDS = 64


class PrivateValues:
    def __init__(self, masker: Masker, content: str, keep: Iterable[str]) -> None:
        self.declared: set[str] = set()  # the names of the tools' parameters
        self._masker, self._content, self._keep = masker, content, frozenset(keep)
        self._room = LARGEST[content]

    def start_event(self) -> None:
        self._room = LARGEST[self._content]

    def redact(self, value: Any, path: str | None = None) -> Any:
        """`path` is the value's name as `keep` spells it."""
        return self._bounded(value, self._content, path if self._keep else None, outermost=True)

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
        if len(value) > _MOST_FIELDS:
            outcome = {"error": value["error"]} if "error" in value else {}
            return self._large_object(outcome, level, path) | {"<fields>": self._whole(value)}
        return {
            self._key(key, level, path): self._bounded(
                child, _level_under(key, level), path and f"{path}.{key}"
            )
            for key, child in value.items()
        }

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
        if key in self.declared or (path and f"{path}.{key}" in self._keep):
            return key
        plain = masks.is_plain_key(key) and not self._masker.is_known_secret(key)
        return key if plain else self._masker.token("key", key)


def _level_under(key: str, level: str) -> str:
    if level == "hashed" or masks.names_a_secret(key):
        return "hashed"
    return "hashed" if level == "masked" and masks.names_a_personal_code(key) else level
