"""`triage --by release` and `why ID` on a day of a million calls in MinIO, with an empty cache.

The rows are those of synthetic one-minute calls, each with its own id, time, tags and figures, in
files of the size that `index` leaves. One call in twenty has a fault. One in ten is kept, as with
`--sample 0.05`, and has an object for the listing to find. Each command runs once, as a whole
process, through a relay that counts its requests and the bytes that come back.
"""

import os
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import duckdb
import orjson

from benchmarks.calls import EVENTS_PER_MINUTE, write_trace
from benchmarks.minio import Minio
from benchmarks.rows import Row
from tests.index.calls import answers_twice, dropped, raises, tool_fails, write_call
from tracekit.bucket import ids
from tracekit.bucket.erasures import Erasures
from tracekit.bucket.objects import CloudStore
from tracekit.index import database, row_files
from tracekit.index.merging import Merger
from tracekit.index.progress import Progress
from tracekit.settings import Settings
from tracekit.ship.calls import CheckedCall
from tracekit.ship.upload import upload

CALLS = 1_000_000
DAY = "2026-12-01"
_KINDS = 2500  # more than a row group holds, so that they compress no better than real calls
_PER_FILE = 25_000
_MEASURE = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory: float
    downloaded: float
    requests: int


def run(scratch: Path) -> list[Row]:
    minio = Minio(scratch)
    minio.start()
    try:
        minio.put("calls")
        os.environ.update(AWS_ENDPOINT_URL=minio.endpoint, AWS_REGION="us-east-1")
        os.environ.update(AWS_ACCESS_KEY_ID="dummy-user", AWS_SECRET_ACCESS_KEY="dummy-password")
        db = _kinds(scratch)
        urls = (_fill(minio, db, scratch, calls) for calls in (CALLS // 10, CALLS))
        tenth, whole = (_measure(minio, scratch, url) for url in urls)
    finally:
        minio.stop()
    units = "s", "s", "MB", "MB", "requests"
    rows = [
        Row(f"`{name}`, a million calls against a tenth: {what}", many, few, unit, None)
        for name in whole
        for what, many, few, unit in zip(Cost._fields, whole[name], tenth[name], units, strict=True)
    ]
    for name, cost in whole.items():
        rows.append(Row(f"`{name}` memory, against 1 GB", cost.memory, 1000, "MB", 1))
        rows.append(Row(f"`{name}` time, against a minute", cost.seconds, 60, "s", 1))
    return rows


def _kinds(scratch: Path) -> duckdb.DuckDBPyConnection:
    """A table of different records, made from a few real ones by moving their figures about."""
    dice = random.Random(0)
    healthy = [write_trace(scratch / f"{n}.jsonl", EVENTS_PER_MINUTE, n) for n in range(8)]
    logs = raises(), dropped(), answers_twice(), tool_fails()
    faulty = [write_call(log, number, scratch) for number, log in enumerate(logs)]
    real = {path: CheckedCall.read([path], Settings()).record for path in (*healthy, *faulty)}

    def varied(value: object, name: str = "") -> object:
        if isinstance(value, dict):
            return {key: varied(child, key) for key, child in value.items()}
        if isinstance(value, list):
            return [varied(child, name) for child in value]
        if isinstance(value, float):
            return round(value * dice.uniform(0.7, 1.3), 6 if "usd" in name else 1)
        return dice.getrandbits(63) if name == "value" else value

    chosen = (dice.choice(faulty if n % 20 == 0 else healthy) for n in range(_KINDS))
    lines = [orjson.dumps(varied(real[path]) | {"generation": n}) for n, path in enumerate(chosen)]
    db = duckdb.connect()
    row_files.write_lines(db, [lines], scratch / "kinds")
    return db.execute(f"CREATE TABLE kinds AS FROM {database.read_parquet([scratch / 'kinds'])}")


def _fill(minio: Minio, db: duckdb.DuckDBPyConnection, scratch: Path, calls: int) -> str:
    """Gives the URL of a day with so many calls."""
    store = CloudStore(url := f"s3://calls/{calls}")
    key = upload(store, write_trace(scratch / "call.jsonl", 3 * EVENTS_PER_MINUTE))
    ids.publish(store, key)
    stored = minio.folder / "calls" / str(calls)
    store.write("stand-in", b"")
    for first in range(0, calls, _PER_FILE):
        row_files.write(db, _some(first, calls), path := scratch / "rows")
        Merger(store, Erasures(store), Progress()).add(DAY, path, level=1)
        # MinIO keeps a small object as one file that does not hold its name, so copies are quick.
        kept = f"SELECT call FROM {database.read_parquet([path])} WHERE generation % 10 = 0"
        for (name,) in db.execute(kept).fetchall():
            (folder := stored / DAY / f"{name}.jsonl.zst").mkdir()
            shutil.copyfile(stored / "stand-in/xl.meta", folder / "xl.meta")
    return url


def _measure(minio: Minio, scratch: Path, url: str) -> dict[str, Cost]:
    commands = {"triage --by release": "triage --by release", "why ID": f"why {0:016x}"}
    return {
        name: _cost(minio, scratch, *line.split(), "--dir", url) for name, line in commands.items()
    }


def _some(first: int, calls: int) -> str:
    return f"""
        SELECT * EXCLUDE (n, id, began, luck) REPLACE (
            id AS trace_id, began AS started_at, strftime(began, '%Y%m%dT%H%M%S-') || id AS call,
            MAP {{
                'release': if(n < {calls / 2}, '1.4', '1.5'), 'region': 'r' || hash(id) % 6,
                'customer': 'c-' || hash(n) % 200000
            }} AS tags,
            reply_ms * luck AS reply_ms, answer_ms * luck AS answer_ms, cost_usd * luck AS cost_usd,
            duration_ms * luck AS duration_ms, last_ms * luck AS last_ms,
            connection_ms * luck AS connection_ms
        ) FROM (
            SELECT kinds.*, {first} + turn * {_KINDS} + generation AS n,
                md5(n::VARCHAR)[:16] AS id,
                TIMESTAMP '{DAY}' + to_milliseconds(n * 86400000 // {calls}) AS began,
                0.9 + hash(id) % 20000 / 1e5 AS luck
            FROM kinds, range({_PER_FILE // _KINDS}) turns(turn)
        )
    """


def _cost(minio: Minio, scratch: Path, *arguments: str) -> Cost:
    shutil.rmtree(scratch / "cache", ignore_errors=True)
    with _Relay(minio.port) as relay:
        own = {"XDG_CACHE_HOME": str(scratch / "cache"), "AWS_ENDPOINT_URL": relay.endpoint}
        command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, "-m", "tracekit"]
        began = time.perf_counter()
        output = subprocess.check_output([*command, *arguments], env=os.environ | own)
        code, cpu_seconds, peak = map(float, output.split())
    assert code == 0, arguments
    memory = peak / (1e6 if sys.platform == "darwin" else 1e3)
    return Cost(
        time.perf_counter() - began, cpu_seconds, memory, sum(relay.sizes) / 1e6, len(relay.asked)
    )


class _Relay:
    def __init__(self, port: int) -> None:
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.sizes: list[int] = []
        self.asked: list[bytes] = []

    def __enter__(self) -> "_Relay":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self._port))
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket, is_request: bool) -> None:
        with suppress(OSError), sink:
            while data := source.recv(1 << 20):
                if is_request:
                    self.asked += re.findall(rb" HTTP/1\.1\r\n", data)
                else:
                    self.sizes.append(len(data))
                sink.sendall(data)
