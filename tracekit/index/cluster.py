"""The same jobs on Dask.

For a folder only names travel, and the workers read and write the folder itself. For a bucket no
disk is shared: each worker downloads its own traces, and sends back the Parquet.
"""

import logging
import tempfile
from collections.abc import Generator
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracekit.bucket.objects import write_private
from tracekit.errors import TracekitError
from tracekit.index.part import Built, Job, build

_CONNECT_S = 10
_FIRST_WORKER_S = 120  # time for a cluster that scales up on demand


def run(address: str, jobs: list[Job]) -> Generator[Built, None, None]:
    """The results, as they come. Dask runs the job of a lost worker again elsewhere."""
    dask = _distributed()
    try:
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise TracekitError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        # Nothing else holds the futures, so the cluster frees each result once it has been taken.
        results = dask.as_completed(
            client.map(_work, jobs, pure=False), loop=client.loop, with_results=True
        )
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
            for _, result in results:
                if isinstance(result, BaseException):
                    raise result
                built, files = result
                if files is not None:
                    built = replace(built, draft=Path(tempfile.mkdtemp(dir=jobs[0].drafts)))
                    for name, data in files.items():
                        write_private(built.draft / name, data)
                yield built
        except TracekitError:
            raise
        except (Exception, CancelledError) as error:  # anything can come back from a worker
            raise TracekitError(f"the cluster failed: {type(error).__name__}: {error}") from None


def _work(job: Job) -> tuple[Built, dict[str, bytes] | None]:
    if job.url is None:
        return build(job), None
    with tempfile.TemporaryDirectory(prefix="tracekit-") as own:
        built = build(replace(job, folder=Path(own, "traces"), drafts=Path(own)))
        return built, {file.name: file.read_bytes() for file in built.draft.iterdir()}


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise TracekitError(
            "--cluster needs Dask: install tracekit with its `cluster` extra"
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    return distributed
