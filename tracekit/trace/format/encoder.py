"""Entries as the lines of a trace. The caller does the I/O."""

from collections.abc import Iterable
from dataclasses import dataclass

import orjson

from tracekit._version import __version__
from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry, parse
from tracekit.protocol.shape import Json
from tracekit.settings import CONTENT_LEVELS, Settings, StrPath
from tracekit.trace.format import bare_frames
from tracekit.trace.format.chain import Chain
from tracekit.trace.format.envelope import ENVELOPE
from tracekit.trace.format.header import FORMAT, VERSION, Header
from tracekit.trace.format.sealing import Seal
from tracekit.trace.keys import Keys, key_id, key_text, public_signing_key, read_key
from tracekit.trace.redaction.redactor import Redactor


@dataclass(frozen=True)
class Privacy:
    """What a trace may hold."""

    content: str = "hashed"
    keep: tuple[str, ...] = ()
    seal_to: bytes | None = None

    @classmethod
    def choose(
        cls,
        settings: Settings,
        content: str | None = None,
        keep: Iterable[str] | None = None,
        seal_to: StrPath | None = None,
    ) -> "Privacy":
        """What the caller gave, and the standing settings for the rest."""
        content, seal_to = content or settings.content, seal_to or settings.seal_to
        if content not in CONTENT_LEVELS:
            raise TracekitError(f"content must be one of {', '.join(CONTENT_LEVELS)}: {content!r}")
        paths = settings.keep if keep is None else (keep,) if isinstance(keep, str) else tuple(keep)
        return cls(content, paths, read_key("seal-public", seal_to) if seal_to else None)


class Encoder:
    """Encodes one trace. To take back lines that were not written, restore a copy of `chain`."""

    def __init__(self, header: Header, privacy: Privacy, keys: Keys) -> None:
        self.chain = Chain()
        self._header, self._privacy, self._keys = header, privacy, keys
        self._start = b'{"trace_id":"%s","seq":' % header.trace_id.encode()
        self._redactor = Redactor(keys.digest, privacy.content, privacy.keep)
        # Credentials and handles are not even sealed: nobody debugs with them.
        self._originals = Redactor(keys.digest, "full")
        self._seal = None
        if privacy.seal_to:
            self._seal = Seal.for_recipient(header.trace_id, privacy.seal_to)
        self._summarises = privacy.content != "full" and not self._seal

    def hide(self, credential: str) -> None:
        self._redactor.hide(credential)
        self._originals.hide(credential)

    def header(self) -> bytes:
        header = self._redactor.header(self._header)
        line: Json = {
            "event": "header",
            "format": FORMAT,
            "version": VERSION,
            "trace_id": header.trace_id,
            "parent": header.parent,
            "tags": header.tags,
            "started_at": header.started_at,
            "source": header.source,
            "model": header.model,
            "sdk": header.sdk,
            "tracekit": __version__,
            "content": self._privacy.content,
            "keys": {
                "digest": key_id(self._keys.digest),
                "signing": key_id(public_signing_key(self._keys.signing)),
            },
        }
        if self._seal and self._privacy.seal_to:
            line["keys"]["seal"] = key_id(self._privacy.seal_to)
            line["sealed_key"] = self._seal.wrapped
        return self.chain.link(orjson.dumps(line)[:-1])

    def line(self, seq: int, entry: Entry) -> bytes:
        if entry.name is None:
            message = self._redactor.frame(entry.dir, entry.body)
            rest = _frame(entry.conn, entry.dir, message)
        else:
            entry = entry._replace(body=_apart_from_envelope(entry.body))
            rest = _signal(self._redactor.entry(entry))
        if entry.at:
            rest += b',"at":' + orjson.dumps([place._asdict() for place in entry.at])
        if self._seal and entry.body:
            original = orjson.dumps(self._originals.entry(entry).body)
            rest += b',"sealed":"%s"' % self._seal.close(seq, original)
        return self.chain.link(self._envelope(seq, entry.t_ms) + rest)

    def bare_line(
        self, seq: int, t_ms: float, conn: int, direction: str, payload: bytes | str
    ) -> bytes | None:
        """What `line` would give for an empty frame or bare audio, without parsing it."""
        rest = self._summarises and bare_frames.stored(direction, payload)
        if not rest:
            return None
        line = b'%s%d,"t_ms":%s,"conn":%d,%s' % (self._start, seq, orjson.dumps(t_ms), conn, rest)
        return self.chain.link(line)

    def footer(self, seq: int, t_ms: float | None) -> bytes:
        public = key_text("signing-public", public_signing_key(self._keys.signing))
        rest = b'"event":"footer","public_key":"%s"' % public.encode()
        return self.chain.sign(self._envelope(seq, t_ms) + rest, self._keys.signing)

    def _envelope(self, seq: int, t_ms: float | None) -> bytes:
        return b'%s%d,"t_ms":%s,' % (self._start, seq, orjson.dumps(t_ms))


def _frame(conn: int, direction: str, message: Json) -> bytes:
    kind = parse(0, Entry(None, conn, direction, None, message)).kind
    return orjson.dumps({"conn": conn, "dir": direction, "event": kind, "message": message})[1:-1]


def _signal(entry: Entry) -> bytes:
    line = {"conn": entry.conn, "dir": entry.dir, "event": entry.name, **entry.body}
    if entry.read is not None:
        line["read"] = entry.read
    return orjson.dumps(line)[1:-1]


def _apart_from_envelope(body: Json) -> Json:
    return {f"{key}_" if key in ENVELOPE else key: value for key, value in body.items()}
