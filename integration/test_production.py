"""Shipping to a real MinIO and a real Prometheus, both on loopback, and triage at full size."""

import io
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet
import pytest
import zstandard

import tracekit
from benchmarks.minio import Minio, fetch, free_port
from tests.bucket.s3 import s3, use_endpoint  # noqa: F401
from tests.index.calls import dropped, healthy, write_call, write_releases
from tests.index.fleet import wait_until
from tests.logs import SAMPLES
from tracekit.bucket.cache import Bucket
from tracekit.bucket.objects import CloudStore

URL = "s3://calls/voice"
KILLS = 200


@contextmanager
def running(*command, **options):
    with Path("servers.log").open("a") as log:
        process = subprocess.Popen(
            list(map(str, command)), **{"stdout": log, "stderr": log} | options
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is missing; integration/run installs it")


@pytest.fixture
def minio(monkeypatch, tmp_path):
    server = Minio(tmp_path)
    use_endpoint(monkeypatch, server.endpoint)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    try:
        server.start()
        server.put("calls")
        yield server
    finally:
        server.stop()


def as_json(cli, *arguments, exit_code=0):
    result = cli(*arguments, "--format", "json")
    assert result.exit_code == exit_code, result.stderr
    return json.loads(result.stdout)


def test_kills_and_an_outage_leave_every_trace_and_every_row_in_the_bucket_once(minio, cli):
    faulty, numbers = {}, count()
    flags = "--delete", "--sample", "0"
    killer = sys.executable, Path(__file__).with_name("killed_shippers.py"), URL, *flags
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running(*killer, **pipes) as shippers:
        kills, down = 0, False
        while kills < KILLS:
            for _ in range(3):
                path = write_call(dropped(), next(numbers), "new", hours=kills)
                faulty[f"{path.name}.zst"] = path.read_bytes()
            write_call(healthy(), next(numbers), "new", hours=kills)
            Path("traces").mkdir(exist_ok=True)
            for path in Path("new").iterdir():
                path.rename(Path("traces", path.name))
            if down != (80 <= kills < 110):
                minio.start() if down else minio.stop()
                down = not down
            print(file=shippers.stdin, flush=True)
            kills += int(shippers.stdout.readline())
    as_json(cli, "ship", URL, *flags)
    assert not list(Path("traces").glob("*.jsonl"))
    assert [one["status"] for one in as_json(cli, "verify", "--dir", URL)] == ["ok"] * len(faulty)
    stored = {path.name: path.read_bytes() for path in Bucket(URL).folder.rglob("*.zst")}
    unzip = zstandard.ZstdDecompressor().decompressobj
    assert {name: unzip().decompress(data) for name, data in stored.items()} == faulty
    calls = next(numbers)
    query = """SELECT count(*), count(DISTINCT trace_id), (SELECT count(*) FROM tool_calls),
        (SELECT count(*) FROM findings), (SELECT count(*) FROM interactions) FROM sessions"""
    for _ in ("as shipped", "merged"):
        assert tracekit.connect(URL).sql(query).fetchall() == [
            (calls, calls, calls / 4, len(faulty), calls)
        ]
        triaged = as_json(cli, "triage", "--dir", URL)
        assert (triaged["calls"], triaged["groups"][0]["share"]) == (calls, 0.75)
        assert as_json(cli, "index", "--dir", URL)["stored"] == 0  # the shippers sent all rows
    assert stored_records() == calls


def stored_records():
    bucket = Bucket(URL)
    files = (io.BytesIO(bucket.store.read(one.key)) for one in bucket.row_files)
    return sum(pyarrow.parquet.read_metadata(file).num_rows for file in files)


def test_a_versioned_bucket_is_not_called_erased(minio, cli):
    enabled = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    minio.put("calls?versioning=", enabled)
    write_call(healthy(), 1, tags={"customer": "c-1"})
    cli("ship", URL)
    result = cli("prune", "--dir", URL, "--tag", "customer=c-1")
    assert (result.exit_code, "old versions of 1 call" in result.stderr) == (2, True)


def test_a_transfer_may_take_longer_than_thirty_seconds(s3):  # noqa: F811
    s3.put("voice/slow", b"data")
    s3.before = lambda method, key: time.sleep(33)
    store = CloudStore(URL)
    with ThreadPoolExecutor() as pool:
        read, written = pool.submit(store.read, "slow"), pool.submit(store.write, "new", b"data")
    assert (read.result(), written.result()) == (b"data", True)


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_ship_read_and_erase(scheme, minio, cli, monkeypatch):
    if scheme == "gs":
        # MinIO also answers Cloud Storage's XML requests, if they need no signature.
        anyone = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:*"]}
        anyone["Resource"] = ["arn:aws:s3:::calls", "arn:aws:s3:::calls/*"]
        minio.put("calls?policy=", json.dumps({"Version": "2012-10-17", "Statement": [anyone]}))
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", minio.endpoint)
        # It takes no notice of the header that makes an upload create-only there.
        monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "dummy")
    url = f"{scheme}://calls/voice"
    for number in range(4):
        write_call(healthy(args={"id": f"INV-{number}"}), number, hours=24 * number, part2=4)
    shutil.copytree("traces", "again")
    for folder in ("traces", "again"):
        assert as_json(cli, "ship", url, "--delete", "--dir", folder)["shipped"] == 4
    assert len(as_json(cli, "ls", "--dir", url, "--since", "2026-03-03")) == 2
    assert as_json(cli, "check", "--dir", url)["findings"] == []
    assert {one["status"] for one in as_json(cli, "verify", "--dir", url)} == {"ok"}
    assert len(as_json(cli, "prune", "--dir", url, "--value", "INV-2")) == 1
    assert len(Bucket(url).objects) == 6
    assert tracekit.connect(url).sql("SELECT count(*) FROM sessions").fetchall() == [(3,)]


def test_a_wrong_password_or_bucket_is_one_line_and_deletes_nothing(minio, cli, monkeypatch):
    path = write_call(healthy(), 1)
    for url, cause in (("s3://other", "NoSuchBucket"), (URL, "SignatureDoesNotMatch")):
        for command in (("ship", url, "--delete"), ("ls", "--dir", url)):
            result = cli(*command)
            assert (result.exit_code, path.exists()) == (2, True)
            assert cause in result.stderr.splitlines()[0]
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")


def test_dask_workers_remake_the_rows_from_the_bucket_itself(minio, cli, tmp_path):
    write_releases("traces", 50)
    cli("ship", URL)
    Path("pyproject.toml").write_text("[tool.tracekit.thresholds]\nslow-call = 500")
    node = sys.executable, "-P", Path(__file__).with_name("dask_node.py")
    own = os.environ | {"XDG_CACHE_HOME": "/dev/null", "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    with running(*node, stdout=subprocess.PIPE, env=own) as scheduler:
        address = scheduler.stdout.readline().decode().strip()
        with running(*node, address, env=own):
            assert as_json(cli, "index", "--dir", URL, "--cluster", address)["stored"] == 50
    shutil.rmtree(Bucket(URL).cache / "records")
    query = "SELECT * EXCLUDE (path) FROM findings ORDER BY trace_id, seq, rule"
    assert "slow-call" in str(as_json(cli, "sql", query))
    assert as_json(cli, "sql", query, "--dir", URL) == as_json(cli, "sql", query)
    assert not list(Bucket(URL).folder.iterdir())


def test_prometheus_scrapes_the_metrics_and_takes_the_alert_rules(minio):
    alerts = SAMPLES / "alerts.yml"
    subprocess.run([program("promtool"), "check", "rules", alerts], check=True)
    write_releases("traces", 100)
    metrics, server = (f"127.0.0.1:{free_port()}" for _ in range(2))
    job = {"job_name": "tracekit", "static_configs": [{"targets": [metrics]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    Path("prometheus.yml").write_text(json.dumps(config | {"rule_files": [str(alerts)]}))
    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"

    def value(query):
        answer = fetch(f"http://{server}/api/v1/query?query={quote(query)}")
        return (
            [float(one["value"][1]) for one in json.loads(answer)["data"]["result"]]
            if answer
            else []
        )

    ship = sys.executable, "-m", "tracekit", "ship", URL, "--follow", "--sample", "0.05"
    with (
        running(*ship, "--metrics-port", metrics.partition(":")[2]) as shipper,
        running(program("prometheus"), *flags, f"--web.listen-address={server}"),
    ):
        wait_until(lambda: value("sum(tracekit_traces_total)") == [100])
        assert value("sum(tracekit_calls_total)") == [100]
        errors = [one for one in tracekit.check("traces").findings if one.severity == "error"]
        assert value('sum(tracekit_findings_total{severity="error"})') == [len(errors)]
        assert (
            0.05
            < value("histogram_quantile(0.5, tracekit_tool_seconds_bucket{tool='lookup'})")[0]
            < 0.9
        )
        exposed = fetch(f"http://{metrics}/metrics")
        subprocess.run([program("promtool"), "check", "metrics"], input=exposed, check=True)
        shipper.terminate()
        assert shipper.wait(25) == 0


def test_triage_on_ten_thousand_calls(cli):
    write_releases("traces", 10_000)
    groups = as_json(cli, "triage", "--by", "release", exit_code=1)["groups"]
    assert [(one["rule"], one["change"]) for one in groups] == [
        ("call-unanswered", "same"),
        ("abnormal-close", "same"),
        ("duplicate-response", "new"),
    ]
    write_releases("twice", 4000, seed=1, new_fault=False)
    groups = as_json(cli, "triage", "twice", "--by", "release")["groups"]
    assert [one["change"] for one in groups] == ["same", "same"]
