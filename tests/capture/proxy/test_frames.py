from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from tracekit.capture.proxy.frames import Scanner

LIMIT = 100_000
PING = Frame(Opcode.PING, b"hi").serialize(mask=False)


class Seen:
    def __init__(self):
        self.messages, self.closes = [], []
        self.scanner = Scanner(
            lambda payload: self.messages.append(payload) or not payload.startswith(b"drop"),
            lambda: self.messages.append("oversized"),
            lambda *close: self.closes.append(close),
            LIMIT,
        )

    def feed(self, data, step):
        return b"".join(self.scanner.feed(data[at : at + step]) for at in range(0, len(data), step))


def fragments(pieces, mask=True):
    return [
        Frame(Opcode.CONT if at else Opcode.TEXT, piece, at == len(pieces) - 1).serialize(mask=mask)
        for at, piece in enumerate(pieces)
    ]


sizes = st.sampled_from([0, 1, 125, 126, 65_535, 65_536, LIMIT + 1])
pieces = st.lists(
    st.builds(lambda size, byte: bytes([byte]) * size, sizes, st.integers(0, 99)),
    min_size=1,
    max_size=3,
)


@given(st.lists(pieces, max_size=4), st.booleans(), st.sampled_from([127, 4099, 1 << 20]))
def test_bytes_pass_unchanged_and_each_message_is_seen_once(messages, mask, step):
    data = b"".join(frame for message in messages for frame in fragments(message, mask))
    seen = Seen()
    assert seen.feed(data, step) == data
    wholes = [b"".join(message) for message in messages]
    assert seen.messages == [whole if len(whole) <= LIMIT else "oversized" for whole in wholes]


@given(st.binary(max_size=600), st.integers(1, 9))
def test_nothing_is_lost_from_a_stream_that_is_not_websocket(data, step):
    seen = Seen()
    assert sorted(seen.feed(data, step) + seen.scanner.rest()) == sorted(data)


def test_a_header_may_arrive_a_byte_at_a_time():
    seen, data = Seen(), b"".join(fragments([b"a" * 200, b"b"]))
    assert seen.feed(data, 1) == data
    assert seen.messages == [b"a" * 200 + b"b"]


def test_a_dropped_message_goes_with_all_its_fragments_but_not_a_ping_between_them():
    first, second = fragments([b"dr", b"op me"])
    (kept,) = fragments([b"keep"])
    assert Seen().feed(first + PING + second + kept, 3) == PING + kept


def test_an_oversized_frame_is_not_buffered():
    (frame,) = fragments([bytes(LIMIT + 1)])
    assert Seen().scanner.feed(frame[:20]) == frame[:20]


def test_close_frames():
    seen = Seen()
    for payload in (b"\x03\xefbad \xff", b""):
        seen.scanner.feed(Frame(Opcode.CLOSE, payload).serialize(mask=True))
    assert seen.closes == [(1007, "bad \ufffd"), (1005, "")]
