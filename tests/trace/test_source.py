"""Files that are zipped, joined, cut or oddly named: each is read properly or refused by name."""

import gzip
import json
import os
from pathlib import Path

import orjson
import pytest
import zstandard

import tracekit
from tests.logs import CASES, imported, rules_of
from tracekit.trace.format.chain import Chain

LOG = CASES / "repeated-call.jsonl"


def in_two_frames(data):
    return zstandard.compress(data[:999]) + zstandard.compress(data[999:])


def refusal(cli, path):
    with pytest.raises(tracekit.TracekitError):
        tracekit.check(path)
    result = cli("check", path)
    assert result.exit_code == 2
    return result.stderr


@pytest.mark.parametrize("is_trace", [True, False])
@pytest.mark.parametrize(
    ("suffix", "zipped"),
    [("zst", zstandard.compress), ("zst", in_two_frames), ("gz", gzip.compress)],
)
def test_a_zipped_file_reads_the_same_and_a_cut_one_is_refused(suffix, zipped, is_trace, cli):
    plain = imported(LOG) if is_trace else LOG
    path = Path(f"zipped/call.jsonl.{suffix}")
    path.parent.mkdir()
    path.write_bytes(zipped(plain.read_bytes()))
    assert tracekit.load("zipped").events == tracekit.load(plain).events
    assert not is_trace or cli("verify", "zipped").exit_code == 0
    path.write_bytes(path.read_bytes()[:-9])
    assert "damaged" in refusal(cli, path)


@pytest.mark.parametrize("first", [b"", b'{"event":"header","form\n'])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_trace_that_lost_its_header_is_refused(first, newline, cli):
    path = imported(CASES / "ok-thinking-tool-round.jsonl")
    path.write_bytes((first + path.read_bytes().partition(b"\n")[2]).replace(b"\n", newline))
    assert "lost its header" in refusal(cli, path)
    assert "lost its header" in refusal(cli, "traces")
    assert cli("verify").stdout.startswith("altered")


CUTS = {
    "whole": lambda data: data,
    "with no footer": lambda data: data[: data.rindex(b"\n", 0, -1) + 1],
    "torn": lambda data: data[:-30],
}


@pytest.mark.parametrize("cut", CUTS)
def test_two_traces_in_one_file_are_refused(cut, cli):
    first = CUTS[cut](imported(CASES / "ok-thinking-tool-round.jsonl").read_bytes())
    Path("joined.jsonl").write_bytes(first + imported(LOG).read_bytes())
    line = first.count(b"\n") + 1
    assert f"line {line}: a second trace starts here" in refusal(cli, "joined.jsonl")
    assert cli("verify", "joined.jsonl").stdout.startswith("altered")


def test_a_trace_that_quotes_a_header_is_one_trace():
    quoted = {"event": "header", "format": "tracekit", "version": 2}
    note = {"dir": "app", "event": "note", "about": quoted}
    Path("log.jsonl").write_text(LOG.read_text() + json.dumps(note))
    path = imported("log.jsonl", content="full")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert rules_of(path) == ["repeated-call"]


COMMANDS = [
    "check",
    "check --format json",
    "check --format junit",
    "show",
    "show --format json",
    "verify",
    "verify --format json",
    "export perfetto --out out.json",
]


def test_a_path_that_is_not_utf_8_is_read_like_any_other(cli):
    def run(folder, name):
        Path(folder).mkdir()
        path = imported(LOG).rename(Path(folder, name))
        results = [cli(*command.split(), path) for command in COMMANDS]
        results += [cli("ls", "--dir", folder), cli("ls", "--format", "json", "--dir", folder)]
        return [(result.exit_code, result.stdout.count("\n")) for result in results]

    name, folder = os.fsdecode(b"caf\xe9.jsonl"), os.fsdecode(b"d\xe9p\xf4t")
    plain = run("plain", "cafe.jsonl")
    assert {code for code, _ in plain} == {0}
    assert run("other", name) == run(folder, "cafe.jsonl") == plain
    assert "repeated-call" in cli("sql", "select rule from findings", "--dir", "other").stdout
    assert "not UTF-8" in cli("sql", "select 1", "--dir", folder).stderr


def test_a_version_1_header_of_any_length_opens():
    header = {"event": "header", "format": "tracekit", "version": 1, "tags": {"a": "b" * 2**21}}
    Path("t.jsonl").write_bytes(Chain().link(orjson.dumps(header)[:-1]))
    assert len(tracekit.load("t.jsonl").header.tags["a"]) == 2**21
