"""However the process ends, it ends as it would have, and its traces are as whole as can be."""

import signal
import subprocess
from pathlib import Path

import pytest

import tracekit
from tests.capture.recorder.calls import run_python
from tests.live import kinds, only_trace, traces
from tests.logs import rules_of
from tracekit.trace.writers import writer_is_alive

pytest.importorskip("resource")

IN_A_CALL = "import signal\nspeak(start_call(), 5)\n"
TERMINATE = "os.kill(os.getpid(), signal.SIGTERM)\n"
ENDS = {
    "returning": (IN_A_CALL, 0),
    "SIGTERM": (IN_A_CALL + TERMINATE + "time.sleep(60)", -signal.SIGTERM),
    "SIGTERM while the recorder's lock is held": (
        IN_A_CALL + f"with writer.current.lock:\n  {TERMINATE}  time.sleep(60)",
        -signal.SIGTERM,
    ),
    "a handler from before": (
        f"import signal\nsignal.signal(15, lambda *_: sys.exit(7))\n{IN_A_CALL}{TERMINATE}",
        7,
    ),
    "a later handler that calls the one it replaced": (
        IN_A_CALL
        + "old = signal.signal(15, lambda *given: (callable(old) and old(*given), sys.exit(7)))\n"
        + TERMINATE,
        7,
    ),
    "an ignored SIGTERM": (
        f"import signal\nsignal.signal(15, signal.SIG_IGN)\n{IN_A_CALL}{TERMINATE}",
        0,
    ),
}


@pytest.mark.parametrize("end", ENDS)
def test_a_process_that_ends_in_mid_call_signs_its_trace_and_exits_as_it_would_have(end, cli):
    code, status = ENDS[end]
    assert run_python(code).wait(60) == status
    assert kinds(only_trace()) == ["setup", "setup_complete", *["mic_audio"] * 5]
    assert cli("verify").exit_code == 0
    assert list(Path("traces").iterdir()) == traces()


WORKERS = """
import multiprocessing

def work(folder, ready):
    speak(start_call(folder=folder), 5)
    if ready:
        ready.set()
        for _ in range(6000):  # Python would sleep through a signal that came just before one sleep
            time.sleep(0.01)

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
    assert [len(only_trace(f"traces/{end}").events) for end in ("returns", "hangs")] == [7, 7]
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
    assert rules_of("traces") == []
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
