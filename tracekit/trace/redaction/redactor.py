"""Redaction: an allow-list over parsed values.

Only what `protocol.shape` places is kept in clear; everything else is private, including any
field that Google adds tomorrow.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from tracekit.protocol import audio, shape, values
from tracekit.protocol.event import Entry
from tracekit.protocol.places import Place
from tracekit.protocol.profiles import model_name
from tracekit.protocol.shape import Json, Leaf, Shape, respell
from tracekit.protocol.signals import SIGNALS
from tracekit.protocol.text_facts import FactFinder, holders
from tracekit.protocol.values import TOKEN
from tracekit.trace.format.header import Header
from tracekit.trace.redaction import masks, reasons
from tracekit.trace.redaction.pieces import Streams
from tracekit.trace.redaction.private_values import LARGEST, PrivateValues
from tracekit.trace.redaction.text import Masker, digest_token

__all__ = ["MISFIT", "TOKEN", "Redactor", "digest_token"]

MISFIT = [["<invalid>"]]  # no field of the protocol is a list of lists
_NAME = re.compile(r"[\w.:/#-]{1,200}")
_CODE = re.compile(r"[\w<][\w.<>/ +\[\]:-]{0,299}|\.[\w./ +-]{1,299}")
_CHECKSUM = re.compile(r"[0-9a-f]{1,64}")
_SCHEDULING = ("SILENT", "WHEN_IDLE", "INTERRUPT")
_SIGNAL_NAME = re.compile(r"[A-Za-z][\w .:-]{0,63}", re.ASCII)
_SOCKET: dict[str, Shape] = {
    "code": Leaf.NUMBER,
    "lost": Leaf.NUMBER,
    "reason": Leaf.REASON,
    "credential": Leaf.ENUM,
    "framework": Leaf.ENUM,
    "framework_version": Leaf.NUMBER,
}
_NOTE: dict[str, Shape] = {"call_id": Leaf.NAME}
_SCHEMA_CHILDREN = {"items", "anyof", "oneof", "allof", "additionalproperties", "prefixitems"}
_SCHEMA_TABLES = {"properties", "defs", "$defs", "definitions"}
_SCHEMA_PARAMETERS = {"required", "propertyordering"}
_SCHEMA_NAMES = {"format", "ref", "$ref"}
_SCHEMA_SIZES = {"minitems", "maxitems", "minlength", "maxlength", "minproperties", "maxproperties"}


class Redactor:
    """Redacts one trace. Give it the events in order: it learns secrets and names from them."""

    def __init__(self, key: bytes, content: str = "hashed", keep: Iterable[str] = ()) -> None:
        self.streams = Streams()
        self._content = content
        self._masker = Masker(key)
        self._private = PrivateValues(self._masker, content, keep)
        self._pieces: dict[str, str] = {}  # this frame's streamed text, and its masked form
        self._rate = audio.MIC_RATE
        self._wording, self._facts = reasons.Wording(), FactFinder()
        self._in_setup = False

    def hide(self, credential: str) -> None:
        """Mask this text wherever it turns up, such as a key that a close reason repeats."""
        self._masker.hide_credential(credential)

    def entry(self, entry: Entry) -> Entry:
        name = entry.name
        if entry.at:
            entry = entry._replace(at=tuple(map(self._place, entry.at)))
        if name is None:
            return entry._replace(body=self.frame(entry.dir, entry.body))
        self._private.start_event()
        if entry.dir in ("client", "server", "recorder"):
            body = self._fields(entry.body, _SOCKET)
        else:
            body = self._fields(entry.body, SIGNALS[name][0] if name in SIGNALS else _NOTE)
        if entry.dir == "recorder" and (reason := values.string(entry.body.get("reason"))):
            body["reason"] = self._masker.error(reason[: reasons.LONGEST])  # tracekit wrote it
        if name not in SIGNALS and not self._is_signal_name(name):
            name = self._masker.token("text", name)
        return entry._replace(name=name, body=body)

    def header(self, header: Header) -> Header:
        return replace(
            header,
            tags=self.tags(header.tags),
            model=header.model and model_name(self._model(header.model)),
            sdk=header.sdk and self._masker.error(header.sdk[:80]),
        )

    def tags(self, tags: Mapping[str, str]) -> dict[str, str]:
        return {self.without_secrets(key): self.without_secrets(tags[key]) for key in tags}

    def frame(self, direction: str, message: Json) -> Json:
        self._rate = audio.MIC_RATE if direction == "client" else audio.MODEL_RATE
        self._private.start_event()
        if self._content == "masked":
            self._pieces = dict(self._masked_pieces(message))
        redacted = self._object(message, shape.MESSAGE)
        self._pieces, self._in_setup = {}, False
        if self._content == "hashed":
            self._note(message, redacted)
        return redacted

    def _note(self, message: Json, redacted: Json) -> None:
        """Add the facts about each text, and learn what a close reason may and may not repeat."""
        self._wording.allow([redacted.get("setup"), redacted.get("contextUpdate")])
        if found := self._facts.of(message):
            for facts, (_, holder) in zip(found, holders(redacted), strict=True):
                if stored := facts._replace(tools=tuple(map(self.name, facts.tools))).stored():
                    holder[shape.TEXT_FACTS] = stored
                if facts.source in ("typed", "heard"):
                    self._wording.caller_said(facts.text)

    def _reason(self, text: str) -> str:
        text = TOKEN.sub("…", text[: reasons.LONGEST])  # it may have been redacted before
        text = self._masker.error(text, personal=self._content != "full")
        private = self._wording.private(text) if self._content == "hashed" else ()
        return self._masker.replaced(text, private)

    def _masked_pieces(self, message: Json) -> Iterator[tuple[str, str]]:
        for stream, text in self.streams.pieces_of(message):
            before, after = stream.around(text)
            if len(text) <= LARGEST["masked"]:
                masked = self._masker.without_personal(text, before, after)
                if masked != text:
                    yield text, masked

    def without_secrets(self, text: str) -> str:
        return self._masker.without_secrets(text)

    def name(self, text: str) -> str:
        """A model, a tool or a call id: in clear, unless it does not look like one."""
        return self._if_like(_NAME, text)

    def _model(self, resource: str) -> str:
        """On Vertex its path names the project, so only the end is kept."""
        self._masker.hide_project_of(resource)
        mistaken = self._masker.has_secret("/".join(resource.split("/")[-2:]))
        if mistaken:
            return self._masker.token("text", resource)
        return ("publishers/google/models/" if "publishers/" in resource else "") + self.name(
            model_name(resource)
        )

    def _if_like(self, form: re.Pattern[str], text: str) -> str:
        plain = not text or (form.fullmatch(text) and not self._masker.has_secret(text))
        return text if plain else self._masker.token("text", text)

    def _place(self, place: Place) -> Place:
        path = PureWindowsPath(place.file)  # which takes both kinds of slash
        outside = path.anchor or place.file.startswith("~") or ".." in path.parts
        return place._replace(
            file=self._if_like(_CODE, path.name if outside else place.file),
            function=self._if_like(_CODE, place.function),
            checksum=place.checksum if _CHECKSUM.fullmatch(place.checksum or "") else None,
        )

    def _is_signal_name(self, name: str) -> bool:
        return bool(_SIGNAL_NAME.fullmatch(name)) and self._masker.error(name) == name

    def _fields(self, body: Json, known: dict[str, Shape]) -> Json:
        """A signal's. Their names come from code, as its own name does."""
        out = {key: self._value(body[key], known[key]) for key in known if key in body}
        rest = {key: value for key, value in body.items() if key not in known}
        named = {key: rest.pop(key) for key in [*rest] if self._is_field_name(key)}
        for key, value in named.items():
            out |= self._named(key, value)
        private: Json = self._private.redact(rest) if rest else {}
        return out | private

    def _is_field_name(self, key: str) -> bool:
        return masks.is_plain_key(key) and not self._masker.is_known_secret(key)

    def _named(self, key: str, value: Any) -> Json:
        """A private value whose key is in clear."""
        [hidden] = self._private.redact({key: value}).values()
        return {key: hidden}

    def _unknown(self, key: str, value: Any) -> Json:
        """In a setup, its name is from the app's code, and may be why the service refused it."""
        if self._in_setup and self._is_field_name(key):
            return self._named(key, value)
        private: Json = self._private.redact({key: value})
        return private

    def _object(self, message: Json, known: dict[str, Shape]) -> Json:
        out: Json = {}
        for spelled, value in message.items():
            key = spelled if spelled in known else respell(spelled)
            place = known.get(key)
            if known is shape.MESSAGE:
                self._in_setup = key in ("setup", "contextUpdate")
            if place is None:
                out |= self._unknown(spelled, value)
            elif place is Leaf.BLOB:
                out[key] = self._blob(value, shape.fields(message).get("mimeType"))
            elif place is Leaf.PRIVATE and key in ("args", "response"):
                out[key] = self._private.redact(value, f"{shape.fields(message).get('name')}.{key}")
                if key == "response" and isinstance(value, dict):
                    out[key] |= _scheduling_in(value)
            elif key == "text" and not (value is None or isinstance(value, str)):
                out[key] = MISFIT
            elif key == "model" and isinstance(value, str):
                out[key] = self._model(value)
            elif key == "error" and isinstance(value, str):
                out[key] = self._reason(value)
            else:
                out[key] = self._value(value, place)
        return out

    def _value(self, value: Any, place: Shape) -> Any:
        if place is Leaf.PRIVATE:
            masked = self._pieces.get(value) if isinstance(value, str) else None
            return masked or self._private.redact(value)
        if isinstance(value, list):
            return [self._value(item, place) for item in value]
        if isinstance(place, dict):
            if isinstance(value, dict):
                return self._object(value, place)
        elif place is Leaf.MIME:
            if audio.is_mime(value) and not self._masker.has_secret(value):
                return value
        elif place is Leaf.ENUM:
            if values.is_enum(value) and not self._masker.has_secret(value):
                return value
        elif place is Leaf.NUMBER:
            if values.number(value) is not None:
                return value
        elif place is Leaf.SCHEMA:
            return self._schema(value)
        elif place is Leaf.NAME and isinstance(value, str):
            return self.name(value)
        elif place is Leaf.CODE and isinstance(value, str):
            return self._if_like(_CODE, value)
        elif place is Leaf.FRAGMENT and isinstance(value, str):
            is_kept = self._content == "full" or not value
            return self._private.redact(value) if is_kept else self._masker.token("text", value)
        elif place is Leaf.REASON and isinstance(value, str):
            return self._reason(value)
        elif place is Leaf.BLOB:
            return self._blob(value, None)
        elif place is Leaf.HANDLE and isinstance(value, str):
            self._masker.hide_handle(value)
            return value and self._masker.token("secret", value)
        # A value of the wrong type must not become one of the right type by being redacted.
        return value if value is None or isinstance(value, bool) else MISFIT

    def _blob(self, data: object, mime: object) -> Any:
        if isinstance(data, dict):  # a summary already, from a trace that is read as a log
            known = audio.measure({"data": data, "mimeType": mime}, self._rate)
            if known.db is not None:
                return audio.summary((known.size, known.db, known.container), known.rate)
            summary = {"bytes": known.size, "container": known.container}
            return {key: value for key, value in summary.items() if value is not None}
        if self._content == "full" and isinstance(data, str):
            return data
        return audio.summarise(data, audio.pcm_rate(mime, self._rate))

    def _schema(self, schema: object) -> Any:
        """A tool's parameters: their names and types are structure, their prose is not."""
        if not isinstance(schema, dict):
            return self._private.redact(schema)
        out: Json = {}
        for key, value in schema.items():
            word = shape.fold(key)
            if word in _SCHEMA_TABLES and isinstance(value, dict):
                out[key] = {self._parameter(name): self._schema(value[name]) for name in value}
            elif word in _SCHEMA_PARAMETERS and all(map(values.string, shape.items(value))):
                names = [*map(self._parameter, shape.items(value))]
                out[key] = names if isinstance(value, list) else next(iter(names), None)
            elif word in _SCHEMA_CHILDREN:
                out[key] = self._value(value, Leaf.SCHEMA)
            elif word in _SCHEMA_NAMES and all(map(values.string, shape.items(value))):
                out[key] = self._value(value, Leaf.NAME)
            elif word == "type" or word in _SCHEMA_SIZES:
                out[key] = self._value(value, Leaf.ENUM if word == "type" else Leaf.NUMBER)
            else:
                out |= self._unknown(key, value)
        return out

    def _parameter(self, name: str) -> str:
        if self.name(name) != name:
            return self._private.parameter(name)
        self._private.declared.add(name)
        return name


def _scheduling_in(response: Json) -> Json:
    """Google's samples put it among the tool's own fields, and rules have to read it there."""
    given = response.get("scheduling")
    return {"scheduling": given} if str(given).upper() in _SCHEDULING else {}
