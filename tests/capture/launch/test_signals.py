import asyncio
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from tests.capture.launch.apps import RECORD, finish, python, raw_client, start
from tests.capture.proxy.rig import echo, rules, traces, trusting
from tracekit.capture.launch import runner
from tracekit.replay.model.live_server import LiveServer

pytestmark = pytest.mark.waits

READY = "print('ready'); time.sleep(100)"


async def started(*argv, **options):
    process = await start(*RECORD, *argv, **options)
    assert await process.stdout.readline() == b"ready\n"
    return process


async def test_signals_reach_the_command_whose_exit_code_comes_back():
    numbers = [signal.SIGUSR1, signal.SIGHUP, signal.SIGINT, signal.SIGTERM]
    app = (
        f"import signal; numbers = {list(map(int, numbers))}\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, numbers); print('ready')\n"
        "for _ in numbers: print(int(signal.sigwait(numbers)))\n"
        "exit(42)"
    )
    process = await started(*python(app))
    for number in numbers:
        process.send_signal(number)
        assert int(await process.stdout.readline()) == number
    result = await finish(process)
    assert result.code == 42 and "nothing was recorded" in result.stderr


async def test_a_command_that_is_terminated_takes_its_children_along():
    process = await started("sh", "-c", "sleep 200 & echo ready; wait")
    process.terminate()
    assert (await finish(process)).code == 128 + signal.SIGTERM


async def test_a_socket_that_drops_is_a_finding():
    async with LiveServer(echo) as server:
        flags = ("--proxy", "--upstream", server.url)
        app = raw_client("print('ready'); os._exit(1)")
        await finish(await started(*flags, *app, environment=trusting(server)))
    assert [rules(trace) for trace in traces()] == [["abnormal-close"]]


async def test_a_call_that_the_user_stops_is_no_finding_and_is_shipped_before_the_exit(cli):
    async with LiveServer(echo) as server:
        flags = ("--proxy", "--upstream", server.url, "--ship", "archive")
        process = await started(*flags, *raw_client(READY), environment=trusting(server))
        process.terminate()
        assert await process.wait() == 128 + signal.SIGTERM
        assert len(list(Path("archive").rglob("*.jsonl.zst"))) == 1
        assert "Shipped 1 trace to archive" in (await finish(process)).stderr
    assert [rules(trace) for trace in traces()] == [[]]
    assert cli("verify", "--dir", "archive").exit_code == 0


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
