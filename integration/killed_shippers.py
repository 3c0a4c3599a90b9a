"""For each line of input, runs two `tracekit ship ARGUMENTS` at once and kills them at work.

The kill comes while they upload traces, send rows or merge them.

They are forked, since 200 starts of Python would take most of the time.
"""

import os
import random
import signal
import sys
import time

import genai_prices.data  # noqa: F401
import obstore.store  # noqa: F401

from tracekit.cli import main, ship  # noqa: F401
from tracekit.ship import rows, shipper


def start():
    """Returns when the shipper begins to upload, or in an outage to try."""
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        return pid, reading

    def announced(*arguments, store_all=shipper.Shipper._store_all):
        os.write(writing, b".")
        return store_all(*arguments)

    shipper.Shipper._store_all = announced
    rows.FEWEST_MERGED = 2
    try:
        main(["ship", *sys.argv[1:]])
    finally:
        os._exit(0)


dice = random.Random(0)
for _ in sys.stdin:
    killed = 0
    for pid, pipe in [start(), start()]:
        os.read(pipe, 1)
        time.sleep(dice.expovariate(1 / dice.choice([0.02, 0.2])))
        os.kill(pid, signal.SIGKILL)
        killed += os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        os.close(pipe)
    print(killed, flush=True)
