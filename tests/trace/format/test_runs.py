"""A conversation means the same with and without runs, and its runs cannot be altered."""

import random
import re
import shutil
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracekit
from benchmarks import calls
from tests.logs import STANDARD, THINKING, Log
from tracekit.analysis.run import Analysis
from tracekit.protocol.event import Entry
from tracekit.protocol.places import Place
from tracekit.protocol.runs import Run
from tracekit.replay.model import messages
from tracekit.settings import Settings
from tracekit.trace import keys
from tracekit.trace.format.chain import Chain
from tracekit.trace.format.encoder import Encoder, Privacy
from tracekit.trace.format.sealing import public_seal_key
from tracekit.trace.header import Header
from tracekit.trace.source import open_source
from tracekit.trace.verify import verify

KEYS = keys.Keys(bytes(32), bytes(32))
SEAL_KEY = keys.key_text("seal", bytes(32))
LEVELS = [
    Privacy(),
    Privacy("masked"),
    Privacy("full"),
    Privacy(seal_to=public_seal_key(bytes(32))),
]
TRUSTED = [keys.public_signing_key(KEYS.signing)]


def conversation(seed):
    """Mostly audio, among everything that ends a run or that a rule looks at."""
    dice, log, ids = random.Random(seed), Log(random.Random(seed).choice([STANDARD, THINKING])), [0]
    pick = dice.choice

    def audio():
        size, rate, step = (
            pick([2, 100, 640, 1920]),
            pick([16000] * 5 + [48000]),
            pick([10, 20, 400]),
        )
        peaks = pick([[0], [20, 9000], [9000], [250]])
        for _ in range(pick([1, 3, 30, 120])):
            log.wait(step).mic(size, pick(peaks), rate)
            if dice.random() < 0.1:
                log.server(pick([{}, messages.audio(20)]))

    moves = [
        *[audio] * 5,
        lambda: [log.server(messages.audio(pick([5, 40]))).server({}) for _ in range(pick([1, 9]))],
        log.user,
        lambda: log.turn(pick([None, "IDLE", "IN_PROGRESS"])),
        lambda: (ids.append(len(ids)), log.call(f"c{ids[-1]}")),
        lambda: log.result(f"c{pick(ids)}"),
        lambda: log.server(messages.content(interrupted=True)),
        lambda: log.server({"goAway": {"timeLeft": "1s"}}),
        lambda: log.client({"realtimeInput": {"audioStreamEnd": True}}),
        lambda: log.app("state", busy=pick([True, False]), playback_ms=pick([0, 900])),
        lambda: log.wait(pick([-30, 3000, 20_000])),
        lambda: log.on(pick([1, 2])),
        lambda: log.close("server", 1011).on(log.conn + 1).setup(STANDARD),
    ]
    for _ in range(dice.randrange(5, 25)):
        pick(moves)()
    return list(open_source(log.write()).entries())


def write(path, entries, runs, privacy=LEVELS[0], cut_every=10):
    header = Header(Path(path).stem, "tap", started_at="2026-01-01T00:00:00.000+00:00")
    encoder = Encoder(header, privacy, KEYS)
    lines = [encoder.header()]
    for seq, entry in enumerate(entries, 1):
        lines += (
            (encoder.line if runs else encoder.single)(seq, entry),
            b"" if seq % cut_every else encoder.flush(),
        )
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(b"".join(lines) + encoder.footer(len(entries) + 1, None))
    return Path(path)


def meaning(path, key):
    source = open_source(path, key)
    analysis = Analysis(source, Settings()).run()
    return list(source.events()), analysis.report(), analysis.measures(), analysis.summary()


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from(LEVELS), st.sampled_from([1, 7, 1000]), st.booleans())
def test_events_findings_and_measures_are_the_same(seed, privacy, cut_every, unseal):
    entries, key = conversation(seed), SEAL_KEY if unseal else None
    old = meaning(write("t.jsonl", entries, False, privacy), key)
    assert meaning(write("t.jsonl", entries, True, privacy, cut_every), key) == old
    assert len(old[0]) == len(entries)
    assert verify(Path("t.jsonl"), TRUSTED).status == "ok"


def test_sql_rows_are_the_same():
    conversations = [*map(conversation, range(4)), list(calls.frames(1000))]
    found = []
    for runs in False, True:
        for number, entries in enumerate(conversations):
            write(f"traces/t{number}.jsonl", entries, runs, LEVELS[number % 4])
        with tracekit.connect("traces") as database:
            tables = ["events", "interactions", "tool_calls", "findings", "usage", "sessions"]
            queries = (f"select * from {table} order by all" for table in tables)
            found.append([database.execute(query).fetchall() for query in queries])
        shutil.rmtree("traces")
    for old, new in zip(chain(*found[0]), chain(*found[1]), strict=True):
        assert old == new
    assert all(found[0]) and len(found[0][0]) == sum(map(len, conversations))


def test_most_frames_are_in_runs_which_are_joined_when_read():
    path = write("t.jsonl", list(calls.frames(1000)), True)
    runs = [item for item in open_source(path).events_and_runs() if isinstance(item, Run)]
    assert sum(len(run.kinds) for run in runs) > 950
    assert max(len(run.kinds) for run in runs) > 100


def relinked(lines):
    chain = Chain()
    return b"".join(chain.link(line.rpartition(b',"link":')[0]) for line in lines)


@pytest.mark.parametrize("privacy", [LEVELS[0], LEVELS[2]], ids=["hashed", "full"])
def test_an_altered_run_is_caught_and_breaks_no_reader(privacy):
    log = Log(STANDARD).mic(2).mic(4).server(messages.audio(1)).server({}).turn().close()
    path = write("t.jsonl", list(open_source(log.write()).entries()), True, privacy)
    lines, dice = path.read_bytes().splitlines(keepends=True), random.Random(0)
    run, others = lines[3], [b"7", b"-1", b'"m"', b"null", b"[]", b"1e99", b"1,1", b"{}"]
    for value in re.finditer(rb'-?[\d.]+|"[^"]*"|null', run[: run.index(b',"link"')]):
        other = dice.choice([one for one in others if one != value[0]])
        altered = [*lines[:3], run[: value.start()] + other + run[value.end() :], *lines[4:]]
        path.write_bytes(b"".join(altered))
        verdict = verify(path, TRUSTED)
        assert (verdict.status, verdict.line) == ("altered", 4)
        assert [event.kind for event in tracekit.load(path).events][2:] == [
            "gap",
            "turn_complete",
            "close",
        ]
        path.write_bytes(relinked(altered))
        assert verify(path, TRUSTED).status == "altered"
        assert tracekit.load(path).events[-1].kind == "close"


PLACE = Place("app/main.py", 8, "answer", None)


@pytest.mark.parametrize("own", [{}, {"at": 3, "at_": 4}, {"at": [{"file": "a", "line": 1}]}])
@pytest.mark.parametrize("at", [(), (PLACE,)])
def test_places_and_a_signals_own_at_are_kept_apart(own, at):
    entries = [
        Entry(1.0, 1, "app", "note", own, None, at),
        Entry(2, 1, "server", None, {}, None, at),
    ]
    note, frame = tracekit.load(write("t.jsonl", entries, True, LEVELS[2])).events
    assert (note.body, note.at, frame.at) == (own, at, at)


def test_a_frame_log_can_give_places():
    at = [{"file": "app/main.py", "line": 8, "function": "answer"}]
    log = Log(STANDARD).line("client", message={}, at=at).app("note", at="noon")
    frame, note = tracekit.load(log.write()).events[2:]
    assert (frame.at, note.at, note.body) == ((PLACE,), (), {"at": "noon"})
