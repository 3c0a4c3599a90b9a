"""Opens a place in the user's own editor."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from textual.app import App, SuspendNotSupported

from tracekit.errors import TracekitError
from tracekit.protocol.places import Place
from tracekit.report import code

# Most editors take `+LINE FILE`. These take `FILE:LINE`, some of them after a flag.
_FLAGS: dict[str, list[str]] = {
    **{name: ["--goto"] for name in ("code", "code-insiders", "codium", "cursor", "windsurf")},
    **{name: [] for name in ("subl", "zed", "hx")},
}


def edit(app: App[object], places: Sequence[Place]) -> None:
    """The first of these places whose file is at hand."""
    if not places:
        raise TracekitError("No place in code is known here.")
    found = next(((file, one.line) for one in places if (file := code.locate(one))), None)
    if found is None:
        raise TracekitError(f"{places[0].file} is not in this project.")
    try:
        command = _command(*found)
        with app.suspend():
            problem = _run(command)
    except (ValueError, SuspendNotSupported) as error:
        problem = str(error)
    if problem:
        raise TracekitError(f"Could not start the editor: {problem}")


def _command(file: Path, line: int) -> list[str]:
    editor = shlex.split(os.environ.get("EDITOR") or os.environ.get("VISUAL", ""))
    if not editor:
        raise TracekitError("Set $EDITOR to open code from here.")
    flags = _FLAGS.get(Path(editor[0]).stem)
    return [*editor, *([f"+{line}", str(file)] if flags is None else [*flags, f"{file}:{line}"])]


def _run(command: list[str]) -> str | None:
    """Returns its error, because `suspend` gives the screen back only if its block ends well."""
    try:
        subprocess.run(command, check=False)
    except OSError as error:
        return f"{command[0]}: {error.strerror}"
    return None
