import json
import sys
from pathlib import Path

import pytest

import tracekit
from tests.bucket.s3 import URL
from tests.index.calls import dropped, healthy, write_call
from tests.index.fleet import on_disk
from tracekit.bucket.cache import Bucket


@pytest.fixture
def keys(s3, cli):
    """Three calls on three days. The second has a fault, and is in two files."""
    for number in range(3):
        log = dropped() if number == 1 else healthy(f"tool{number}")
        write_call(log, number, hours=24 * number, part2=4 if number == 1 else None)
    assert cli("ship", URL, "--delete").exit_code == 0
    return s3.traces()


def test_the_commands_read_a_bucket(keys, cli):
    def run(*arguments):
        result = cli(*arguments, "--dir", URL, "--format", "json")
        assert result.exit_code < 2, result.stderr
        return json.loads(result.stdout)

    urls = [f"s3://calls/{key}" for key in keys if "part2" not in key]
    assert [one["path"] for one in run("ls")] == urls
    assert [one["rule"] for one in run("check")["findings"]] == ["abnormal-close"]
    assert {one["status"] for one in run("verify")} == {"ok"}
    assert run("triage")["groups"][0]["example"] == urls[1]
    assert run("diff", "00000000", urls[2])["difference"]["b"]["what"] == "calls tool2"
    assert tracekit.connect(URL).sql("SELECT count(*) FROM sessions").fetchall() == [(3,)]


def test_one_trace_is_all_that_show_downloads(keys, s3, cli):
    assert "1011" in cli("show", "00000001", "--dir", URL).stdout
    assert sorted(s3.downloads) == keys[1:3]
    s3.listings.clear()
    assert "tool2" in cli("show", f"s3://calls/{keys[3]}").stdout
    assert s3.listings == ["voice/", "voice/2026-03-03/"]
    for given, cause in (("0000000", "3 trace ids start"), ("ff", "no such trace id")):
        assert cause in cli("show", given, "--dir", URL).stderr


def test_only_new_objects_are_downloaded_and_old_days_are_not_listed(keys, s3, sql, cli):
    def count(*more):
        s3.downloads.clear(), s3.listings.clear()
        return sql("SELECT count(*) AS n FROM sessions", "--dir", URL, *more)[0]["n"]

    assert (count(), sorted(s3.downloads)) == (3, keys)
    write_call(healthy(), 3, hours=50)
    cli("ship", URL)
    assert (count("--since", "2026-03-03T01:00"), s3.downloads) == (1, s3.traces()[-1:])
    assert s3.listings == ["voice/", "voice/2026-03-03/"]
    assert (count(), s3.downloads) == (4, [])
    assert json.loads(cli("index", "--dir", URL, "--format", "json").stdout)["read"] == 0


def test_the_copy_is_private_and_holds_nothing_that_the_bucket_has_lost(keys, s3, sql):
    sql("FROM sessions", "--dir", URL)
    cache = Bucket(URL).cache
    assert not [path for path in (cache, *cache.rglob("*")) if path.stat().st_mode & 0o77]
    del s3.objects[keys[0]]
    assert len(sql("FROM sessions", "--dir", URL)) == 2
    assert len(list(cache.rglob("*.zst"))) == 3
    assert "tool0" not in on_disk(Bucket(URL).index)


def test_other_objects_are_left_alone_and_a_bad_trace_is_named(keys, s3, cli):
    for key in ("notes.txt", ".hidden/a.jsonl", "2026-03-01/bad.jsonl.zst"):
        s3.put(f"voice/{key}", b"?")
    result = cli("ls", "--dir", URL, "--format", "json")
    assert (result.exit_code, len(json.loads(result.stdout))) == (2, 3)
    assert result.stderr.startswith(f"tracekit: skipped {URL}/2026-03-01/bad.jsonl.zst: ")
    assert result.stderr.count("\n") == 1


def test_a_store_that_fails_or_is_empty_is_one_line_and_never_fine(s3, cli):
    for s3.failing, cause in ((None, "no traces in this bucket"), ("before", "503")):
        result = cli("check", "--dir", URL)
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
        assert result.stderr.startswith(f"tracekit: {URL}: ") and cause in result.stderr
    assert not Path("s3:").exists()


def test_without_the_extra_it_says_what_to_install(s3, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert "`cloud` extra" in cli("ls", "--dir", URL).stderr
