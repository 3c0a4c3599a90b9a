"""Opens what the user named. Bad input is refused here, before the screen appears."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tracekit.analysis.run import validate
from tracekit.analysis.user_reducer import load_reducer
from tracekit.errors import TracekitError
from tracekit.trace.folder import require_folder, resolve
from tracekit.trace.source import open_source
from tracekit.tui.app import TracekitApp
from tracekit.tui.screens.debugger import Debugger
from tracekit.tui.screens.session_list import SessionList
from tracekit.tui.workspace import Workspace


def view(paths: Sequence[Path | str], folder: Path, at: int | None = None) -> None:
    run(prepare(paths, folder, at))


def console(folder: Path) -> None:
    from tracekit.tui.screens.console import Console

    require_folder(folder)
    workspace = Workspace(folder)
    run(TracekitApp(workspace, lambda: [Console(workspace)]))


def run(app: TracekitApp) -> None:
    # Textual draws on stderr.
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise TracekitError("the debugger needs a terminal; `tracekit show` prints a trace")
    app.run()
    if app.return_code:
        raise SystemExit(2)


def prepare(
    paths: Sequence[Path | str],
    folder: Path,
    at: int | None = None,
    *,
    key: str | None = None,
    reducer: str | None = None,
    follow: bool = False,
    theme: str | None = None,
) -> TracekitApp:
    """One file opens in the debugger, and anything more in the session list."""
    if not paths:
        require_folder(folder)
    given = [Path(path) for path in paths or [folder]]
    files = list(dict.fromkeys(file for path in given for file in resolve(path, folder)))
    if not files:
        raise TracekitError(f"{given[0]}: no traces in this folder")
    if len(given) == 1 and given[0].is_dir():
        folder = given[0]
    inside = all(file.absolute().is_relative_to(folder.absolute()) for file in files)
    theirs = None if reducer is None else load_reducer(reducer)
    workspace = Workspace(folder, None if inside else files, key, theirs, follow)
    validate(workspace.settings)
    listed = len(files) > 1 or (given[0].is_dir() and at is None)
    if listed and at is not None:
        raise TracekitError(f"--at needs one trace, and this is {len(files)}")
    for path in given if listed else ():
        if path.is_file():
            open_source(path)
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
