"""Redaction: an allow-list over parsed values.

Only what `protocol.shape` places is kept in clear; everything else is private, including any
field that Google adds tomorrow.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

from tracekit.protocol import audio, shape, values
from tracekit.protocol.event import Entry
from tracekit.protocol.places import Place
from tracekit.protocol.profiles import model_name
from tracekit.protocol.shape import Json, Leaf, Shape
from tracekit.protocol.signals import SIGNALS
from tracekit.protocol.text_facts import FactFinder, holders
from tracekit.protocol.values import TOKEN
from tracekit.trace.header import Header
from tracekit.trace.redaction import reasons
from tracekit.trace.redaction.pieces import Streams
from tracekit.trace.redaction.private_values import LARGEST
from tracekit.trace.redaction.text import Masker, digest_token
from tracekit.trace.redaction.walker import MISFIT, Walker

__all__ = ["MISFIT", "TOKEN", "Redactor", "digest_token"]

_CHECKSUM = re.compile(r"[0-9a-f]{1,64}")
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


class Redactor:
    """Redacts one trace. Give it the events in order: it learns secrets and names from them."""

    def __init__(self, key: bytes, content: str = "hashed", keep: Iterable[str] = ()) -> None:
        self.streams = Streams()
        self._content = content
        self._masker = Masker(key)
        self._walker = Walker(self._masker, content, keep)
        self._facts = FactFinder()

    def hide(self, credential: str) -> None:
        """Mask this text wherever it turns up, such as a key that a close reason repeats."""
        self._masker.hide_credential(credential)

    def entry(self, entry: Entry) -> Entry:
        name = entry.name
        if entry.at:
            entry = entry._replace(at=tuple(map(self._place, entry.at)))
        if name is None:
            return entry._replace(body=self.frame(entry.dir, entry.body))
        if entry.dir in ("client", "server", "recorder"):
            body = self._walker.signal(entry.body, _SOCKET)
        else:
            body = self._walker.signal(entry.body, SIGNALS[name][0] if name in SIGNALS else _NOTE)
        if entry.dir == "recorder" and (reason := values.string(entry.body.get("reason"))):
            body["reason"] = self._masker.error(reason[: reasons.LONGEST])  # tracekit wrote it
        if name not in SIGNALS and not self._is_signal_name(name):
            name = self._masker.token("text", name)
        return entry._replace(name=name, body=body)

    def header(self, header: Header) -> Header:
        clean = self._masker.without_secrets
        return replace(
            header,
            tags={clean(name): clean(value) for name, value in header.tags.items()},
            model=header.model and model_name(self._walker.model(header.model)),
            sdk=header.sdk and self._masker.error(header.sdk[:80]),
        )

    def frame(self, direction: str, message: Json) -> Json:
        rate = audio.MIC_RATE if direction == "client" else audio.MODEL_RATE
        pieces = dict(self._masked_pieces(message)) if self._content == "masked" else {}
        redacted = self._walker.message(message, rate, pieces)
        if self._content == "hashed":
            self._note(message, redacted)
        return redacted

    def _note(self, message: Json, redacted: Json) -> None:
        """Add the facts about each text, and learn what a close reason may and may not repeat."""
        self._walker.wording.allow([redacted.get("setup"), redacted.get("contextUpdate")])
        if found := self._facts.of(message):
            for facts, (_, holder) in zip(found, holders(redacted), strict=True):
                tools = tuple(map(self._walker.name, facts.tools))
                if stored := facts._replace(tools=tools).stored():
                    holder[shape.TEXT_FACTS] = stored
                if facts.source in ("typed", "heard"):
                    self._walker.wording.caller_said(facts.text)

    def _masked_pieces(self, message: Json) -> Iterator[tuple[str, str]]:
        for stream, text in self.streams.pieces_of(message):
            before, after = stream.around(text)
            if len(text) <= LARGEST["masked"]:
                masked = self._masker.without_personal(text, before, after)
                if masked != text:
                    yield text, masked

    def _place(self, place: Place) -> Place:
        path = PureWindowsPath(place.file)  # which takes both kinds of slash
        outside = path.anchor or place.file.startswith("~") or ".." in path.parts
        return place._replace(
            file=self._walker.code(path.name if outside else place.file),
            function=self._walker.code(place.function),
            checksum=place.checksum if _CHECKSUM.fullmatch(place.checksum or "") else None,
        )

    def _is_signal_name(self, name: str) -> bool:
        return bool(_SIGNAL_NAME.fullmatch(name)) and self._masker.error(name) == name
