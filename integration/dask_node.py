"""A Dask scheduler, or with an address a worker, that binds and dials loopback only.

Without an explicit host, Dask looks for its own address by dialling a public one.
"""

import asyncio
import sys
from pathlib import Path

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def only_loopback(event, args):
    if event in ("socket.connect", "socket.bind") and isinstance(args[1], tuple):
        assert args[1][0] == "127.0.0.1", args[1]


def hang_once_midway():
    """While there is a file named `hang`, a worker that takes it stops inside its job."""
    import os
    import threading

    from tracekit.index.parquet_writer import RowFile

    def finish(self, *args, real=RowFile.finish):
        real(self, *args)
        try:
            Path("hang").rename(f"hanging-{os.getpid()}")
        except FileNotFoundError:
            return
        threading.Event().wait()

    RowFile.finish = finish


async def main(address=None):
    from distributed import Scheduler, Worker

    hang_once_midway()
    node = Worker(address, nthreads=1, **LOOPBACK) if address else Scheduler(port=0, **LOOPBACK)
    async with node:
        print(node.address, flush=True)
        await node.finished()


if __name__ == "__main__":
    sys.addaudithook(only_loopback)
    asyncio.run(main(*sys.argv[1:]))
