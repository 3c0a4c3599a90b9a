from pathlib import Path

import pyarrow.dataset

import tracekit
from tests.index.fleet import on_disk
from tests.logs import STANDARD, Log, imported
from tracekit.index.tables import TABLES


def read(folder):
    return pyarrow.dataset.dataset(folder, partitioning="hive").to_table().to_pylist()


def test_a_second_library_reads_every_table_by_date(cli, overlapping, seal_to):
    imported(overlapping.write(), seal_to=seal_to)
    Log(STANDARD).write("traces/undated.jsonl")
    assert cli("export", "parquet", "--out", "out").exit_code == 0
    db = tracekit.connect()
    for table in TABLES:
        rows = read(f"out/{table.name}")
        assert list(rows[0]) == [*(column.name for column in table.columns), "date"]
        assert [(len(rows),)] == db.execute(f"SELECT count(*) FROM {table.name}").fetchall()
    sessions = {one["date"]: one["tags"] for one in read("out/sessions")}
    assert sessions == {"2027-01-05": [("task", "refund")], None: []}
    assert sorted(call["duration_ms"] for call in read("out/tool_calls")) == [500, 610]
    assert "Quokka" not in on_disk("out")
    assert not [
        path for path in (Path("out"), *Path("out").rglob("*")) if path.stat().st_mode & 0o77
    ]


def test_chosen_files_from_anywhere(cli, overlapping):
    Log(STANDARD).write("traces/other.jsonl")
    path = overlapping.write("elsewhere/log.jsonl").absolute()
    assert cli("export", "parquet", path).exit_code == 0
    assert [one["path"] for one in read("parquet/sessions")] == [str(path)]
    assert "Quokka" not in on_disk("parquet")


def test_a_folder_with_something_in_it_is_left_alone(cli, overlapping):
    path = overlapping.write("traces/log.jsonl")
    result = cli("export", "parquet", "--out", "traces")
    assert (result.exit_code, "not empty" in result.stderr) == (2, True)
    assert list(Path("traces").iterdir()) == [path]
