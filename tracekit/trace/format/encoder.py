"""Entries as the lines of a trace. The caller does the I/O."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter

import orjson

from tracekit._version import __version__
from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry, parse
from tracekit.protocol.shape import Json
from tracekit.settings import CONTENT_LEVELS, StrPath
from tracekit.trace import limits
from tracekit.trace.format import envelope, run_lines
from tracekit.trace.format.chain import Chain
from tracekit.trace.format.routine_frames import OTHER, Measured, layout_of, measure
from tracekit.trace.format.sealing import Seal, recipient
from tracekit.trace.header import FORMAT, VERSION, Header, Predecessor
from tracekit.trace.keys import Keys, key_id, key_text, public_signing_key
from tracekit.trace.redaction.keep import check_against
from tracekit.trace.redaction.redactor import Redactor

RUN_FRAMES = 100  # the most on one line
_RUN_BYTES = limits.MIB  # of audio, where it is stored
_TEMPLATE = attrgetter("template")
_ENVELOPE_BYTES = 256


@dataclass(frozen=True)
class Privacy:
    """What a trace may hold."""

    content: str = "hashed"
    keep: tuple[str, ...] = ()
    seal_to: bytes | None = None

    @classmethod
    def choose(cls, content: str, keep: Iterable[str], seal_to: StrPath | None) -> "Privacy":
        """From the values as a user gives them. A wrong one raises."""
        if content not in CONTENT_LEVELS:
            raise TracekitError(f"content must be one of {', '.join(CONTENT_LEVELS)}: {content!r}")
        paths = (keep,) if isinstance(keep, str) else tuple(keep)
        return cls(content, paths, recipient(seal_to) if seal_to else None)


class Encoder:
    """Encodes one conversation. To take back lines that were not written, restore `chain`."""

    def __init__(self, header: Header, privacy: Privacy, keys: Keys) -> None:
        self._header, self._privacy, self._keys = header, privacy, keys
        self._redactor = Redactor(keys.digest, privacy.content, privacy.keep)
        # Credentials and handles are not even sealed: nobody debugs with them.
        self._originals = Redactor(keys.digest, "full")
        self.streams = self._redactor.streams  # for a `Lookahead`, at the masked level
        self._keeps_audio = privacy.content == "full" or privacy.seal_to is not None
        self._held: list[tuple[int, float, int, str, bytes, Entry]] = []
        self.start_file(header.trace_id)

    def start_file(self, trace_id: str, predecessor: Predecessor | None = None) -> None:
        """Each file of a conversation has its own id, chain and seal."""
        seal_to = self._privacy.seal_to
        self._seal = Seal.for_recipient(trace_id, seal_to) if seal_to else None
        self.trace_id, self._predecessor = trace_id, predecessor
        self._start = b'{"trace_id":"%s",' % trace_id.encode()
        self.chain = Chain()

    def hide(self, credential: str) -> None:
        self._redactor.hide(credential)
        self._originals.hide(credential)

    def header(self, tags: Mapping[str, str] | None = None, writer: str | None = None) -> bytes:
        """`tags` are the conversation's, if they have changed. For `writer`, see `writers`."""
        header = self._redacted_header(self._header.tags if tags is None else tags)
        line: Json = {
            "event": "header",
            "format": FORMAT,
            "version": VERSION,
            "trace_id": self.trace_id,
            "parent": header.parent,
            "tags": header.tags,
            "started_at": header.started_at,
            "source": header.source,
            "model": header.model and limits.encodable(header.model),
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
        if self._predecessor:
            line["continues"] = self._predecessor._asdict()
        if writer:
            line["writer"] = writer
        return self.chain.link(orjson.dumps(line)[:-1])

    def tags(self, tags: Mapping[str, str]) -> bytes:
        """Tags that came after the header."""
        stored = orjson.dumps(self._redacted_header(tags).tags)
        return self.flush() + self.chain.link(b'%s"event":"tags","tags":%s' % (self._start, stored))

    def line(self, seq: int, entry: Entry) -> bytes:
        """One step at a time. A routine frame is held back until its run ends, or `flush`."""
        t_ms, _, direction, name, body, _, at = entry
        may_run = name is None and t_ms is not None and not at
        if not may_run or layout_of(direction, frame := orjson.dumps(body)).kind == OTHER:
            return self.flush() + self.single(seq, entry)
        is_next = self._held and self._held[-1][0] == seq - 1 and len(self._held) < RUN_FRAMES
        ended = b"" if is_next else self.flush()
        self._held.append((seq, float(t_ms or 0), entry.conn, direction, frame, entry))
        return ended

    def flush(self) -> bytes:
        held, self._held = self._held, []
        if not held:
            return b""
        seqs, times, conns, directions, frames, entries = zip(*held, strict=True)
        return self.steps(
            seqs[0],
            list(times),
            conns,
            directions,
            frames,
            lambda index: self.single(seqs[index], entries[index]),
        )

    def steps(
        self,
        seq: int,
        times: list[float],
        conns: Sequence[int],
        directions: Sequence[str],
        frames: Sequence[bytes | str | None],
        single: Callable[[int], bytes],
    ) -> bytes:
        """Many steps at once, with their frames as they came off the wire.

        For one that is not routine, or whose frame is None, `single(index)` gives the line.
        """
        measured, lines, start = measure(directions, frames, self._keeps_audio), [], 0
        for stretch in measured.kinds.split(OTHER):
            stop = start + len(stretch)
            if stretch:
                lines.append(self._run(seq, times, conns, measured, slice(start, stop)))
            if stop < len(frames):
                lines.append(single(stop))
            start = stop + 1
        return b"".join(lines)

    def single(self, seq: int, entry: Entry) -> bytes:
        """A step on a line of its own. If it raises, the chain is as it was."""
        rest = self._fields(seq, entry)
        if len(rest) > limits.LINE_BYTES - _ENVELOPE_BYTES:
            why = f"its line would be over {limits.LINE_BYTES // limits.MIB} MiB"
            rest = self._fields(seq, envelope.gap(why, entry.t_ms, entry.conn, 1))
        return self.chain.link(self._envelope(seq, entry.t_ms) + rest)

    def copy(self, seq: int, t_ms: float, line: Json, original: bytes | None) -> bytes:
        """A line of another trace, which is redacted already. `original` is what it had sealed."""
        fields = {key: line[key] for key in line if key not in ("trace_id", "seq", "t_ms", "link")}
        last = {"messages": fields.pop("messages")} if "dir" not in fields else {}
        if self._seal and original:
            fields["sealed"] = self._seal.close(seq, original).decode()
        return self.chain.link(self._envelope(seq, t_ms) + orjson.dumps(fields | last)[1:-1])

    def _run(
        self, seq: int, times: list[float], conns: Sequence[int], frames: Measured, at: slice
    ) -> bytes:
        """One line if these routine frames can share one, which is nearly always."""
        own, conn = times[at], conns[at.start]
        messages = run_lines.messages(frozenset(map(_TEMPLATE, frames.layouts[at])))
        too_long = self._keeps_audio and len(own) > 1 and sum(frames.sizes[at]) > _RUN_BYTES
        if not messages or too_long or conns[at].count(conn) < len(own) or own != sorted(own):
            middle = at.start + len(own) // 2
            halves = slice(at.start, middle), slice(middle, at.stop)
            return b"".join(self._run(seq, times, conns, frames, half) for half in halves)
        first = seq + at.start
        pieces = [self._envelope(first, own[0]), run_lines.columns(frames, own, conn, at)]
        if self._keeps_audio:
            audio = b'["%s"]' % b'","'.join(frames.data[at])
            if self._privacy.content == "full":
                pieces += b',"data":', audio
            elif self._seal:
                pieces += b',"sealed":"', self._seal.close(first, audio), b'"'
        return self.chain.link(b"".join((*pieces, messages)))

    def footer(self, seq: int, t_ms: float | None) -> bytes:
        public = key_text("signing-public", public_signing_key(self._keys.signing))
        rest = b'"event":"footer","public_key":"%s"' % public.encode()
        return self.flush() + self.chain.sign(self._envelope(seq, t_ms) + rest, self._keys.signing)

    def _redacted_header(self, tags: Mapping[str, str]) -> Header:
        def storable(text: str) -> str:
            return limits.encodable(text[: limits.TAG_CHARACTERS])

        pairs = islice(tags.items(), limits.TAGS)
        kept = {storable(name): storable(value) for name, value in pairs}
        return self._redactor.header(replace(self._header, tags=kept))

    def _fields(self, seq: int, entry: Entry) -> bytes:
        if entry.name is not None:
            entry = entry._replace(body=envelope.apart(entry.body))
        stored = self._redactor.entry(entry)
        line: Json = {"conn": entry.conn, "dir": entry.dir}
        if entry.name is None:
            line |= {"event": parse(0, stored).kind, "message": stored.body}
            if self._privacy.keep and "setup" in stored.body:
                check_against(stored.body, self._privacy.keep)
        else:
            line["event"] = stored.name
            line |= envelope.escaped(stored.body)
            if entry.read is not None:
                line["read"] = entry.read
        if stored.at:
            line["at"] = list(map(envelope.place_fields, stored.at))
        rest = orjson.dumps(line)[1:-1]
        if self._seal and entry.body:
            original = orjson.dumps(self._originals.entry(entry).body)
            rest += b',"sealed":"%s"' % self._seal.close(seq, original)
        return rest

    def _envelope(self, seq: int, t_ms: float | None) -> bytes:
        return b'%s"seq":%d,"t_ms":%s,' % (self._start, seq, orjson.dumps(t_ms))
