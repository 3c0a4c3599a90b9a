import asyncio
import os
import pty
import signal
import subprocess

import pytest

from tests.capture.launch.apps import RECORD, finish, python, start
from tests.capture.proxy.rig import echo, rules, traces, trusting
from tracekit.capture.launch import runner
from tracekit.replay.server.live_server import LiveServer

READY = "print('ready'); time.sleep(100)"


async def started(*argv, **options):
    process = await start(*RECORD, *argv, **options)
    assert await process.stdout.readline() == b"ready\n"
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
async def test_a_signal_reaches_the_command_whose_exit_code_comes_back(number):
    app = f"import signal, sys, time; signal.signal({number:d}, lambda *_: sys.exit(42)); {READY}"
    process = await started(*python(app))
    process.send_signal(number)
    result = await finish(process)
    assert result.code == 42 and "nothing was recorded" in result.stderr


async def test_a_command_that_is_terminated_takes_its_children_along():
    process = await started("sh", "-c", "sleep 200 & echo ready; wait")
    process.terminate()
    assert (await finish(process)).code == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("end", "found"), [("time.sleep(100)", []), ("os._exit(1)", ["abnormal-close"])]
)
async def test_a_socket_that_drops_is_a_finding_unless_the_user_stopped_the_command(end, found):
    app = (
        "import os, time; from websockets.sync.client import connect\n"
        "socket = connect(os.environ['GOOGLE_GEMINI_BASE_URL'].replace('http', 'ws'))\n"
        f"print('ready'); {end}"
    )
    async with LiveServer(echo) as server:
        flags = ("--proxy", "--upstream", server.url)
        process = await started(*flags, *python(app), environment=trusting(server))
        if not found:
            process.terminate()
        await finish(process)
    assert [rules(trace) for trace in traces()] == [found]


async def test_a_group_that_ignores_sigterm_is_killed():
    read, write = os.pipe()
    command = ["sh", "-c", "trap '' TERM; sleep 200 & echo ready; wait"]
    async with runner.running(command, os.environ, stdout=write) as child:
        os.close(write)
        assert await asyncio.to_thread(os.read, read, 100) == b"ready\n"
        await child.end(grace=0.05)
    assert child.exit_code == 128 + signal.SIGKILL
    assert os.read(read, 100) == b""
    os.close(read)


def test_on_a_terminal_the_command_reads_input_and_gets_one_ctrl_c():
    app = (
        "import signal, time; seen = []; signal.signal(2, lambda *_: seen.append(1))\n"
        "print('hello', input())\n"
        "while not seen: time.sleep(0.01)\n"
        "time.sleep(0.3); exit(10 + len(seen))"
    )
    keyboard, terminal = pty.openpty()
    login = f"import os, sys; os.login_tty({terminal}); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen([*python(login), *RECORD, *python(app)], pass_fds=[terminal]) as process:
        os.close(terminal)
        os.write(keyboard, b"there\n")
        screen = b""
        while b"hello there" not in screen:
            screen += os.read(keyboard, 1000)
        os.write(keyboard, b"\x03")
        assert process.wait(60) == 11
    os.close(keyboard)
