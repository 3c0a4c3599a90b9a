"""Finding the messages in one direction of a WebSocket (RFC 6455, section 5.2). No I/O.

A library would hand over payloads and build new frames. Here the bytes that come out are the
bytes that went in, and a message of any size passes in bounded memory.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from websockets.frames import apply_mask  # type: ignore[attr-defined]

from tracekit.trace import limits

_FINAL, _CONTROL, _OPCODE, _CLOSE = 0x80, 0x08, 0x0F, 0x08
_MASKED, _LENGTH = 0x80, 0x7F
_LENGTH_BYTES = {126: 2, 127: 8}
_NO_STATUS = 1005


@dataclass
class Scanner:
    on_message: Callable[[bytes], bool]  # returns whether to forward it
    on_oversized: Callable[[], None]
    on_close: Callable[[int, str], None]
    limit: int = limits.FRAME_BYTES

    _unread: bytearray = field(default_factory=bytearray)
    _held: bytearray = field(default_factory=bytearray)  # the fragments so far, as they came
    _payload: bytearray = field(default_factory=bytearray)
    _oversized: bool = False  # inside a message that is passing unread
    _passing: int = 0  # bytes left of such a message's frame

    def feed(self, data: bytes) -> bytes:
        """Returns what to forward. A message waits until it is whole, since it may be a signal."""
        self._unread += data
        out: list[bytes] = []
        while self._unread and (piece := self._next()) is not None:
            out.append(piece)
        return b"".join(out)

    @property
    def in_frame(self) -> bool:
        """Whether what was forwarded ends in the middle of a frame."""
        return self._passing > 0

    def rest(self) -> bytes:
        """The unfinished message at the end of the stream."""
        return bytes(self._held + self._unread)

    def _next(self) -> bytes | None:
        unread = self._unread
        if self._passing:
            piece = self._take(self._passing)
            self._passing -= len(piece)
            return piece
        if len(unread) < 2:
            return None
        first, masked, length = unread[0], unread[1] & _MASKED, unread[1] & _LENGTH
        length_ends = 2 + _LENGTH_BYTES.get(length, 0)
        start = length_ends + (4 if masked else 0)
        if len(unread) < start:
            return None
        if length_ends > 2:
            length = int.from_bytes(unread[2:length_ends])
        if first & _CONTROL:
            if length_ends > 2:  # invalid, and for the other end to refuse
                self._passing = start + length
                return b""
        elif self._oversized or len(self._held) + length > self.limit:
            return self._let_pass(start + length, final=bool(first & _FINAL))
        if len(unread) < start + length:
            return None
        frame = self._take(start + length)
        payload = apply_mask(frame[start:], frame[length_ends:start]) if masked else frame[start:]
        return self._whole(first, frame, payload)

    def _whole(self, first: int, frame: bytes, payload: bytes) -> bytes:
        if first & _CONTROL:
            if first & _OPCODE == _CLOSE:
                code = int.from_bytes(payload[:2]) if payload else _NO_STATUS
                self.on_close(code, payload[2:].decode(errors="replace"))
            return frame
        if self._held or not first & _FINAL:
            self._held += frame
            self._payload += payload
            if not first & _FINAL:
                return b""
            payload = bytes(self._payload)
            frame = self._release()
        return frame if self.on_message(payload) else b""

    def _let_pass(self, size: int, final: bool) -> bytes:
        if not self._oversized:
            self.on_oversized()
        self._oversized, self._passing = not final, size
        return self._release()

    def _release(self) -> bytes:
        held = bytes(self._held)
        self._held.clear()
        self._payload.clear()
        return held

    def _take(self, size: int) -> bytes:
        piece = bytes(self._unread[:size])
        del self._unread[:size]
        return piece
