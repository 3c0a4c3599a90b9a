"""`tracekit check` and start-up, as whole processes: the best of five runs each."""

from pathlib import Path

from benchmarks import calls
from benchmarks.processes import Cost, bare_pass, python
from benchmarks.rows import Row
from tests.logs import STANDARD, Log, imported


def _check(path: Path) -> Cost:
    return python("-m", "tracekit", "check", path)


def _folder(folder: Path, traces: int, events: int) -> Path:
    for seed in range(traces):
        calls.write_trace(folder / f"{seed}.jsonl", events, seed)
    return folder


def _tool_calls(folder: Path, count: int) -> Path:
    log = Log(STANDARD)
    for call_id in map("c{}".format, range(count)):
        log.user().call(call_id).turn().result(call_id).say().turn()
    return imported(log.write(folder / "log.jsonl"), folder / str(count))


def run(scratch: Path) -> list[Row]:
    long = [_folder(scratch / f"long{n}", 1, n) for n in (1_000_000, 100_000)]
    many = [_folder(scratch / f"many{n}", n, 2000) for n in (500, 50)]
    events, traces = [*map(_check, long)], [*map(_check, many)]
    tools = [_check(_tool_calls(scratch, count)).seconds for count in (20_000, 2000)]
    sdk = python("-c", "import google.genai").seconds
    return [
        Row("check, one trace of 1M events", events[0].seconds, bare_pass(long[0]).seconds, "s", 5),
        Row("check, 500 traces, 1M events", traces[0].seconds, bare_pass(many[0]).seconds, "s", 5),
        Row("check at 10× the events", *(one.seconds for one in events), "s", 12),
        Row("check at 10× the traces", *(one.seconds for one in traces), "s", 12),
        Row("check at 10× the calls in a trace", *tools, "s", 12),
        Row("check's memory at 10× the events", *(one.megabytes for one in events), "MB", 1.5),
        Row("import tracekit", python("-c", "import tracekit").seconds, sdk, "s", 0.2),
        Row("tracekit --help", python("-m", "tracekit", "--help").seconds, sdk, "s", 0.4),
    ]
