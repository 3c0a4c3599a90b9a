"""Running real commands."""

import asyncio
import os
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

APP = (sys.executable, str(Path(__file__).with_name("app.py")))
RECORD = (sys.executable, "-m", "tracekit", "record")


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str


def python(code):
    return (sys.executable, "-u", "-c", code)


def start(*argv, environment=()):
    env = {**os.environ, **dict(environment)}
    return asyncio.create_subprocess_exec(*argv, env=env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)


async def finish(process):
    """The pipes close only when everything that the process started has ended."""
    stdout, stderr = await asyncio.wait_for(process.communicate(), 120)
    return Result(process.returncode, stdout.decode(), stderr.decode())


async def run(*argv, environment=()):
    return await finish(await start(*argv, environment=environment))
