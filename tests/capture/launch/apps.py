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


def raw_client(code):
    """It has `socket`, a WebSocket to the base URL. It starts far sooner than the SDK."""
    connecting = (
        "import json, os, time; from websockets.sync.client import connect\n"
        "socket = connect(os.environ['GOOGLE_GEMINI_BASE_URL'].replace('http', 'ws'))\n"
    )
    return python(connecting + code)


def stand_ins(sources):
    """Modules in the working folder, which a child imports in place of the real ones."""
    for name, source in ({"google.genai.__init__": ""} | sources).items():
        path = Path(name.replace(".", "/") + ".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)


def start(*argv, environment=()):
    env = {**os.environ, **dict(environment)}
    return asyncio.create_subprocess_exec(*argv, env=env, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)


async def finish(process):
    """The pipes close only when everything that the process started has ended."""
    stdout, stderr = await asyncio.wait_for(process.communicate(), 120)
    return Result(process.returncode, stdout.decode(), stderr.decode())


async def run(*argv, environment=()):
    return await finish(await start(*argv, environment=environment))
