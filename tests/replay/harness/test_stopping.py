"""A signal stops tracekit and all that it started, whatever either is doing."""

import signal
import subprocess
import sys

import psutil
import pytest

# The child leaves its group and ignores the signal, and the job never lets its loop run.
PROGRAM = """
import asyncio, subprocess, sys
from tracekit.replay.harness import stopping

async def job():
    deaf = ["sh", "-c", "trap '' TERM INT; echo $$; exec sleep 600"]
    subprocess.Popen(deaf, start_new_session=True)
    while sys.argv[1] == "busy":
        pass
    await asyncio.sleep(600)

stopping._PATIENCE = 0.2
stopping.run(job())
"""


@pytest.mark.waits
@pytest.mark.parametrize("job", ["busy", "waiting"])
def test_a_signal_ends_everything(job):
    with subprocess.Popen([sys.executable, "-c", PROGRAM, job], stdout=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stdout.readline()))
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
        assert process.stdout.read() == b""  # the child held it open
    assert not child.is_running() or child.status() != psutil.STATUS_SLEEPING
