import gzip
import json
import os
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import zstandard

import tracekit
from tests.bucket.s3 import URL
from tests.index.calls import answers_twice, dropped, healthy, write_call
from tests.logs import STANDARD, Log
from tracekit.bucket import objects
from tracekit.bucket.objects import CloudStore, FolderStore
from tracekit.settings import Settings
from tracekit.ship import calls, following, rows
from tracekit.ship.shipper import Policy, Shipper
from tracekit.trace import keys, limits
from tracekit.trace.format.sealing import public_seal_key


@pytest.fixture
def ship(cli):
    def run(dest, *flags, exit_code=0):
        result = cli("ship", dest, *flags, "--format", "json")
        assert result.exit_code == exit_code, result.stderr
        return {name: count for name, count in json.loads(result.stdout).items() if count}

    return run


def left():
    return sorted(Path("traces").glob("*.jsonl"))


def shipped():
    return sorted(Path("out").glob("*/*.jsonl*"))


def unzipped(data):
    return zstandard.ZstdDecompressor().decompressobj().decompress(data)


def aged(path, seconds):
    os.utime(path, (path.stat().st_mtime - seconds,) * 2)


def test_each_trace_goes_once_under_its_day_byte_for_byte(ship, s3):
    paths = [write_call(healthy(), number, hours=20 * number) for number in range(3)]
    assert [ship(URL), ship(URL)] == [{"shipped": 3}, {}]
    days = ("01", "01", "02")
    keys = [f"voice/2026-03-{day}/{path.name}.zst" for day, path in zip(days, paths, strict=True)]
    assert sorted(key for key in s3.uploads if ".jsonl" in key) == keys
    assert [unzipped(s3.objects[key]) for key in keys] == [path.read_bytes() for path in paths]
    assert left() == paths


def test_a_folder_is_as_private_as_the_traces_and_verifies(ship, cli):
    write_call(healthy(), 1, part2=5)
    assert ship("out", "--delete") == {"shipped": 1}
    assert (len(shipped()), left()) == (2, [])
    assert cli("verify", "--dir", "out").exit_code == 0
    assert len(tracekit.load("out").events) == len(healthy().lines)
    assert not [
        path for path in (Path("out"), *Path("out").rglob("*")) if path.stat().st_mode & 0o77
    ]


@pytest.mark.parametrize("failing", ["before", "after"])
def test_nothing_is_deleted_until_the_store_has_said_yes(failing, ship, s3):
    paths = [write_call(healthy(), number) for number in range(2)]
    s3.failing = failing
    assert ship(URL, "--delete", exit_code=2) == {"waiting": 2}
    assert left() == paths
    s3.failing = None
    assert ship(URL, "--delete") == {"shipped": 2}
    assert (left(), sum(".jsonl" in key for key in s3.uploads)) == ([], 2)


def test_what_an_earlier_run_shipped_is_confirmed_before_it_is_deleted(ship):
    write_call(healthy(), 1)
    ship("out")
    shipped()[0].unlink()
    ship("out", "--delete")
    assert (len(shipped()), left()) == (1, [])


def test_it_ships_even_if_it_cannot_keep_its_journal(cli):
    write_call(dropped(), 1), write_call(healthy(), 2)
    Path("traces/.tracekit-ship").mkdir()
    Path("traces/.tracekit-ship/journal.sqlite").write_text("damaged " * 100)
    result = cli("ship", "out", "--delete", "--sample", "0")
    assert (result.exit_code, "going on without" in result.stderr, left()) == (0, True, [])
    assert sorted(path.suffix for path in Path("out").glob("2026*/**/*.*")) == [".parquet", ".zst"]


def test_two_shippers_at_once(s3, sql):
    for number in range(40):
        write_call(dropped() if number % 4 else healthy(), number)
    policy = Policy(delete=True, sample=0)
    shippers = [Shipper(Path("traces"), CloudStore(URL), policy, Settings()) for _ in range(2)]
    threads = [threading.Thread(target=one.ship) for one in shippers]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert (left(), [one.tally["refused"] for one in shippers]) == ([], [0, 0])
    query = "SELECT count_if(kept) AS kept, count_if(NOT kept) AS counted FROM sessions"
    assert sql(query, "--dir", URL) == [{"kept": 30, "counted": 10}]


def test_a_call_in_progress_waits_and_an_abandoned_one_goes(ship):
    path = write_call(healthy(), 1, finished=False)
    assert ship("out", "--delete", "--sample", "0") == {"open": 1}
    aged(path, calls.ABANDONED_AFTER_S + 1)
    assert ship("out", "--delete", "--sample", "0") == {"shipped": 1}


def test_a_longer_copy_replaces_a_shorter_one_and_never_the_reverse(ship):
    whole = (path := write_call(healthy(), 1)).read_bytes()
    for content, stored in ((whole[:900], whole[:900]), (whole, whole), (whole[:900], whole)):
        path.write_bytes(content)
        aged(path, calls.ABANDONED_AFTER_S + 1)
        ship("out", "--delete")
        assert [unzipped(one.read_bytes()) for one in shipped()] == [stored]


def test_two_traces_with_one_id_are_both_kept(ship):
    contents = set()
    for log in (healthy(), dropped(), dropped()):
        contents.add(write_call(log, 1).read_bytes())
        ship("out", "--delete")
    assert sorted(unzipped(one.read_bytes()) for one in shipped()) == sorted(contents)


def test_a_trace_that_compresses_too_well_for_the_readers_goes_as_it_is(ship, cli, monkeypatch):
    monkeypatch.setattr(limits, "UNZIPPED_FREE_BYTES", 0)
    monkeypatch.setattr(limits, "UNZIPPED_RATIO", 1)
    write_call(healthy(), 1)
    ship("out")
    assert cli("verify", "out").exit_code == 0


def test_what_holds_private_text_is_refused_and_the_rest_goes(ship, cli):
    public = public_seal_key(keys.ensure_key("seal"))
    log = Log(STANDARD).user().write("traces/log.jsonl")
    clear = [write_call(healthy(), 1, content="masked"), write_call(healthy(), 2, content="full")]
    clear.append(write_call(healthy(), 3, content="full", seal_to=public))
    sealed = write_call(healthy(), 4, seal_to=public)
    result = cli("ship", "out", "--delete")
    assert (result.exit_code, result.stderr.count("--with-content")) == (2, 3)
    assert (left(), [one.stem for one in shipped()]) == ([*clear, log], [sealed.name])
    assert ship("out", "--delete", "--with-content", exit_code=2) == {"shipped": 3, "refused": 1}
    assert left() == [log]


def test_sampling_keeps_every_fault_and_the_rates(ship, cli):
    for number in range(100):
        write_call(
            healthy() if number % 10 else answers_twice(), number, tags={"odd": str(number % 2)}
        )
    counts = ship("out", "--sample", "20%", "--delete")
    assert 10 + 10 <= counts["shipped"] <= 10 + 26 and sum(counts.values()) == 100
    triaged = json.loads(cli("triage", "out", "--tag", "odd=0", "--format", "json").stdout)
    assert [(one["calls"], one["share"]) for one in triaged["groups"]] == [(10, 0.2)]
    compared = json.loads(cli("compare", "--dir", "out", "--format", "json").stdout)
    assert compared["tasks"] == {STANDARD: 100}


def test_a_sampled_out_call_that_goes_on_to_fail_is_kept_whole_and_counted_once(ship, sql):
    log = healthy().on(2).setup(STANDARD).close("server", 1011)
    first = write_call(log, 1, part2=len(healthy().lines) + 1)
    later = left()[1].rename("later")
    assert ship("out", "--sample", "0") == {"sampled_out": 1}
    later.rename(first.with_suffix(".part2.jsonl"))
    assert ship("out", "--sample", "0") == {"shipped": 1}
    query = "SELECT events, kept FROM sessions"
    assert sql(query, "--dir", "out") == [{"events": len(log.lines), "kept": True}]


def test_a_sampled_out_call_stays_on_the_disk_while_it_may_be_resumed():
    log = Log(STANDARD).server({"sessionResumptionUpdate": {"newHandle": "h-1", "resumable": True}})
    paths = write_call(log.close(), 1), write_call(healthy(), 2)
    shipper = Shipper(Path("traces"), FolderStore(Path("out")), Policy(True, 0), Settings())
    for seconds, expected in ((0, [*paths]), (10, [paths[0]]), (200, [])):
        for path in left():
            aged(path, seconds)
        shipper.ship(patient=True)
        assert left() == expected


def test_in_a_long_outage_healthy_calls_go_first_and_all_are_counted(ship, s3, cli):
    paths = [write_call(healthy() if number % 2 else dropped(), number) for number in range(6)]
    s3.failing = "before"
    assert ship(URL, "--disk-budget", "0", exit_code=2) == {"waiting": 6}
    room = sum(path.stat().st_size for path in paths[2::2])
    assert ship(URL, "--delete", "--disk-budget", room, exit_code=2)["over_budget"] == 4
    assert left() == paths[2::2]
    s3.failing = None
    ship(URL, "--delete")
    triaged = json.loads(cli("triage", "--dir", URL, "--format", "json").stdout)
    [group] = triaged["groups"]
    assert (triaged["calls"], group["calls"], group["trace_id"]) == (6, 3, "00000002" * 2)


def test_a_sidecar_waits_for_an_open_call_and_meanwhile_stores_it_as_cut_off(sql, monkeypatch):
    whole = (path := write_call(healthy(), 1)).read_bytes()
    path.write_bytes(b"".join(whole.splitlines(keepends=True)[:5]))
    shipper = Shipper(Path("traces"), FolderStore(Path("out")), Policy(True, 0), Settings())
    (stop := following.Stop()).ask(waits_for_calls=False)
    assert (following.follow(shipper, stop).open, shipped()) == (1, [])
    query, seen = "SELECT outcome, finished, kept FROM sessions", []

    def meanwhile(_):
        seen.extend(sql(query, "--dir", "out"))
        path.write_bytes(whole)

    monkeypatch.setattr(
        following, "time", SimpleNamespace(sleep=meanwhile, monotonic=time.monotonic)
    )
    monkeypatch.setattr(following, "SETTLE_S", 0)
    stop.ask(waits_for_calls=True)
    assert (following.follow(shipper, stop).open, left()) == (0, [])
    seen += sql(query, "--dir", "out")
    assert [tuple(row.values()) for row in seen] == [
        ("cut_off", False, True),
        ("completed", True, True),
    ]
    assert unzipped(shipped()[0].read_bytes()) == whole


def test_a_sidecar_does_not_leave_while_a_call_is_between_connections(sql, monkeypatch):
    log = healthy()
    part2 = len(log.lines) + 1
    first = write_call(log.on(2).setup(STANDARD).close("server", 1011), 1, part2=part2)
    (later := first.with_suffix(".part2.jsonl")).rename("later")
    now = [0.0]

    def sleep(seconds):
        now[0] += seconds
        if now[0] == 1:
            Path("later").rename(later)

    monkeypatch.setattr(following, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: now[0]))
    (stop := following.Stop()).ask(waits_for_calls=True)
    shipper = Shipper(Path("traces"), FolderStore(Path("out")), Policy(True), Settings())
    following.follow(shipper, stop)
    assert sql("SELECT outcome FROM sessions", "--dir", "out") == [{"outcome": "dropped"}]


def test_one_refused_object_is_no_outage(ship, s3):
    paths = [write_call(dropped(), number) for number in range(3)]
    s3.denies = lambda method, key: paths[0].name in key
    assert ship(URL, "--delete", exit_code=2) == {"shipped": 2, "refused": 1, "waiting": 1}
    assert (left(), len(s3.rows())) == (paths[:1], 1)


def test_it_needs_only_the_rights_to_put_and_to_get(ship, s3, monkeypatch):
    """S3 then refuses a listing, a deletion, and a request for a key that is not there."""
    monkeypatch.setattr(rows, "FEWEST_MERGED", 2)
    s3.denies = lambda method, key: method != "PUT" and key not in s3.objects
    for number in range(3):
        write_call(dropped(), number)
        assert ship(URL, "--delete") == {"shipped": 1}
    assert len(s3.rows()) == 3
    s3.denies = lambda method, key: False
    write_call(dropped(), 3)
    ship(URL)
    assert len(s3.rows()) == 1


def test_a_failing_upload_is_retried_by_one_layer(s3, monkeypatch):
    monkeypatch.setitem(objects._RETRY, "max_retries", 2)
    s3.failing = "after"
    with pytest.raises(objects.StoreError):
        CloudStore(URL).write("key", b"", replace=True)
    assert len(s3.uploads) == 3


def test_counts_that_an_earlier_release_had_yet_to_send_are_sent(ship, sql):
    counts = next(Path(__file__).parents[1].glob("bucket/first_release/*-01/*.gz"))
    [call] = json.loads(gzip.decompress(counts.read_bytes()))["calls"]
    Path("traces/.tracekit-ship").mkdir(parents=True)
    with closing(sqlite3.connect("traces/.tracekit-ship/journal.sqlite")) as db, db:
        db.execute("CREATE TABLE counts (target, trace_id, day, record)")
        row = FolderStore(Path("out")).identity, call["trace_id"], "2026-03-01", json.dumps(call)
        db.execute("INSERT INTO counts VALUES (?, ?, ?, ?)", row)
    ship("out")
    assert sql("SELECT tokens, kept FROM sessions", "--dir", "out") == [
        {"tokens": 1000, "kept": False}
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["http://127.0.0.1/calls"], "expected s3://BUCKET/PREFIX"),
        (["s3://"], "expected s3://BUCKET/PREFIX"),
        ([""], "expected s3://BUCKET/PREFIX"),
        (["traces/out"], "inside the trace folder"),
        (["out", "--sample", "5"], "from 0 to 1"),
        (["out", "--sample", "nan"], "from 0 to 1"),
        (["out", "--disk-budget", "lots"], "500MB"),
        (["out", "--dir", "nowhere"], "no such folder"),
        (["out", "--dir", URL], "needs a folder"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_deleted(arguments, cause, cli):
    path = write_call(healthy(), 1)
    result = cli("ship", "--delete", *arguments)
    assert (result.exit_code, cause in result.stderr, path.exists()) == (2, True, True)
