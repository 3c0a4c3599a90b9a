"""However the process ends, it ends as it would have, and its traces are as whole as can be."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

import tracekit
from tests.capture.recorder.calls import run_python
from tests.live import kinds, only_trace, traces
from tests.logs import ROOT, rules_of
from tracekit.trace.writers import writer_is_alive

pytest.importorskip("resource")

IN_A_CALL = "import signal\nspeak(start_call(), 5)\n"
IN_A_THREAD = """
import signal, threading
thread = threading.Thread(target=lambda: speak(start_call(), 5))
thread.start(), thread.join()
"""
TERMINATE = "os.kill(os.getpid(), signal.SIGTERM)\n"
NEVER_REACHED = "time.sleep(60)\nos._exit(9)"
CHAINS = """
def handler(number, frame):
    if callable(previous):
        previous(number, frame)
    else:
        signal.signal(number, previous)
        signal.raise_signal(number)
        os._exit(9)
previous = signal.signal(15, handler)
"""
ON_A_LOOP = """
import asyncio
async def main():
    asyncio.get_running_loop().add_signal_handler(15, (stop := asyncio.Event()).set)
    os.kill(os.getpid(), 15)
    await stop.wait()
asyncio.run(main())
"""
# The call to C waits for a lock for longer than the test does, and takes no notice of signals.
STUCK_IN_C = """
import sqlite3, threading
holder = sqlite3.connect("x.db", isolation_level=None)
holder.execute("begin exclusive")
threading.Timer(0.2, os.kill, [os.getpid(), 15]).start()
sqlite3.connect("x.db", timeout=100).execute("create table t(x)")
"""
KILLED = -signal.SIGTERM
# The code, its exit status, and what the trace says ended the process.
ENDS = {
    "returning": (IN_A_CALL, 0, None),
    "a crash": (IN_A_CALL + "1 / 0", 1, "crash"),
    "SIGTERM": (IN_A_CALL + TERMINATE + "os._exit(9)", KILLED, "sigterm"),
    "SIGTERM while the recorder's lock is held": (
        IN_A_CALL + f"with writer.current.lock:\n  {TERMINATE}  time.sleep(60)",
        KILLED,
        "sigterm",
    ),
    "SIGTERM inside a C function": (IN_A_CALL + STUCK_IN_C, KILLED, "sigterm"),
    "SIGTERM when only another thread records": (
        IN_A_THREAD + TERMINATE + NEVER_REACHED,
        KILLED,
        "sigterm",
    ),
    "a handler from before": (
        f"import signal\nsignal.signal(15, lambda *_: sys.exit(7))\n{IN_A_CALL}{TERMINATE}",
        7,
        None,
    ),
    "a later handler that chains": (IN_A_CALL + CHAINS + TERMINATE, KILLED, "sigterm"),
    "an earlier handler that chains": (
        "import signal" + CHAINS + IN_A_CALL + TERMINATE,
        KILLED,
        "sigterm",
    ),
    "a second SIGTERM, after a loop's handler is gone": (
        IN_A_CALL + ON_A_LOOP + TERMINATE + NEVER_REACHED,
        KILLED,
        "sigterm",
    ),
    "an ignored SIGTERM": (
        f"import signal\nsignal.signal(15, signal.SIG_IGN)\n{IN_A_CALL}{TERMINATE}",
        0,
        None,
    ),
    "a SIGTERM that the app waits for": (
        f"{IN_A_CALL}signal.pthread_sigmask(signal.SIG_BLOCK, [15])\n"
        f"{TERMINATE}time.sleep(0.3)\nsys.exit(signal.sigwait([15]))",
        15,
        None,
    ),
}


@pytest.mark.parametrize("end", ENDS)
def test_a_process_that_ends_in_mid_call_signs_its_trace_and_exits_as_it_would_have(end, cli):
    code, status, by = ENDS[end]
    assert run_python(code).wait(60) == status
    trace = only_trace()
    assert kinds(trace)[:7] == ["setup", "setup_complete", *["mic_audio"] * 5]
    assert [event.body for event in trace.events[7:]] == ([{"by": by}] if by else [])
    assert rules_of("traces") == (["call-cut-off"] if by else [])
    assert cli("verify").exit_code == 0
    assert list(Path("traces").iterdir()) == traces()


UNSEEN = """
import faulthandler, signal
from tracekit.capture.recorder.one_shot import DEFAULT, handler_of

call = start_call()
assert signal.getsignal(15) is signal.SIG_DFL and handler_of(15) != DEFAULT
assert signal.signal(15, signal.SIG_DFL) is signal.SIG_DFL
end_call(call)
assert handler_of(15) == DEFAULT

faulthandler.register(15)
in_c = handler_of(15)
end_call(start_call())
assert handler_of(15) == in_c
"""


def test_the_app_sees_the_default_and_with_no_call_open_so_does_the_kernel():
    assert run_python(UNSEEN).wait(60) == 0


SERVED = """
from tests.capture.recorder.calls import *

async def app(scope, receive, send):
    assert scope["type"] == "http"
    speak(start_call(), 5)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})
"""
SERVERS = {
    "uvicorn": "uvicorn web:app --lifespan off --workers 2 --fd {}",
    "gunicorn": "gunicorn web:app -k uvicorn.workers.UvicornWorker --preload -b fd://{}",
}


@pytest.mark.waits
@pytest.mark.parametrize("server", SERVERS)
def test_a_servers_worker_signs_its_trace_at_a_graceful_stop(server, cli):
    pytest.importorskip(server)
    Path("web.py").write_text(SERVED)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        command = [sys.executable, "-m", *SERVERS[server].format(listening.fileno()).split()]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "HOME": str(Path.cwd())}
        with subprocess.Popen(command, env=environment, pass_fds=[listening.fileno()]) as process:
            try:
                urlopen(f"http://127.0.0.1:{listening.getsockname()[1]}", timeout=60).close()
            finally:
                process.terminate()
    assert only_trace().events[-1].body == {"by": "sigterm"}
    assert cli("verify").exit_code == 0


WORKERS = """
import multiprocessing

def work(folder, ready):
    speak(start_call(folder=folder), 5)
    if ready:
        ready.set()
        time.sleep(60)

context = multiprocessing.get_context("fork")
ready = context.Event()
returns = context.Process(target=work, args=["traces/returns", None])
hangs = context.Process(target=work, args=["traces/hangs", ready])
returns.start(), hangs.start()
ready.wait()
hangs.terminate()
returns.join(), hangs.join()
assert (returns.exitcode, hangs.exitcode) == (0, -15)

start_call(folder="parent")
for _ in range(10):  # one that records nothing is ended at once, whatever it is doing
    busy = context.Process(target=sum, args=[range(10**9)])
    busy.start(), busy.terminate(), busy.join(10)
    assert busy.exitcode == -15
"""


def test_a_forked_worker_keeps_its_tail_whether_it_returns_or_is_ended(cli):
    assert run_python(WORKERS).wait(60) == 0
    assert [len(only_trace(f"traces/{end}").events) for end in ("returns", "hangs")] == [7, 8]
    assert cli("verify").exit_code == 0


FORKS = """
import signal, threading
from tracekit.capture.recorder import trace_file

def slowly(path):
    with lock:  # as an import on the writer thread would hold
        held.set()
        time.sleep(0.1)

lock, held = threading.Lock(), threading.Event()
trace_file.observers.append(slowly)
parents = start_call()
held.wait()
if (pid := os.fork()) == 0:
    signal.alarm(60)
    speak(parents)
    end_call(start_call(folder="child"))
    os._exit(0)
assert os.waitpid(pid, 0)[1] == 0
end_call(parents)
"""


def test_a_forked_child_records_its_own_calls_and_leaves_its_parents_alone(cli):
    assert run_python(FORKS).wait(60) == 0
    assert kinds(only_trace()) == kinds(only_trace("child")) == ["setup", "setup_complete", "close"]
    assert cli("verify", "traces", "child").exit_code == 0


STREAMS = """
buffer = start_call()
speak(buffer, 20)
wait_until(lambda: buffer.path.exists() and "m" * 20 in buffer.path.read_text())
print(flush=True)
while True:
    speak(buffer, 20)
    writer.flush()
"""


def test_after_kill_9_the_trace_opens_and_its_writer_is_known_to_be_dead(cli):
    with run_python(STREAMS, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            assert writer_is_alive(*traces()) is True
        finally:
            child.kill()
    assert writer_is_alive(*traces()) is False
    events = only_trace().events
    assert len(events) > 22
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert rules_of("traces") == ["call-cut-off"]
    assert cli("verify").stdout.startswith("unfinished")


FEW_DESCRIPTORS = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
calls = [start_call(folder=f"traces/{number % 10}") for number in range(40)]
writer.flush(seconds=60)
own = [open(os.devnull) for _ in range(20)]
try:
    while True:
        own.append(open(os.devnull))
except OSError:
    calls.append(start_call())
    for buffer in calls:
        speak(buffer)
    writer.flush(seconds=60)
own.clear()
for buffer in calls:
    end_call(buffer)
"""


def test_calls_hold_no_descriptors_and_lose_nothing_while_the_app_has_none_to_spare():
    assert run_python(FEW_DESCRIPTORS).wait(60) == 0
    recorded = [kinds(tracekit.load(path)) for path in Path("traces").rglob("*.jsonl")]
    assert recorded == [["setup", "setup_complete", "mic_audio", "close"]] * 41
