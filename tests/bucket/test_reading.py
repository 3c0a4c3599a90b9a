import asyncio
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

import tracekit
from tests.bucket.s3 import URL
from tests.index.calls import START, answers_twice, dropped, healthy, write_call
from tests.index.fleet import on_disk
from tests.logs import STANDARD
from tests.replay import clients
from tracekit.bucket import cache
from tracekit.bucket.cache import Bucket
from tracekit.bucket.layout import Window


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


def traces_among(keys):
    return sorted(key for key in keys if ".jsonl" in key)


def test_a_call_is_opened_by_its_id_or_its_url_with_no_listing(keys, s3, cli):
    s3.downloads.clear(), s3.listings.clear()
    assert "1011" in cli("show", "00000001" * 2, "--dir", URL).stdout
    assert (
        "tool2"
        in cli("why", f"s3://calls/{keys[3]}").stdout + cli("show", f"s3://calls/{keys[3]}").stdout
    )
    assert (sorted({*traces_among(s3.downloads)}), s3.listings) == (keys[1:], [])
    assert "1011" in cli("show", "00000001", "--dir", URL).stdout
    assert s3.listings == ["voice/ids/0000/"]
    for given, cause in (("0000000", "3 trace ids start"), ("ff", "no such trace id")):
        assert cause in cli("show", given, "--dir", URL).stderr


@pytest.mark.parametrize("by", ["id", "URL"])
def test_export_trace_takes_a_call_out_with_all_its_files(by, keys, cli):
    given = ("00000001", "--dir", URL) if by == "id" else (f"s3://calls/{keys[1]}",)
    assert cli("export", "trace", *given, "--out", "kept/bug.jsonl").exit_code == 0
    assert sorted(path.name for path in Path("kept").iterdir()) == ["bug.jsonl", "bug.part2.jsonl"]
    assert cli("verify", "kept").exit_code == 0
    assert "abnormal-close" in cli("check", "kept/bug.jsonl").stdout


def test_the_fixture_replays_a_url(s3, cli, tracekit_server):
    write_call(answers_twice(), 1)
    cli("ship", URL, "--delete")
    heard = []
    with tracekit_server.replay(f"s3://calls/{s3.traces()[0]}", speed=10) as client:
        asyncio.run(clients.plain(STANDARD, heard=heard)(client))
    assert [one.tool_call.function_calls[0].id for one in heard if one.tool_call] == ["c1"]


def test_queries_read_rows_once_and_by_date_and_only_events_fetches_traces(keys, s3, sql, cli):
    def count(*more, table="sessions"):
        s3.downloads.clear(), s3.listings.clear()
        return sql(f"SELECT count(*) AS n FROM {table}", "--dir", URL, *more)[0]["n"]

    assert (count(), sorted(s3.downloads)) == (3, s3.rows())
    write_call(healthy(), 3, hours=50)
    cli("ship", URL, "--sample", 0)
    assert (count("--since", "2026-03-03T01:00"), len(s3.downloads)) == (1, 1)
    assert s3.listings == ["voice/", "voice/2026-03-03/"]
    assert (count(table="tool_calls"), s3.downloads) == (3, [])
    for command in ("triage", "compare", "ls", "index"), ("sql close-codes", "sql where-time-goes"):
        assert [cli(*one.split(), "--dir", URL).exit_code for one in command] == [0] * len(command)
    assert traces_among(s3.downloads) == []
    result = cli("sql", "SELECT count(*) FROM events", "--dir", URL, "--since", "2026-03-03")
    assert "only kept calls: 1 of 2 calls" in result.stderr
    assert traces_among(s3.downloads) == keys[3:]


def test_a_notebook_fetches_traces_when_a_statement_names_events(keys, s3):
    with tracekit.connect(URL) as db:
        [(events,)] = db.sql("SELECT sum(events) FROM sessions").fetchall()
        db.execute("CREATE TABLE mine AS SELECT events FROM sessions ORDER BY events")
        assert traces_among(s3.downloads) == []
        assert db.cursor().table("events").count("*").fetchall() == [(events,)]


def test_the_copy_is_private_and_holds_nothing_that_the_bucket_has_lost(keys, s3, sql):
    sql("FROM events", "--dir", URL)
    cache = Bucket(URL).cache
    assert not [path for path in (cache, *cache.rglob("*")) if path.stat().st_mode & 0o77]
    del s3.objects[keys[0]], s3.objects[s3.rows()[0]]
    assert len(sql("FROM sessions", "--dir", URL)) == 2
    assert len(list(cache.rglob("*.zst"))) == 3
    assert "tool0" not in on_disk(Bucket(URL).index) + on_disk(cache / "rows")


def test_the_copy_keeps_to_its_limit_once_a_command_ends(keys, monkeypatch):
    monkeypatch.setenv("TRACEKIT_CACHE_SIZE", "2.5kB")
    command = [sys.executable, "-m", "tracekit", "verify", "--dir", URL]
    assert subprocess.run(command, capture_output=True, check=True).stdout.count(b"ok") == 3
    assert 0 < sum(path.stat().st_size for path in Path("cache").rglob("*.zst")) <= 2500


def test_the_listing_of_a_busy_day_skips_what_is_outside_the_window(s3, monkeypatch):
    monkeypatch.setattr(cache, "_PAGE", 2)
    keys = [f"2026-03-01/20260301T{hour:02}3000-id.jsonl.zst" for hour in range(24)]
    for key in (*keys, "2026-03-01/1.jsonl", "2026-03-01/mine.jsonl"):
        s3.put(f"voice/{key}", b"")
    assert len(Bucket(URL).objects) == 26
    s3.listings.clear()
    window = Window(START.replace(hour=5, minute=40), START.replace(hour=7, minute=40))
    assert list(Bucket(URL, window).objects)[1:-1] == keys[6:8]
    assert len(s3.listings) == 4


@pytest.mark.parametrize(
    "key", ["/x", "2026-03-02//x", "2026-03-02/rows//x", "logs/a/../b", "a//b"]
)
def test_a_key_that_is_no_path_does_not_break_the_listing(key, keys, s3, cli):
    s3.put(f"voice/{key}", b"?")
    assert len(json.loads(cli("verify", "--dir", URL, "--format", "json").stdout)) == 3
    assert len(Bucket(URL).row_files) == 3


def test_a_trace_under_such_a_key_does_not_pass_for_searched(keys, s3, cli):
    s3.put(stray := keys[0].replace("voice/", "voice//"), s3.objects[keys[0]])
    result = cli("prune", "--dir", URL, "--value", "c-1")
    assert (result.exit_code, f"skipped s3://calls/{stray}: " in result.stderr) == (2, True)


def test_one_refused_or_damaged_object_is_named_and_the_rest_is_read(keys, s3, cli):
    s3.put(s3.rows()[0], b"PAR1 damaged")
    s3.put(
        "voice/sampled-out-0123456789abcdef.counts.gz",
        gzip.compress(
            json.dumps(
                {"version": 1, "calls": [{"trace_id": "x", "events": "many", "faults": []}]}
            ).encode()
        ),
    )
    s3.denies = lambda method, key: key == keys[0]
    result = cli("ls", "--dir", URL, "--format", "json")
    assert (result.exit_code, len(json.loads(result.stdout))) == (2, 2)
    assert (result.stderr.count("is damaged"), result.stderr.count("AccessDenied")) == (2, 1)
    assert len(json.loads(cli("verify", "--dir", URL, "--format", "json").stdout)) == 2
    s3.denies = lambda method, key: False
    assert len(json.loads(cli("ls", "--dir", URL, "--format", "json").stdout)) == 3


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
