"""The same jobs on Dask. Only names travel: workers read and write the shared folder."""

import logging
from collections.abc import Generator
from concurrent.futures import CancelledError
from typing import Any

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
        futures = client.map(build, jobs, pure=False)
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
            for _, built in dask.as_completed(futures, loop=client.loop, with_results=True):
                if isinstance(built, BaseException):
                    raise built
                yield built
        except TracekitError:
            raise
        except (Exception, CancelledError) as error:  # anything can come back from a worker
            raise TracekitError(f"the cluster failed: {type(error).__name__}: {error}") from None


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise TracekitError(
            "--cluster needs Dask: install tracekit with its `cluster` extra"
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    return distributed
