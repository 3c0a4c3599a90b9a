"""Redaction: an allow-list over parsed values.

Only what `protocol.shape` places is kept in clear; everything else is private, including any
field that Google adds tomorrow. What replaces a value is a token, `<kind:length:digest>`, whose
digest is keyed: equal values can be matched, and guessing one needs the key.
"""

import hmac
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tracekit.protocol import audio, shape, values
from tracekit.protocol.event import Entry
from tracekit.protocol.profiles import model_name
from tracekit.protocol.shape import Json, Leaf, Shape, respell
from tracekit.protocol.signals import SIGNALS
from tracekit.trace.format.header import Header
from tracekit.trace.redaction import masks

TOKEN = re.compile(r"<(?P<kind>[a-z]+):(?P<length>[0-9]{1,9}):(?P<digest>[0-9a-f]{16})>")

MISFIT = [["<invalid>"]]  # no field of the protocol is a list of lists
_NAME = re.compile(r"[\w.:/#-]{1,200}")
_SIGNAL_NAME = re.compile(r"[A-Za-z][\w .:-]{0,63}", re.ASCII)
_SOCKET: dict[str, Shape] = {"code": Leaf.NUMBER, "lost": Leaf.NUMBER, "credential": Leaf.ENUM}
_NOTE: dict[str, Shape] = {"call_id": Leaf.NAME}
_SCHEMA_CHILDREN = {"items", "anyof", "oneof", "allof", "additionalproperties", "prefixitems"}
_SCHEMA_TABLES = {"properties", "defs", "$defs", "definitions"}
_SCHEMA_NAMES = {"required", "propertyordering", "format", "ref", "$ref"}
_SCHEMA_SIZES = {"minitems", "maxitems", "minlength", "maxlength"}


def digest_token(key: bytes, kind: str, text: str) -> str:
    digest = hmac.digest(key, f"{kind}:{text}".encode(errors="replace"), "sha256")
    return f"<{kind}:{len(text)}:{digest[:8].hex()}>"


class Redactor:
    """Redacts one trace. It remembers the keys that tools declared and the secrets it has met."""

    def __init__(self, key: bytes, content: str = "hashed", keep: Iterable[str] = ()) -> None:
        self._key = key
        self._content = content
        self._keep = frozenset(keep)
        self._declared: set[str] = set()
        self._credentials: set[str] = set()
        self._handles: deque[str] = deque(maxlen=32)
        self._rate = audio.MIC_RATE

    def hide(self, credential: str) -> None:
        """Mask this text wherever it turns up, such as a key that a close reason repeats."""
        if len(credential) >= 6:
            self._credentials.add(credential)

    def entry(self, entry: Entry) -> Entry:
        name = entry.name
        if name is None:
            return entry._replace(body=self.frame(entry.dir, entry.body))
        if entry.dir == "app":
            known = SIGNALS[name][0] if name in SIGNALS else _NOTE
            body = self._fields(entry.body, known, name)
        else:
            body = self._fields(entry.body, _SOCKET, name)
            if reason := values.string(entry.body.get("reason")):
                body["reason"] = self.masked(reason[:1000])
        if not _SIGNAL_NAME.fullmatch(name) or masks.SECRETS_AND_PERSONAL.search(name):
            name = self._token("text", name)
        return entry._replace(name=name, body=body)

    def header(self, header: Header) -> Header:
        clean = self.without_secrets
        return replace(
            header,
            tags={clean(name): clean(value) for name, value in header.tags.items()},
            model=header.model and self.name(header.model),
            sdk=header.sdk and self.masked(header.sdk[:80]),
        )

    def frame(self, direction: str, message: Json) -> Json:
        self._rate = audio.MIC_RATE if direction == "client" else audio.MODEL_RATE
        return self._object(message, shape.MESSAGE)

    def masked(self, text: str) -> str:
        return self._masked(text, masks.SECRETS_AND_PERSONAL)

    def without_secrets(self, text: str) -> str:
        return self._masked(text, masks.SECRETS)

    def name(self, text: str) -> str:
        """A model, a tool or a call id: in clear, unless it does not look like one."""
        plain = not text or (_NAME.fullmatch(text) and not masks.SECRETS.search(text))
        return text if plain else self._token("text", text)

    def _fields(self, body: Json, known: dict[str, Shape], name: str) -> Json:
        placed = {key: self._value(body[key], known[key]) for key in known if key in body}
        rest = {key: value for key, value in body.items() if key not in known}
        private: Json = self._private(rest, self._content, name)
        return placed | private

    def _object(self, message: Json, known: dict[str, Shape]) -> Json:
        out: Json = {}
        for spelled, value in message.items():
            key = spelled if spelled in known else respell(spelled)
            place = known.get(key)
            if place is None:
                out |= self._private({spelled: value}, self._content)
            elif place is Leaf.BLOB:
                out[key] = self._blob(value, shape.fields(message).get("mimeType"))
            elif self._keep and place is Leaf.PRIVATE and key in ("args", "response"):
                out[key] = self._private(value, self._content, f"{message.get('name')}.{key}")
            elif key == "model" and isinstance(value, str):
                out[key] = self.name(model_name(value))  # Vertex's path names the project
            else:
                out[key] = self._value(value, place)
        return out

    def _value(self, value: Any, place: Shape) -> Any:
        if place is Leaf.PRIVATE:
            return self._private(value, self._content)
        if isinstance(value, list):
            return [self._value(item, place) for item in value]
        if isinstance(place, dict):
            if isinstance(value, dict):
                return self._object(value, place)
        elif place is Leaf.MIME:
            if audio.is_mime(value):
                return value
        elif place is Leaf.ENUM:
            if values.is_enum(value):
                return value
        elif place is Leaf.NUMBER:
            if values.number(value) is not None:
                return value
        elif place is Leaf.SCHEMA:
            return self._schema(value)
        elif place is Leaf.NAME and isinstance(value, str):
            return self.name(value)
        elif place is Leaf.HANDLE and isinstance(value, str):
            if len(value) >= 6:
                self._handles.append(value)
            return value and self._token("secret", value)
        # A value of the wrong type must not become one of the right type by being redacted.
        return value if value is None or isinstance(value, bool) else MISFIT

    def _blob(self, data: object, mime: object) -> Any:
        if isinstance(data, dict):  # a summary already, from a trace that is read as a log
            known = audio.measure({"data": data, "mimeType": mime}, self._rate)
            summary = {"bytes": known.size, "db": known.db, "container": known.container}
            return {key: value for key, value in summary.items() if value is not None}
        if self._content == "full" and isinstance(data, str):
            return data
        return audio.summarise(data, audio.pcm_rate(mime, self._rate))

    def _schema(self, schema: object) -> Any:
        """A tool's parameters: their names and types are structure, their prose is not."""
        if not isinstance(schema, dict):
            return self._private(schema, self._content)
        out: Json = {}
        for key, value in schema.items():
            word = shape.fold(key)
            if word in _SCHEMA_TABLES and isinstance(value, dict):
                self._declared.update(value)
                out[key] = {self.name(name): self._schema(child) for name, child in value.items()}
            elif word in _SCHEMA_CHILDREN:
                out[key] = self._value(value, Leaf.SCHEMA)
            elif word in _SCHEMA_NAMES and all(map(values.string, shape.items(value))):
                out[key] = self._value(value, Leaf.NAME)
            elif word == "type" or word in _SCHEMA_SIZES:
                out[key] = self._value(value, Leaf.ENUM if word == "type" else Leaf.NUMBER)
            else:
                out |= self._private({key: value}, self._content)
        return out

    def _private(self, value: Any, level: str, path: str | None = None) -> Any:
        if path in self._keep:
            level = "full"
        if isinstance(value, dict):
            return {
                self._private_key(key, level, f"{path}.{key}"): self._private(
                    child,
                    "hashed" if level != "hashed" and masks.names_a_secret(key) else level,
                    path and f"{path}.{key}",
                )
                for key, child in value.items()
            }
        if isinstance(value, list):
            return [self._private(item, level, path) for item in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        if isinstance(value, str):
            if level == "hashed":
                return self._token("text", value)
            return self.masked(value) if level == "masked" else self.without_secrets(value)
        digits = values.fingerprint(value)
        # A card or a phone number is no less one for being sent as a number.
        if level == "hashed" or (level == "masked" and abs(value) >= 1_000_000):
            return self._token("number", digits)
        return value

    def _private_key(self, key: str, level: str, path: str) -> str:
        if level != "hashed":
            return self.masked(key) if level == "masked" else self.without_secrets(key)
        if key in self._declared or path in self._keep or masks.is_plain_key(key):
            return key
        return self._token("key", key)

    def _masked(self, text: str, patterns: re.Pattern[str]) -> str:
        secrets = [known for known in (*self._credentials, *self._handles) if known in text]
        if secrets:
            secret = max(secrets, key=len)
            pieces = (self._masked(piece, patterns) for piece in text.split(secret))
            return self._token("secret", secret).join(pieces)
        return patterns.sub(lambda match: self._token(match.lastgroup or "", match[0]), text)

    def _token(self, kind: str, text: str) -> str:
        return digest_token(self._key, kind, text)
