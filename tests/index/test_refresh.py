import gc
import json
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracekit
from tests.index.fleet import INDEX, indexed_rows, known_sessions, on_disk, rebuilt_rows, rows
from tests.logs import CASES, SAMPLES, STANDARD, Log, imported
from tracekit.index import parquet_writer, records, refresh
from tracekit.index.connection import connect
from tracekit.index.refresh import forget
from tracekit.trace import limits

CONTENTS = [
    path.read_bytes()
    for path in sorted([*SAMPLES.glob("traces/*.jsonl"), *CASES.glob("re*.jsonl")])
]
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["add", "add", "append", "append", "delete"]),
        st.integers(0, 3),
        st.integers(0, len(CONTENTS) - 1),
        st.sampled_from([0.01, 0.3, 0.6, 1]),
    ),
    min_size=2,
    max_size=5,
)


def read_now(cli):
    return json.loads(cli("index", "--format", "json").stdout)["read"]


def checked(path):
    try:
        return tracekit.check(path).findings
    except tracekit.TracekitError:
        return []


@settings(max_examples=6)
@given(st.lists(STEPS, min_size=2, max_size=3))
def test_an_incremental_index_equals_a_rebuilt_one_and_check(tiny_jobs, tmp_path, rounds):
    with chdir(tempfile.mkdtemp(dir=tmp_path)):
        Path("traces/deep").mkdir(parents=True)
        whole = {}
        for steps in rounds:
            for action, slot, which, share in steps:
                path = Path("traces", "deep" * (slot % 2), f"{slot}.jsonl")
                if action == "delete":
                    path.unlink(missing_ok=True)
                elif action == "append" and path.exists():
                    with path.open("ab") as file:
                        rest = whole[path][file.tell() :]
                        file.write(rest[: int(len(rest) * share)])
                else:
                    whole[path] = CONTENTS[which]
                    path.write_bytes(whole[path][: int(len(whole[path]) * share)])
            incremental = indexed_rows()
        assert incremental == rebuilt_rows()
        found = [one for path in whole if path.exists() for one in checked(path)]
        assert sorted((row[-1], row[1], row[3], row[5]) for row in incremental["findings"]) == (
            sorted((one.path, one.rule, one.seq, one.message) for one in found)
        )


def test_only_what_changed_is_read(cli, sql):
    log = Log(STANDARD).user()
    for name in "abc":
        log.write(f"traces/{name}.jsonl")
    assert [read_now(cli), read_now(cli)] == [3, 0]
    log.say().write("traces/b.jsonl")
    Path("traces/c.jsonl").unlink()
    assert read_now(cli) == 1
    assert sql("SELECT list(events ORDER BY path) AS n FROM sessions") == [{"n": [3, 4]}]


def test_new_settings_or_a_new_version_rebuild_it(cli, sql, monkeypatch):
    Log(STANDARD).call().wait(5000).result().write("traces/a.jsonl")
    assert sql("SELECT rule FROM findings") == []
    Path("pyproject.toml").write_text("[tool.tracekit.thresholds]\nslow-call = 1000")
    assert sql("SELECT rule FROM findings") == [{"rule": "slow-call"}]
    assert read_now(cli) == 0
    monkeypatch.setattr(records, "__version__", "99")
    assert read_now(cli) == 1
    assert len(list(INDEX.glob("part-*"))) == 1


def test_a_bad_trace_is_named_each_time_and_leaves_no_rows(cli, sql, monkeypatch):
    monkeypatch.setattr(parquet_writer, "LONGEST_RUN", 1)
    good = imported(Log(STANDARD).user().write())
    Path("traces/empty.jsonl").touch()
    Path("traces/gone.jsonl").symlink_to("nowhere")
    Path("traces/loop.jsonl").symlink_to("loop.jsonl")
    os.mkfifo("traces/pipe.jsonl")
    Path("traces/newer.jsonl").write_text('{"event":"header","format":"tracekit","version":9}\n')
    with Log(STANDARD).user().say().write("traces/late.jsonl").open("a") as file:
        file.write('{"dir":"server","message":' + '{"a":' * 2 * limits.DEPTH + "1")
        file.write("}" * (2 * limits.DEPTH + 1) + "\n")
    for _ in range(2):
        result = cli("sql", "SELECT DISTINCT path FROM events")
        assert (result.exit_code, result.stdout.split()) == (0, ["path", str(good)])
        named = [line.split()[2] for line in result.stderr.splitlines() if "skipped" in line]
        bad = ("empty", "gone", "late", "loop", "newer", "pipe")
        assert named == [f"traces/{name}.jsonl:" for name in bad]
    with pytest.warns(UserWarning, match="skipped traces/"):
        connect().close()
    Log(STANDARD).write("traces/empty.jsonl")
    assert len(sql("FROM sessions")) == 2


@pytest.mark.parametrize("pattern", ["snapshot-*", "part-*/events.*"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{")])
def test_a_damaged_index_is_repaired(pattern, damage):
    imported(Log(STANDARD).user().write())
    before = indexed_rows()
    damage(next(INDEX.glob(pattern)))
    assert indexed_rows() == before


def test_small_parts_are_merged(sql, monkeypatch):
    monkeypatch.setattr(refresh, "_LOOSE_PARTS", 2)
    for number in range(4):
        Log(STANDARD).write(f"traces/{number}.jsonl")
        assert sql("SELECT count(*) AS n FROM events") == [{"n": 2 * number + 2}]
    gc.collect()
    indexed_rows()
    assert len(list(INDEX.glob("part-*"))) == 2


def test_a_connection_keeps_its_answers_while_the_index_moves_on():
    log = Log(STANDARD)
    log.write("traces/a.jsonl")
    early = connect("traces")
    before = rows(early)
    log.user().write("traces/a.jsonl")
    assert indexed_rows() != before
    assert rows(early) == before
    del early
    gc.collect()
    indexed_rows()
    assert len(list(INDEX.glob("part-*"))) == 1


def test_forget_leaves_no_byte_even_with_a_reader(cli):
    kept = imported(Log(STANDARD).call(name="kept_tool").write())
    doomed = imported(Log(STANDARD).call(name="doomed_tool").write())
    Path("traces/doomed-too.jsonl").write_text("not a trace")
    with pytest.warns(UserWarning):
        reader = connect()
    Log(STANDARD).write("traces/later.jsonl")
    assert read_now(cli) == 1
    assert "doomed_tool" in on_disk()
    gone = [doomed.absolute(), Path("traces/doomed-too.jsonl")]
    for path in gone:
        path.unlink()
    forget(Path("traces"))
    stored = on_disk()
    assert "doomed" not in stored
    assert doomed.stem not in stored
    assert kept.name in stored
    assert read_now(cli) == 0
    reader.close()


def test_prune_reaches_the_indexes_above_and_below_its_folder(cli):
    log = Log(STANDARD).call(name="doomed_tool")
    log.lines.insert(0, {"event": "header", "started_at": "2020-01-01T00:00:00Z"})
    os.utime(imported(log.write(), "all/traces/eu"), (0, 0))
    for folder in ("all", "all/traces", "all/traces/eu"):
        connect(folder).close()
    assert on_disk("all").count("doomed_tool") > 3
    assert cli("prune", "--older-than", "30d", "--dir", "all/traces").exit_code == 0
    assert "doomed_tool" not in on_disk("all")


def test_forget_makes_no_index():
    imported(Log(STANDARD).write()).unlink()
    forget(Path("traces"))
    assert not INDEX.exists()


def test_a_folder_that_cannot_be_written_is_queried_all_the_same(sql, monkeypatch):
    imported(Log(STANDARD).write())
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    assert len(sql("FROM sessions")) == 1
    assert not INDEX.exists()


def test_a_moved_folder_answers_as_a_new_one():
    known_sessions("old")
    connect("old").close()
    shutil.move("old", "traces")
    assert indexed_rows() == rebuilt_rows()


def test_no_extension_is_ever_downloaded():
    Path("traces").mkdir()
    setting = "SELECT current_setting('autoinstall_known_extensions')"
    assert tracekit.connect().execute(setting).fetchall() == [(False,)]
