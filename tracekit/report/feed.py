"""The events of a file that may still be growing, and each event without its audio or video."""

from collections.abc import Iterator
from typing import Any

import orjson

from tracekit.protocol import audio
from tracekit.protocol import parts as p
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.shape import Json, fields
from tracekit.trace.redaction.redactor import Redactor
from tracekit.trace.source import Source

_MEDIA = (p.MicAudio, p.ModelAudio, p.Video, p.ModelVideo, p.ClientContent)
_SHARED_BYTES = 400
_SHARED_BODIES = 8192


class Feed:
    def __init__(
        self, source: Source, follow: bool = False, redactor: Redactor | None = None
    ) -> None:
        """With a `redactor`, no event holds more than that allows, whatever the file holds."""
        self.source, self.follow, self._redactor = source, follow, redactor
        self._reader = source.reader() if source.is_trace else None
        stored = source.unsealed or source.header.content in (None, "full")
        self._holds_media = stored or redactor is not None
        self._shared: dict[tuple[str, bytes], Event] = {}

    @property
    def live(self) -> bool:
        return self.follow and not (self._reader and self._reader.finished)

    @property
    def integrity(self) -> tuple[bool, str]:
        """Whether all is well, and in words. Signatures are for `tracekit verify` to judge."""
        if self._reader is None:
            return True, "log, not redacted"
        if self._reader.damage:
            return False, f"damaged at line {self._reader.damage[0]}"
        if self._reader.finished or self.follow:
            return True, "chain ok"
        return False, "torn" if self._reader.torn else "no footer"

    def events(self) -> Iterator[Event]:
        """Those that are there now. When following, call it again for the next."""
        if self._reader is None:
            yield from self.source.events(self._redactor)
            return
        for batch in self._reader.events():
            if redactor := self._redactor:
                batch = [parse(event.seq, redactor.entry(_entry(event))) for event in batch]
            yield from batch
        if not (self._reader.finished or self.follow):
            yield self._reader.no_footer()

    def without_media(self, event: Event) -> Event:
        """An hour of audio is hundreds of megabytes. Without it, most frames are the same few."""
        if event.kind == p.CallerPlayback.kind and isinstance(event.body.get("data"), str):
            return event._replace(
                body={**event.body, "data": audio.summarise(event.body["data"], None)}
            )
        if not (self._holds_media and event.is_frame):
            return event
        if event.parts and not any(isinstance(part, _MEDIA) for part in event.parts):
            return event
        body = _without_media(event.body)
        if event.at:
            return parse(event.seq, _entry(event)._replace(body=body))
        text = orjson.dumps(body)
        if len(text) > _SHARED_BYTES:
            return event._replace(body=body)
        if len(self._shared) >= _SHARED_BODIES:
            self._shared.clear()
        twin = self._shared.setdefault((event.dir, text), event._replace(body=body))
        return event._replace(body=twin.body, parts=twin.parts)


def _entry(event: Event) -> Entry:
    return Entry(event.t_ms, event.conn, event.dir, event.name, event.body, event.read, event.at)


def _without_media(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_media(item) for item in value]
    if not isinstance(value, dict):
        return value
    blob: Json = fields(value)
    if isinstance(blob.get("data"), str) and audio.is_mime(mime := blob.get("mimeType")):
        summary = audio.summarise(blob["data"], audio.pcm_rate(mime, audio.MODEL_RATE))
        summary.pop("ms", None)  # it would rest on a guess at the rate
        return {**blob, "data": summary}
    return {key: _without_media(child) for key, child in value.items()}
