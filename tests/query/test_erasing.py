import gc
import json
import shutil
import threading
from pathlib import Path

import pytest

import tracekit
from tests.bucket.s3 import URL
from tests.index.calls import dropped, healthy, write_call
from tests.index.fleet import on_disk
from tests.logs import STANDARD, Log
from tracekit.bucket.cache import Bucket
from tracekit.bucket.objects import write_private
from tracekit.index.progress import Progress
from tracekit.query.erasing import erase, prunable
from tracekit.query.filters import Filters
from tracekit.query.selection import Selection
from tracekit.trace.keys import Keys


@pytest.mark.parametrize("how", ["deleted by hand", "renamed", "linked", "moved below"])
def test_no_row_outlives_its_trace(how, cli):
    path = write_call(healthy("doomed_tool"), 1)
    if how == "linked":
        Path("traces/latest.jsonl").symlink_to(path.name)
    tracekit.connect().close()
    assert "doomed_tool" in on_disk()
    if how == "deleted by hand":
        path.unlink()
    elif how != "linked":
        Path("traces/old").mkdir()
        path.rename("traces/renamed.jsonl" if how == "renamed" else f"traces/old/{path.name}")
    assert cli("prune", "--older-than", "1d").exit_code == 0
    assert "doomed_tool" not in on_disk()


def test_one_customer_is_erased_from_a_folder_with_every_file_of_the_call(cli):
    write_call(healthy("doomed_tool", {"who": "c-1"}), 1, part2=4)
    kept = write_call(healthy("kept_tool", {"who": "c-2"}), 2)
    log = Log(STANDARD).call(args={"who": "c-1"}).write("traces/log.jsonl")
    result = cli("prune", "--value", "c-1")
    assert sorted(Path("traces").glob("*.jsonl")) == [kept, log]
    assert (result.exit_code, f"skipped {log}" in result.stderr) == (2, True)
    assert "doomed_tool" not in on_disk() and "kept_tool" in on_disk()


@pytest.mark.parametrize("dest", [URL, "out"])
def test_one_customer_is_erased_from_what_was_shipped_counted_and_downloaded(dest, s3, cli):
    for number in range(4):
        tags = {"customer": "doomed" if number < 2 else "stays"}
        write_call(dropped() if number % 2 else healthy(), number, tags=tags, part2=4)
    cli("ship", dest, "--sample", 0, "--delete")
    shutil.rmtree("traces")
    prune = ("prune", "--dir", dest, "--tag", "customer=doomed")
    assert "Would delete 1 trace and the record of 1" in cli(*prune, "--dry-run").stderr
    assert "Deleted 1 trace and the record of 1" in cli(*prune).stderr
    assert not [
        name for name in (*map(str, Path().rglob("*")), *s3.objects) if "00000001" * 2 in name
    ]
    assert "doomed" not in everything(s3) and "stays" in everything(s3)
    assert json.loads(cli("triage", "--dir", dest, "--format", "json").stdout)["calls"] == 2


def everything(s3):
    """All that the bucket, the folders and the caches hold, as text."""
    for number, (key, data) in enumerate(s3.objects.items()):
        write_private(Path("dump", f"{number}{Path(key).suffix}"), data)
    gc.collect()  # of connections
    text = on_disk(".")
    shutil.rmtree("dump", ignore_errors=True)
    return text


@pytest.fixture
def shipped(s3, cli):
    """Of each customer, a kept call and one that has only rows. The pod still has them all."""
    for number in range(4):
        who = "doomed" if number < 2 else "stays"
        log = healthy(f"{who}_tool", {"who": who})
        write_call(log.on(2).setup(STANDARD).close("server", 1011) if number % 2 else log, number)
    assert json.loads(cli("ship", URL, "--sample", 0, "--format", "json").stdout)["shipped"] == 2


def prune(cli):
    return cli("prune", "--dir", URL, "--value", "doomed")


def test_an_erased_call_is_not_uploaded_again(shipped, s3, cli):
    assert "Deleted 1 trace and the record of 1" in prune(cli).stderr
    result = cli("ship", URL, "--delete", "--format", "json")
    assert (json.loads(result.stdout)["erased"], len(s3.traces())) == (2, 2)
    shutil.rmtree("traces")
    assert "doomed" not in everything(s3)


@pytest.mark.parametrize("during", [".zst", ".parquet"])
def test_nor_does_it_come_back_with_an_upload_that_was_under_way(during, shipped, s3, cli):
    def erase_first(method, key):
        if method == "PUT" and key.endswith(during) and once.acquire(blocking=False):
            traces = Selection(Bucket(URL), Filters(values=("doomed",)))
            erase(traces, prunable(traces, None, Progress()), Progress())

    s3.before, once = erase_first, threading.Lock()
    cli("ship", URL, "--delete")
    shutil.rmtree("traces")
    assert (len(s3.traces()), "doomed" in everything(s3)) == (2, False)


def test_another_machines_cache_obeys_whatever_it_asks_next(shipped, s3, cli, monkeypatch):
    shutil.rmtree("traces")
    with monkeypatch.context() as other:
        other.setenv("XDG_CACHE_HOME", str(Path("other").resolve()))
        cli("sql", "FROM events, tool_calls LIMIT 1", "--dir", URL)
    assert (prune(cli).exit_code, "doomed" in everything(s3)) == (0, True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("other").resolve()))
    cli("ls", "--dir", URL, "--since", "2026-04-01")
    assert "doomed" not in everything(s3) and not list(Path("other").rglob("*-0000000100000001*"))


def test_what_is_not_truly_removed_is_counted_and_the_next_run_finishes(shipped, s3, cli, sql):
    shutil.rmtree("traces")
    s3.denies = lambda method, key: method == "POST"
    result = prune(cli)
    assert (
        result.exit_code,
        "2 calls: hidden from tracekit, but not deleted" in result.stderr,
    ) == (2, True)
    assert len(sql("FROM sessions", "--dir", URL)) == 2
    s3.denies, s3.versioned = lambda method, key: False, True
    result = prune(cli)
    assert (result.exit_code, "old versions of 2 calls" in result.stderr) == (2, True)
    assert "doomed" not in everything(s3)


def test_what_cannot_be_searched_is_counted(cli):
    write_call(healthy(args={"rows": [{"who": "doomed"}, *["x" * 1000] * 200]}), 1)
    write_call(healthy(args={"who": "doomed"}), 2, keys=Keys.throwaway())
    write_call(healthy().app("survey", who="doomed"), 3)
    write_call(healthy(), 4, tags={"customer": "doomed"})
    cli("ship", "out", "--sample", 0)
    result = cli("prune", "--dir", "out", "--value", "doomed")
    for said in (
        "part of 1 call",
        "1 trace: --value needs the digest key",
        "of 2 sampled-out calls",
    ):
        assert (result.exit_code, said in result.stderr) == (2, True)


def test_age_in_a_bucket_is_by_the_stores_clock_and_survives_a_merge(s3, cli, sql):
    write_call(dropped(), 1), write_call(healthy(), 2)
    write_call(dropped(), 3, hours=24 * 365 * 50)  # its pod's clock is ahead
    cli("ship", URL, "--sample", 0, "--delete")
    for key, data in s3.objects.items():
        s3.put(key, data, days_ago=40)
    write_call(dropped(), 4), write_call(healthy(), 5)  # theirs is behind
    cli("ship", URL, "--sample", 0, "--delete"), cli("index", "--dir", URL)
    s3.put("voice/mine.jsonl", Log(STANDARD).write().read_bytes(), days_ago=40)
    result = cli("prune", "--dir", URL, "--older-than", "30d")
    assert "kept 2 calls dated earlier" in result.stderr
    assert "Deleted 2 traces and the record of 1 sampled-out call." in result.stderr
    assert [key for key in s3.downloads if ".jsonl" in key] == ["voice/mine.jsonl"]
    del s3.objects["voice/mine.jsonl"]
    assert sql("SELECT list(trace_id[8] ORDER BY trace_id) AS n FROM sessions", "--dir", URL) == [
        {"n": ["4", "5"]}
    ]


@pytest.mark.parametrize("arguments", [[], ["--limit", "5"], ["--value", ""], ["--tag", ""]])
def test_it_never_deletes_everything_unasked(arguments, cli):
    path = write_call(healthy(), 1)
    assert (cli("prune", *arguments).exit_code, path.exists()) == (2, True)
