"""A signed file never changes, and every reader shows it with the later files as one trace."""

import json
import shutil
from pathlib import Path

import pytest
import zstandard

import tracekit
from tests.capture.recorder.calls import end_call, speak, start_call
from tests.live import kinds
from tests.logs import rules_of
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.trace import conversation, writers
from tracekit.trace.format.encoder import Encoder, Privacy
from tracekit.trace.header import Header
from tracekit.trace.keys import Keys
from tracekit.trace.source import open_source

ONE = ["setup", "setup_complete", "mic_audio", "mic_audio", "close"]


def connection(buffer=None, **options):
    buffer = start_call(buffer, **options)
    speak(buffer, 2)
    end_call(buffer)
    return buffer


def files():
    return sorted(Path("traces").iterdir())


def late_mark(buffer):
    buffer.signal(buffer.connections, "app", "late", {})
    writer.flush()


@pytest.fixture
def three():
    """A call, its resumption, and a late mark."""
    buffer = connection()
    signed = buffer.path.read_bytes()
    late_mark(connection(buffer))
    assert buffer.path.read_bytes() == signed
    return files()


def test_each_later_file_has_its_own_id_and_names_the_one_before(three):
    headers = [json.loads(path.read_text().splitlines()[0]) for path in three]
    ids = [header["trace_id"] for header in headers]
    assert len(set(ids)) == 3
    assert [header["continues"]["trace_id"] for header in headers[1:]] == ids[:2]
    assert [conversation.files(path) for path in three] == [three] * 3


@pytest.mark.parametrize("zipped", [(), (0,), (0, 1, 2)])
def test_every_reader_shows_one_conversation(three, zipped, cli):
    trace_id = tracekit.load(three[0]).header.trace_id
    for path in map(three.__getitem__, zipped):
        Path(f"{path}.zst").write_bytes(zstandard.compress(path.read_bytes()))
        path.unlink()
    assert all(map(conversation.is_signed, files()))
    for given in *files(), "traces", trace_id[:8]:
        trace = tracekit.load(given)
        assert (trace.header.trace_id, kinds(trace)) == (trace_id, [*ONE, *ONE, "note"])
        assert [event.seq for event in trace.events] == list(range(1, 12))

    def printed(*command):
        result = cli(*command, "--format", "json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    assert [one["status"] for one in printed("verify")] == ["ok"]
    assert len(printed("show", trace_id)["events"]) == 11
    assert [one["events"] for one in printed("ls")] == [11]
    assert printed("sql", "select count(distinct seq) as steps from events") == [{"steps": 11}]


def test_a_reader_that_follows_goes_on_into_the_next_file():
    buffer = connection()
    reader = open_source(buffer.path).reader()
    assert [event.seq for batch in reader.events() for event in batch] == [1, 2, 3, 4, 5]
    connection(buffer)
    assert [event.seq for batch in reader.events() for event in batch] == [6, 7, 8, 9, 10]
    assert reader.finished and reader.damage is None


def test_a_later_file_opens_without_the_one_that_was_moved_away(cli):
    buffer = connection()
    buffer.path.rename("moved.jsonl")
    late_mark(buffer)
    trace = tracekit.load("traces")
    assert trace.header.trace_id != buffer.header.trace_id
    assert kinds(trace) == ["gap", "note"] and trace.events[0].parts[0].lost == 5
    assert "which is not beside it" in cli("verify").stdout
    Path("moved.jsonl").rename(buffer.path)
    assert kinds(tracekit.load("traces")) == [*ONE, "note"]


def test_verify_checks_every_file_and_that_they_belong_together(three, cli):
    def status():
        [verdict] = json.loads(cli("verify", "--format", "json").stdout)
        return verdict["status"], Path(verdict["path"])

    whole = three[1].read_text()
    three[1].write_text(whole.replace('"conn":2', '"conn":3'))
    assert status() == ("altered", three[1])
    three[1].write_text("".join(whole.splitlines(keepends=True)[:-1]))
    assert status() == ("unfinished", three[1])
    three[1].write_text(whole)
    twin = TraceBuffer()
    twin.header = tracekit.load(three[0]).header
    shutil.copy(connection(twin, folder="other").path, three[0])
    assert status() == ("altered", three[0])


def test_one_key_unseals_every_file(cli):
    public = json.loads(cli("keygen", "--format", "json").stdout)["seal_to"]
    connection(connection(seal_to=public))
    events = tracekit.load("traces", key="home/seal.key").events
    audio = [event.body["realtimeInput"]["audio"] for event in events if event.kind == "mic_audio"]
    assert [blob["data"][:4] for blob in audio] == ["ACAA"] * 4


def test_a_tag_may_come_at_any_time():
    buffer = start_call()
    writer.flush()
    buffer.tag("room", "r1")
    writer.flush()
    assert tracekit.load(buffer.path).header.tags == {"room": "r1"}
    end_call(buffer)
    buffer.tag("outcome", "paid")
    trace = tracekit.load(buffer.path)
    assert trace.header.tags == {"room": "r1", "outcome": "paid"}
    assert kinds(trace) == ["setup", "setup_complete", "close"]


LOSSES = {
    "file removed": lambda path: path.unlink(),
    "folder removed": lambda path: shutil.rmtree(path.parent),
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-200]),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_file_lost_in_mid_call_is_logged_and_the_rest_is_kept(loss, caplog):
    buffer = start_call()
    writer.flush()
    LOSSES[loss](buffer.path)
    speak(buffer, 2)
    end_call(buffer)
    [warning] = caplog.messages
    assert "removed or cut short" in warning
    assert kinds(tracekit.load("traces"))[-4:] == ["gap", "mic_audio", "mic_audio", "close"]
    assert rules_of("traces") == ["trace-gap"]


def test_an_unsigned_trace_says_whether_its_writer_has_gone():
    lock, path = writers.acquire(Path.cwd()), Path("open.jsonl")
    encoder = Encoder(Header("open", "tap"), Privacy(), Keys.load())
    path.write_bytes(encoder.header(writer=lock.token))
    assert tracekit.load(path).events[-1].body == {"torn": False}
    reader = open_source(path).reader()
    list(reader.batches())
    lock.release()
    assert reader.no_footer().body == {"torn": False, "writer_gone": True}
    path.write_bytes(path.read_bytes() + encoder.footer(1, None))  # it signed, and then went
    assert reader.no_footer().body == {"torn": False}
