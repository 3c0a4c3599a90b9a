"""Jobs on every core of this machine.

`multiprocessing` will not do: forking is unsafe beside DuckDB's threads, spawning runs the user's
script again when `tracekit.connect` is at its top level, and its workers outlive a killed parent.
These read jobs from a pipe, and end when it closes.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from queue import SimpleQueue

from tracekit.errors import TracekitError
from tracekit.index.part import Built, Job, build


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run(jobs: list[Job]) -> Generator[Built, None, None]:
    """The results, as they come."""
    count = min(cores(), len(jobs))
    if count < 2:
        yield from map(build, jobs)
        return
    workers = [_start() for _ in range(count)]
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def send(job: Job) -> Built:
        worker = idle.get()
        try:
            return _ask(worker, job)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(count)
    try:
        for future in as_completed([pool.submit(send, job) for job in jobs]):
            yield future.result()
    finally:
        for worker in workers:
            worker.kill()
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            with suppress(BrokenPipeError), worker:
                pass


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        process_group=0,  # Ctrl-C is the parent's to handle
    )


def _ask(worker: subprocess.Popen[bytes], job: Job) -> Built:
    assert worker.stdin and worker.stdout
    try:
        pickle.dump(job, worker.stdin)
        worker.stdin.flush()
        answer: Built | Exception = pickle.load(worker.stdout)
    except (EOFError, BrokenPipeError):
        raise TracekitError(f"an index worker ended with status {worker.wait()}") from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _serve() -> None:
    with suppress(EOFError, BrokenPipeError), open(1, "wb", closefd=False) as answers:
        while True:
            job = pickle.load(sys.stdin.buffer)
            answer: Built | Exception
            try:
                answer = build(job)
            except (TracekitError, OSError) as error:
                answer = error
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
