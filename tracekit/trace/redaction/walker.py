"""Walks a message beside its shape: what the shape places stays, and the rest is private."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tracekit.protocol import audio, shape, values
from tracekit.protocol.profiles import model_name
from tracekit.protocol.shape import Json, Leaf, Shape, respell
from tracekit.protocol.values import TOKEN
from tracekit.trace.redaction import masks, reasons
from tracekit.trace.redaction.private_values import PrivateValues
from tracekit.trace.redaction.text import Masker

MISFIT = [["<invalid>"]]  # no field of the protocol is a list of lists
_NAME = re.compile(r"[\w.:/#-]{1,200}")
_CODE = re.compile(r"[\w<][\w.<>/ +\[\]:-]{0,299}|\.[\w./ +-]{1,299}")
_SCHEDULING = ("SILENT", "WHEN_IDLE", "INTERRUPT")
_SCHEMA_CHILDREN = {"items", "anyof", "oneof", "allof", "additionalproperties", "prefixitems"}
_SCHEMA_TABLES = {"properties", "defs", "$defs", "definitions"}
_SCHEMA_PARAMETERS = {"required", "propertyordering"}
_SCHEMA_NAMES = {"format", "ref", "$ref"}
_SCHEMA_SIZES = {"minitems", "maxitems", "minlength", "maxlength", "minproperties", "maxproperties"}


class Walker:
    """For one trace."""

    def __init__(self, masker: Masker, content: str, keep: Iterable[str]) -> None:
        self.wording = reasons.Wording()
        self._masker, self._content = masker, content
        self._private = PrivateValues(masker, content, keep)
        self._pieces: Mapping[str, str] = {}
        self._rate = audio.MIC_RATE
        self._from_code = False  # whether the names of fields here are written in code

    def message(self, message: Json, rate: int, pieces: Mapping[str, str]) -> Json:
        """`rate` is that of audio which names none. `pieces` is streamed text, already masked."""
        self._rate, self._pieces = rate, pieces
        self._private.start_event()
        return self._object(message, shape.MESSAGE)

    def signal(self, body: Json, known: dict[str, Shape]) -> Json:
        """The names of its fields come from code, as its own name does."""
        self._pieces, self._from_code = {}, True
        self._private.start_event()
        out = {key: self._value(body[key], known[key]) for key in known if key in body}
        for key, value in body.items():
            out |= {} if key in known else self._unknown(key, value)
        return out

    def name(self, text: str) -> str:
        """A model, a tool or a call id: in clear, unless it does not look like one."""
        return self._if_like(_NAME, text)

    def code(self, text: str) -> str:
        """The same for a file, a function, a type or a logger."""
        return self._if_like(_CODE, text)

    def model(self, resource: str) -> str:
        """On Vertex its path names the project, so only the end is kept."""
        self._masker.hide_project_of(resource)
        if self._masker.has_secret("/".join(resource.split("/")[-2:])):
            return self._masker.token("text", resource)
        on_vertex = "publishers/google/models/" if "publishers/" in resource else ""
        return on_vertex + self.name(model_name(resource))

    def _if_like(self, form: re.Pattern[str], text: str) -> str:
        plain = not text or (form.fullmatch(text) and not self._masker.has_secret(text))
        return text if plain else self._masker.token("text", text)

    def _reason(self, text: str) -> str:
        text = TOKEN.sub("…", text[: reasons.LONGEST])  # it may have been redacted before
        text = self._masker.error(text, personal=self._content != "full")
        private = self.wording.private(text) if self._content == "hashed" else ()
        return self._masker.replaced(text, private)

    def _unknown(self, key: str, value: Any) -> Json:
        """In a setup its name stays, because it may be why the service refused that."""
        private: Json = self._private.redact({key: value})
        if self._from_code and masks.is_plain_key(key) and not self._masker.is_known_secret(key):
            return dict(zip([key], private.values(), strict=True))
        return private

    def _object(self, message: Json, known: dict[str, Shape]) -> Json:
        out: Json = {}
        for spelled, value in message.items():
            key = spelled if spelled in known else respell(spelled)
            place = known.get(key)
            if known is shape.MESSAGE:
                self._from_code = key in ("setup", "contextUpdate")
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
                out[key] = self.model(value)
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
            return self.code(value)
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
