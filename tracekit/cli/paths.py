"""Running a command over many PATHs, so that one bad file does not stop the rest."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from tracekit.cli import complain
from tracekit.errors import TracekitError
from tracekit.trace.folder import require_folder, resolve

_T = TypeVar("_T")


class Batch:
    """The files of some PATHs or, with none, of the trace folder."""

    def __init__(self, given: Sequence[str], folder: Path) -> None:
        if not given:
            require_folder(folder)
        self.problems: list[tuple[str, str]] = []
        files: dict[Path, None] = {}
        for path in given or [str(folder)]:
            try:
                found = resolve(path, folder)
                if not found:
                    raise TracekitError(f"{path}: no traces in this folder")
                files |= dict.fromkeys(found)
            except TracekitError as error:
                self._failed(path, error)
        self.files = list(files)

    def each(self, job: Callable[[Path], _T]) -> Iterator[_T]:
        for path in self.files:
            try:
                yield job(path)
            except TracekitError as error:
                self._failed(str(path), error)

    def exit_code(self, found_fault: bool = False) -> int:
        return 2 if self.problems else int(found_fault)

    def _failed(self, path: str, error: TracekitError) -> None:
        complain(error)
        self.problems.append((path, str(error)))
