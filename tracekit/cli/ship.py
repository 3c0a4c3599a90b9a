import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from tracekit.analysis.run import validate
from tracekit.bucket.objects import CloudStore, FolderStore, ObjectStore, bucket_url
from tracekit.bucket.room import parse_size
from tracekit.cli import complain, main, options
from tracekit.cli.output import print_json, say
from tracekit.cli.progress import Shown
from tracekit.errors import TracekitError
from tracekit.settings import load_settings
from tracekit.ship import following
from tracekit.ship.calls import CheckedCall
from tracekit.ship.metrics import Metrics
from tracekit.ship.shipper import Backlog, Observer, Outcome, Policy, Shipper
from tracekit.text import counted
from tracekit.trace.folder import require_folder

_UNDER_RECORD = "_TRACEKIT_SHIP_UNDER_RECORD"


def _share(text: str) -> float:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) ?(%?)", text.strip())
    if match is None or (share := float(match[1]) / (100 if match[2] else 1)) > 1:
        raise ValueError("expected a share from 0 to 1, such as 0.05 or 5%")
    return share


class _Log(Observer):
    """Says on stderr what needs saying, and passes the rest to the metrics."""

    def __init__(self, shown: Shown | None, metrics: Observer) -> None:
        self._shown, self._metrics = shown, metrics
        self._in_outage, self._over_budget, self._last_problem = False, 0, ""

    def checked(self, call: CheckedCall, seen: int) -> None:
        self._metrics.checked(call, seen)

    def handled(self, outcome: Outcome) -> None:
        self._metrics.handled(outcome)
        self._over_budget += outcome == "over_budget"

    def warn(self, problem: str) -> None:
        if problem != self._last_problem:
            complain(problem)
        self._last_problem = problem

    def progress(self, done: int, total: int) -> None:
        if self._shown:
            self._shown.advance("Shipping", done, total)

    def passed(self, backlog: Backlog) -> None:
        self._metrics.passed(backlog)
        if backlog.outage and not self._in_outage:
            complain(f"cannot upload: {backlog.outage}")
        elif self._in_outage and not backlog.outage:
            say("tracekit: uploading again")
        if self._over_budget:
            complain(
                f"over the disk budget: deleted {counted(self._over_budget, 'trace')} unshipped"
            )
        self._in_outage, self._over_budget = backlog.outage is not None, 0


@click.command("ship", context_settings={"auto_envvar_prefix": "TRACEKIT_SHIP"})
@click.argument("dest")
@click.option("--follow", is_flag=True, help="Keep going. After SIGTERM, it waits for open calls.")
@click.option("--delete", is_flag=True, help="Delete each trace once its upload is confirmed.")
@click.option(
    "--sample",
    default="1",
    metavar="SHARE",
    callback=options.parsed_by(_share),
    help="Keep each call with a fault or a bad outcome, and this share of the rest.",
)
@click.option(
    "--disk-budget",
    default="1GB",
    show_default=True,
    metavar="SIZE",
    callback=options.parsed_by(parse_size),
    help="With --delete, the most that may wait out an outage. Healthy calls are deleted first.",
)
@click.option("--with-content", is_flag=True, help="Ship masked and full traces too.")
@click.option(
    "--metrics-port", type=click.IntRange(0, 65535), metavar="PORT", help="Serve /metrics here."
)
@click.option(
    "--metrics-host", default="127.0.0.1", show_default=True, metavar="HOST", help="Its address."
)
@options.output_format()
@options.folder
def command(
    dest: str,
    follow: bool,
    delete: bool,
    sample: float,
    disk_budget: int,
    with_content: bool,
    metrics_port: int | None,
    metrics_host: str,
    output: str,
    folder: Path,
) -> None:
    """Upload finished calls to s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or a folder.

    Each option can be a variable too, such as TRACEKIT_SHIP_SAMPLE, which is how to give it to
    `record --ship`.

    The metrics are tracekit_calls_total, _outcomes_total, _findings_total, _first_audio_seconds,
    _tool_seconds, _cost_usd_total, _recorder_gaps_total, _traces_total, _backlog_traces,
    _backlog_bytes and _upload_failures_total. Past 10 models or 50 tools the label is `other`.

    \b
    Example:
      tracekit ship archive --sample 0.05
    """
    store, settings = _destination(dest, folder), load_settings()
    validate(settings)
    if not follow:
        require_folder(folder)
    metrics = Observer()
    if metrics_port is not None:
        metrics = Metrics()
        port = metrics.serve(metrics_host, metrics_port)
        say(f"tracekit: metrics are at http://{metrics_host}:{port}/metrics")
    with Shown() as shown:
        policy = Policy(delete, sample, with_content, disk_budget)
        shipper = Shipper(folder, store, policy, settings, _Log(None if follow else shown, metrics))
        backlog = _follow(shipper, f"{folder} to {dest}") if follow else shipper.ship()
        if not (follow or backlog.outage):
            shipper.merge()
    _conclude(shipper, backlog, dest, output)


def _destination(dest: str, folder: Path) -> ObjectStore:
    if url := bucket_url(dest):
        return CloudStore(url)
    if not dest.strip():  # most likely a variable that is not set
        raise TracekitError("DEST is empty: expected s3://BUCKET/PREFIX, gs://... or a folder")
    if Path(dest).expanduser().resolve().is_relative_to(folder.resolve()):
        raise TracekitError(f"{dest} is inside the trace folder, {folder}; ship to somewhere else")
    return FolderStore(Path(dest).expanduser())


def _follow(shipper: Shipper, what: str) -> Backlog:
    stop = following.Stop(app_runs=bool(os.environ.get(_UNDER_RECORD)))

    def enforce_deadline() -> None:
        """An upload may hang. To leave at any moment is safe."""
        stop.sleep(float("inf"))
        while time.monotonic() < stop.deadline - 1:
            if (shipper.has_open_calls or stop.app_runs) and stop.waits_for_calls:
                stop.extend()
            time.sleep(0.2)
        complain("stopped waiting for the store; what is not uploaded is still on the disk")
        os._exit(2)

    def stop_with_record() -> None:
        while os.read(0, 1):
            stop.ask(waits_for_calls=True)
        stop.app_runs = False
        stop.ask(waits_for_calls=False)

    signal.signal(signal.SIGTERM, lambda *_: stop.ask(waits_for_calls=True))
    signal.signal(signal.SIGINT, lambda *_: stop.ask(waits_for_calls=False))
    threading.Thread(target=enforce_deadline, daemon=True).start()
    if stop.app_runs:
        threading.Thread(target=stop_with_record, daemon=True).start()
    say(f"tracekit: shipping {what}")
    return following.follow(shipper, stop)


def _conclude(shipper: Shipper, backlog: Backlog, dest: str, output: str) -> None:
    tally = shipper.tally
    counts = {
        "sampled_out": (tally["sampled_out"], "sampled out"),
        "over_budget": (tally["over_budget"], "deleted for the disk budget"),
        "refused": (tally["refused"], "refused"),
        "erased": (tally["erased"], "left out, having been erased"),
        "waiting": (backlog.waiting, "not uploaded yet"),
        "open": (backlog.open, "still being recorded"),
    }
    if output == "json":
        print_json({"shipped": tally["shipped"]} | {key: n for key, (n, _) in counts.items()})
    else:
        rest = "".join(f"; {n:,} {words}" for n, words in counts.values() if n)
        say(f"Shipped {counted(tally['shipped'], 'trace')} to {dest}{rest}.")
        if not backlog.outage:
            say(f"Next: tracekit triage --dir {shlex.quote(dest)}")
    raise SystemExit(2 if backlog.outage or tally["refused"] else 0)


@contextmanager
def beside(dest: str, folder: Path, content: str) -> Iterator[Callable[[], None]]:
    """For `record --ship`: a shipper in its own process, which drains when the block ends.

    It stops when its standard input closes, so it also drains if this process is killed. Call
    what this gives on SIGTERM: a kill may follow, so open calls are uploaded from then on.
    """
    arguments = ["--follow", "--dir", str(folder), "--", dest]
    # A mistake is refused now, before any call is recorded.
    chosen = command.make_context("ship", list(arguments), **main.context_settings).params
    _destination(dest, folder)
    if content != "hashed" and not chosen["with_content"]:
        raise TracekitError(
            f"`{content}` traces hold what was said, unsealed, and are not shipped; record at "
            "`hashed` with --seal-to, or set TRACEKIT_SHIP_WITH_CONTENT=1"
        )
    program = [sys.executable, "-P", "-m", "tracekit", "ship", *arguments]
    how: dict[str, Any] = {"env": os.environ | {_UNDER_RECORD: "1"}, "start_new_session": True}
    with subprocess.Popen(program, bufsize=0, stdin=subprocess.PIPE, stdout=2, **how) as shipper:

        def on_sigterm() -> None:
            assert shipper.stdin
            with suppress(BrokenPipeError):
                shipper.stdin.write(b".")

        yield on_sigterm
        if (status := shipper.poll()) is not None and status < 0:  # killed, as for lack of memory
            subprocess.run(program, stdin=subprocess.DEVNULL, stdout=2, **how)
