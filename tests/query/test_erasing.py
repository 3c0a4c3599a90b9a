import gzip
import json
import shutil
from pathlib import Path

import pytest

import tracekit
from tests.bucket.s3 import URL
from tests.index.calls import START, dropped, healthy, write_call
from tests.index.fleet import on_disk
from tests.logs import STANDARD, Log
from tracekit.bucket.cache import Bucket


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
    files = {str(path): path.read_bytes() for path in Path().rglob("*.*z*")} | s3.objects
    assert not [name for name in files if "00000001" in name]
    counts = b"".join(gzip.decompress(files[name]) for name in files if name.endswith(".gz"))
    index = on_disk(Bucket(URL).index if dest == URL else "out/.tracekit-index")
    assert "doomed" not in index + counts.decode() and b"stays" in counts
    assert json.loads(cli("triage", "--dir", dest, "--format", "json").stdout)["calls"] == 2


def test_old_calls_leave_a_bucket_without_being_downloaded(s3, cli):
    days_since = (START.now(START.tzinfo) - START).days
    write_call(dropped(), 1)
    young = write_call(dropped(), 2, hours=24 * (days_since - 1))
    cli("ship", URL)
    s3.put("voice/mine.jsonl", Log(STANDARD).write().read_bytes())
    assert cli("prune", "--dir", URL, "--older-than", "30d").stderr == "Deleted 1 trace.\n"
    assert [Path(key).name for key in s3.objects] == [f"{young.name}.zst", "mine.jsonl"]
    assert s3.downloads == ["voice/mine.jsonl"]


@pytest.mark.parametrize("arguments", [[], ["--limit", "5"], ["--value", ""], ["--tag", ""]])
def test_it_never_deletes_everything_unasked(arguments, cli):
    path = write_call(healthy(), 1)
    assert (cli("prune", *arguments).exit_code, path.exists()) == (2, True)
