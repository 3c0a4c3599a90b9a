"""A real command, forked for each script."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from tests.logs import STANDARD
from tests.replay.running import REFUND, problem
from tracekit.capture.recorder import options
from tracekit.replay.harness.forking import CannotFork, split_command
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.runner import Runner
from tracekit.replay.judge.findings import check, stopping
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.settings import Settings
from tracekit.trace.source import open_source

CLIENT = f"""
import asyncio, atexit, json, os, random, sys
from pathlib import Path
from google import genai
import state

os.environ["SETTING"] = "late" if "SETTING" in os.environ else "set"
import library, threaded
assert threaded.thread.is_alive()
state.runs += 1
how = Path("how").read_text()
seen = [state.runs, __name__, sys.argv[1:], library.setting, random.random(), sys.orig_argv[1:]]
atexit.register(lambda: Path("seen").write_text(json.dumps(seen)))

async def refund():
    await asyncio.sleep(15)
    if how == "raise":
        raise KeyError("INV-404")
    if how == "exit":
        sys.exit(3)
    if how == "die":
        os._exit(4)

async def main():
    async with genai.Client().aio.live.connect(model="{STANDARD}") as session:
        await session.send_realtime_input(text="Refund it.")
        while True:
            async for message in session.receive():
                for call in message.tool_call.function_calls if message.tool_call else ():
                    await refund()
                    answer = dict(id=call.id, name=call.name, response=dict(error="no"))
                    await session.send_tool_response(function_responses=answer)

(__import__("uvloop") if how == "well" else asyncio).run(main())
"""


async def test_each_fork_starts_afresh_and_ends_as_the_command_would(monkeypatch):
    Path("client.py").write_text(CLIENT)
    Path("state.py").write_text("runs = 0")
    Path("site-packages").mkdir()
    Path("site-packages/library.py").write_text(
        "import os; setting = os.environ.get('SETTING'); open('imports', 'a').write('.')"
    )
    Path("site-packages/threaded.py").write_text(
        "from threading import *; thread = Thread(target=Event().wait, daemon=True); thread.start()"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()))
    [scenario] = find_scenarios("tool-failure")

    async def run(how):
        Path("how").write_text(how)
        return await runner.run(scenario, Directions([REFUND]), Path("kept"), [("how", how)])

    async with Runner([sys.executable, "-u", "client.py", "-x"], options.choose(), 20) as runner:
        seen = []
        for _ in range(3):
            outcome = await run("well")
            seen.append(json.loads(Path("seen").read_text()))
            assert (problem(outcome), outcome.virtual, outcome.tapped) == (None, True, True)
        assert (seen[0][:4], seen[1:]) == ([1, "__main__", ["-x"], "set"], [seen[0]] * 2)
        assert seen[0][-1] == ["-u", "client.py", "-x"]  # with which a reloader starts it again
        assert Path("imports").read_text() == "..."  # by the first fork, and twice for the others
        source = open_source(outcome.traces[0])
        assert (source.header.tags, list(source.events())[-1].t_ms > 15_000) == (
            {"how": "well"},
            True,
        )

        raised, exited = await run("raise"), await run("exit")
        crash = stopping(check(raised, Settings()).report.findings)
        assert (crash.rule, crash.message, crash.at[0][:3]) == (
            "crash",
            "The client crashed with KeyError.",
            ("client.py", 18, "refund"),
        )
        assert raised.output.endswith("KeyError: 'INV-404'") and "harness" not in raised.output
        assert problem(exited) == "The client crashed with exit code 3."

        async def in_real_time(command, job):
            return Outcome(output="run again")

        monkeypatch.setattr("tracekit.replay.harness.command.Command.play", in_real_time)
        died = await run("die")
        assert (died.output, died.why_real_time) == ("run again", "the client's process died")
        both = await asyncio.gather(run("well"), run("well"))
        assert ([one.virtual for one in both], runner.virtual) == ([True, True], True)


PICKY = f"""
import asyncio, os, native
from google import genai

async def main():
    assert native.loaded_in == os.getpid()
    async with genai.Client().aio.live.connect(model="{STANDARD}"):
        await asyncio.sleep(1)

asyncio.run(main())
"""


async def test_a_library_that_does_not_survive_a_fork_is_imported_by_each(monkeypatch):
    Path("site-packages").mkdir()
    Path("site-packages/native.py").write_text("import os; loaded_in = os.getpid()")
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()))
    [scenario] = find_scenarios("caller-interrupts")
    async with Runner([sys.executable, "-c", PICKY], options.choose(), 20) as runner:
        for _ in range(3):
            outcome = await runner.run(scenario, Directions(), Path("kept"))
            assert (outcome.observed.started, outcome.virtual) == (True, True)


@pytest.mark.parametrize(
    ("command", "python"),
    [
        ("python a.py -m", "python"),
        ("/opt/bin/python3.12 -u -X dev -Wignore -m a", "/opt/bin/python3.12 -u -X dev -Wignore"),
        ("python -c pass", "python"),
        ("uv run python a.py", "uv run python"),
        ("uv run a.py", "uv run python"),
        ("./a.py", "python3"),
        ("./python a.py", "./python"),
        ("node a.js", None),
        ("sh -c python", None),
        ("python -I a.py", None),
        ("python missing.py", None),
        ("python -m", None),
        ("uv run", None),
    ],
)
def test_which_commands_can_be_forked(command, python):
    Path("a.py").write_text("#!/usr/bin/env python3\n")
    Path("python").write_text("#!/usr/bin/env bash\n")
    for script in ("a.py", "python"):
        Path(script).chmod(0o700)
    if python is None:
        with pytest.raises(CannotFork):
            split_command(command.split())
    else:
        interpreter, program = split_command(command.split())
        assert (interpreter, command.endswith(" ".join(program))) == (python.split(), True)
