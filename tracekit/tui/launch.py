"""Opens what the user named. Bad input is refused here, before the screen appears."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tracekit.analysis.run import validate
from tracekit.analysis.user_reducer import load_reducer
from tracekit.errors import TracekitError
from tracekit.query.selection import Selection
from tracekit.trace.folder import require_folder
from tracekit.trace.source import open_source
from tracekit.tui.app import TracekitApp
from tracekit.tui.screens.debugger import Debugger
from tracekit.tui.screens.session_list import SessionList
from tracekit.tui.workspace import Workspace


def console(traces: Selection) -> None:
    from tracekit.tui.screens.console import Console

    if traces.bucket is None:
        require_folder(traces.folder)
    workspace = Workspace(traces)
    run(TracekitApp(workspace, lambda: [Console(workspace)]))


def run(app: TracekitApp) -> None:
    # Textual draws on stderr.
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise TracekitError("the debugger needs a terminal; `tracekit show` prints a trace")
    app.run()
    if app.return_code:
        raise SystemExit(2)


def prepare(
    traces: Selection,
    files: Sequence[Path],
    at: int | None = None,
    *,
    key: str | None = None,
    reducer: str | None = None,
    follow: bool = False,
    theme: str | None = None,
) -> TracekitApp:
    """`files` are those of `traces`. One that was named opens in the debugger, else the list."""
    listed = len(files) > 1 or (traces.only is None and at is None)
    if listed and at is not None:
        raise TracekitError(f"--at needs one trace, and this is {len(files)}")
    for path in traces.only or () if listed else ():
        open_source(path)
    if not listed and files[0].absolute().is_relative_to(traces.folder.absolute()):
        traces = replace(traces, only=None)  # so that SQL can compare it with its neighbours
    theirs = None if reducer is None else load_reducer(reducer)
    workspace = Workspace(traces, key, theirs, follow)
    validate(workspace.settings)
    scan = None
    if follow or not listed:
        scan = workspace.scan(max(files, key=lambda file: file.lstat().st_mtime))
        if follow and not scan.follow:
            raise TracekitError(f"{scan.source.path}: --follow needs a trace, and this is a log")
        last = scan.events[-1].seq if scan.events else 0
        if at is not None and scan.caught_up and not follow and at > last:
            raise TracekitError(scan.no_such_step(at))
    return TracekitApp(
        workspace,
        lambda: [
            *([SessionList(workspace, files)] if listed else []),
            *([Debugger(workspace, scan, at)] if scan else []),
        ],
        theme,
    )
