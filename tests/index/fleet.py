"""Folders of traces, and looking into an index."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet

from tests.logs import CASES, SAMPLES
from tracekit.index.connection import open_index
from tracekit.index.progress import Progress
from tracekit.index.store import FOLDER
from tracekit.index.tables import TABLES

INDEX = Path("traces", FOLDER)


def known_sessions(folder="traces"):
    shutil.copytree(SAMPLES / "traces", folder, ignore=shutil.ignore_patterns(".*"))
    for path in CASES.glob("*.jsonl*"):
        shutil.copy(path, folder)


def rows(db):
    return {
        table.name: sorted(db.execute(f"FROM {table.name}").fetchall(), key=repr)
        for table in TABLES
    }


def indexed_rows():
    with open_index(Path("traces"), Progress()) as db:
        return rows(db)


def rebuilt_rows():
    """From nothing, and leaving the folder's own index alone."""
    files = [path for path in sorted(Path("traces").rglob("*.jsonl*")) if FOLDER not in path.parts]
    with open_index(Path("traces"), Progress(), only=files) as db:
        return rows(db)


def on_disk(folder=INDEX):
    """Everything in a folder as text, with Parquet decompressed."""
    return "".join(
        str(pyarrow.parquet.ParquetFile(path).read().to_pylist())
        if ".parquet" in path.name
        else path.read_text(errors="replace")
        for path in Path(folder).rglob("*")
        if path.is_file()
    )


def start(*args, prelude=""):
    """The command in a process of its own, where a job is a trace or two."""
    program = (
        "from tracekit import workers\nfrom tracekit.index import refresh\n"
        "refresh.SMALLEST_JOB, workers.cores = 1, lambda: 2\n"
        f"{prelude}\n"
        "from tracekit.cli import main; main()"
    )
    return subprocess.Popen(
        [sys.executable, "-c", program, *args],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found
