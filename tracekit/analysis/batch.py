"""Checks many files, on all cores when there is enough work for that to pay."""

import gc
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tracekit.analysis.run import Analysis, Report, check_source
from tracekit.analysis.user_reducer import Comparison, UserReducer, load_reducer
from tracekit.errors import TracekitError
from tracekit.rules import catalogue
from tracekit.rules.engine.causes import linked
from tracekit.rules.engine.needs import Need
from tracekit.settings import Settings
from tracekit.trace.source import open_source

_BYTES_FOR_A_WORKER = 2_000_000  # about what can be checked in the time that one takes to start
_FILES_AT_A_TIME = 16


def check_files(
    paths: Sequence[Path], settings: Settings, reducer: str | None = None
) -> Iterator[tuple[Path, Report | TracekitError]]:
    """Each file's report, or why it has none, in order. `reducer` is the value of --reducer."""
    theirs = None if reducer is None else load_reducer(reducer)
    check = partial(_check, settings, theirs)
    workers = 1 if theirs else _workers(paths)  # the user's function may not survive pickling
    if workers < 2:
        yield from zip(paths, map(check, paths), strict=True)
        return
    # Importing it takes as long as checking a short call.
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )
    chunk = min(_FILES_AT_A_TIME, 1 + len(paths) // (8 * workers))
    try:
        yield from zip(paths, pool.map(check, paths, chunksize=chunk), strict=True)
    except BrokenProcessPool:
        raise TracekitError("a process that was checking traces was killed") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _workers(paths: Sequence[Path]) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    size = 0
    for path in paths:
        with suppress(OSError):  # it is reported when it is opened
            size += path.stat().st_size
    return min(cores or 1, len(paths), size // _BYTES_FOR_A_WORKER)


@contextmanager
def no_cycle_collection() -> Iterator[None]:
    """Events make no reference cycles, and looking for some takes a fifteenth of a check's time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _check(settings: Settings, theirs: UserReducer | None, path: Path) -> Report | TracekitError:
    try:
        source = open_source(path)
        if theirs is None:
            with no_cycle_collection():
                return check_source(source, settings)
        analysis, comparison = Analysis(source, settings), Comparison(theirs, source)
        for event in source.events():
            comparison.feed(event, analysis.feed(event))
    except TracekitError as error:
        return error
    report, ignored = analysis.report(), {catalogue.named(name).name for name in settings.ignore}
    disagreements = [one for one in comparison.findings if one.rule not in ignored]
    return replace(
        report,
        findings=linked(report.findings + disagreements),
        not_checked=[one for one in report.not_checked if one.need != Need.REDUCER.key],
    )
