"""Files of rows: merging them, remaking them, and reading those of other releases."""

import gzip
import json
import shutil
from pathlib import Path

import duckdb
import pytest

import tracekit
from tests.bucket.s3 import URL
from tests.index.calls import billed, dropped, healthy, write_call
from tests.logs import ROOT
from tracekit.bucket import layout
from tracekit.bucket.cache import Bucket
from tracekit.bucket.layout import RowsName
from tracekit.index import row_files
from tracekit.index.merging import Merger
from tracekit.index.progress import Progress

# Written by `tracekit ship` at e7f2ab2, from synthetic calls. Never regenerate it. Calls 0 to 2
# were kept, 1 in two files. Calls 3 to 5 were sampled out, and a late mark followed the last.
FIRST_RELEASE = Path(__file__).with_name("first_release")
COUNTS = "SELECT (SELECT count(*) FROM sessions), (SELECT count(*) FROM tool_calls)"


@pytest.fixture
def three_files(s3, cli):
    for number in range(3):
        write_call(billed(healthy(wait=1500)), number, hours=number)
        cli("ship", URL, "--delete", "--sample", int(number == 0))
    return s3.rows()


def merge():
    bucket = Bucket(URL)
    return Merger(bucket.store, bucket.erasures, Progress()).merge(
        "2026-03-01", bucket.row_files, 10**7
    )


def counts():
    with tracekit.connect(URL) as db:
        return db.sql(COUNTS).fetchall()[0]


def test_a_merge_that_stops_half_way_repeats_no_row_and_the_next_tidies_up(three_files, s3):
    s3.denies = lambda method, key: method == "POST"
    with pytest.raises(tracekit.TracekitError):
        merge()
    assert (len(s3.rows()), counts()) == (4, (3, 3))
    assert s3.rows()[:3] == three_files  # the merged one sorts last
    s3.denies = lambda method, key: False
    assert (merge(), counts()) == (4, (3, 3))
    Path("rows.parquet").write_bytes(s3.objects[s3.rows()[0]])
    assert duckdb.sql("SELECT count(*) FROM 'rows.parquet'").fetchall() == [(3,)]


def test_a_reader_gets_everything_though_a_merge_comes_between_its_steps(
    three_files, s3, monkeypatch
):
    def merge_first(bucket, *arguments, real=row_files.cached):
        if len(s3.rows()) > 1:
            merge()
        return real(bucket, *arguments)

    monkeypatch.setattr(row_files, "READ_WHOLE", 0)
    earlier = tracekit.connect(
        URL,
    )
    monkeypatch.setattr(row_files, "cached", merge_first)
    assert earlier.sql(COUNTS).fetchall() == [(3, 3)]
    assert len(s3.rows()) == 1


def test_of_a_large_file_only_the_tables_asked_for_are_fetched(s3, cli, sql, monkeypatch):
    write_call(healthy(args={"values": list(range(15_000))}), 1)
    cli("ship", URL)
    monkeypatch.setattr(row_files, "READ_WHOLE", 0)
    s3.sent = 0
    assert sql("SELECT calls FROM sessions WHERE model = 'gemini-3.8-live'", "--dir", URL) == [
        {"calls": 1}
    ]
    assert s3.sent < len(s3.objects[s3.rows()[0]]) / 4
    assert (
        len(json.loads(cli("ls", "--dir", URL, "--value", 14_999, "--format", "json").stdout)) == 1
    )


def test_index_remakes_the_rows_of_kept_calls_with_other_settings(three_files, s3, cli, sql):
    def index():
        found = json.loads(cli("index", "--dir", URL, "--format", "json").stdout)
        return found["read"], found["stored"]

    query = "SELECT trace_id, rule, checked_by FROM findings JOIN sessions USING (trace_id)"
    assert (index(), len(s3.rows())) == ((0, 0), 1)
    Path("pyproject.toml").write_text("[tool.tracekit.thresholds]\nslow-call = 1000")
    assert sql(query, "--dir", URL) == []
    assert [index(), index()] == [(1, 1), (0, 0)]
    shutil.rmtree("cache"), Path("pyproject.toml").unlink()
    assert [*sql(query, "--dir", URL)[0].values()] == ["0" * 16, "slow-call", tracekit.__version__]
    assert counts() == (3, 3)


def test_a_file_with_other_columns_is_read_and_keeps_them_through_a_merge(three_files, s3):
    for key in three_files[:2]:
        Path("old").write_bytes(s3.objects.pop(key))
        columns = "7 AS new, * EXCLUDE (sdk, waits_rows)"
        columns += " REPLACE ([{name: 'x', new: 1}] AS tool_calls_rows)"
        duckdb.sql(f"COPY (SELECT {columns} FROM read_parquet('old')) TO 'new' (FORMAT parquet)")
        data = Path("new").read_bytes()
        s3.put(RowsName.of(key)._replace(schema="0" * 8, digest=layout.digest(data)).key, data)
    assert (merge(), counts()) == (2, (3, 3))
    assert tracekit.connect(URL).sql("SELECT count(DISTINCT path) FROM waits").fetchall() == [(1,)]
    Path("merged").write_bytes(s3.objects[s3.rows()[-1]])
    assert duckdb.sql("SELECT new FROM read_parquet('merged')").fetchall() == [(7,), (7,)]


def test_a_bucket_of_the_first_release_reads_whole_before_and_after_index(
    s3, cli, sql, monkeypatch
):
    monkeypatch.setenv(
        "TRACEKIT_DIGEST_KEY",
        (ROOT / "tests/compatibility/v1/throwaway-keys/digest.key").read_text(),
    )
    for path in FIRST_RELEASE.glob("*/*"):
        s3.put(f"voice/{path.relative_to(FIRST_RELEASE)}", path.read_bytes())
    write_call(dropped(), 6, hours=3)
    cli("ship", URL)
    for migrated in (False, True):
        s3.downloads.clear()
        query = "SELECT list(tokens ORDER BY trace_id) AS n"
        query += " FROM (FROM sessions UNION ALL FROM sampled_out())"
        assert sql(query, "--dir", URL) == [{"n": [1000, 1000, None, 1000, 1000, 1000, None]}]
        assert any(".jsonl" in key for key in s3.downloads) != migrated
        triaged = json.loads(cli("triage", "--dir", URL, "--format", "json").stdout)
        assert (triaged["calls"], [one["calls"] for one in triaged["groups"]]) == (7, [2])
        assert (
            "an earlier release sampled out 3 calls"
            in cli("sql", "slowest-tools", "--dir", URL).stderr
        )
        assert "lookup" in cli("show", "00000001", "--dir", URL).stdout
        assert "their rules may differ" in cli("triage", "--dir", URL).stderr
        assert cli("index", "--dir", URL).exit_code == 0
        shutil.rmtree("cache")
    result = cli("prune", "--dir", URL, "--value", "c-1", "--value", "c-3")
    assert (result.exit_code, "Deleted 1 trace and the record of 1" in result.stderr) == (2, True)
    assert "2 calls: --value cannot search" in result.stderr


@pytest.mark.parametrize(
    "wrong", [{"tags": None}, {"errors": None}, {"faults": [{}]}, {"started_at": "junk"}]
)
def test_a_malformed_file_of_counts_is_named_and_the_other_is_read(wrong, cli):
    shutil.copytree(FIRST_RELEASE, "out", ignore=shutil.ignore_patterns("*.zst"))
    path = next(Path("out").glob("*-02/*.gz"))
    stored = json.loads(gzip.decompress(path.read_bytes()))
    stored["calls"][0] |= wrong
    path.write_bytes(gzip.compress(json.dumps(stored).encode()))
    result = cli("ls", "--dir", "out")
    assert (result.exit_code, f"skipped {path}: " in result.stderr) == (2, True)
    assert "00000003" * 2 in result.stdout
