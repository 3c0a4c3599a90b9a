"""Running a command over many PATHs, so that one bad file does not stop the rest."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from tracekit.bucket import layout
from tracekit.bucket.cache import Bucket, place_of
from tracekit.bucket.objects import StoreError, bucket_url
from tracekit.cli import complain
from tracekit.cli.progress import Shown
from tracekit.errors import TracekitError
from tracekit.query.selection import Selection
from tracekit.trace.folder import require_folder

_T = TypeVar("_T")


class Batch:
    """The traces of some PATHs or, with none, of `--dir`, that pass the filters."""

    def __init__(self, given: Sequence[str], traces: Selection | Path) -> None:
        self.problems: list[tuple[str, str]] = []
        self.selection = traces if isinstance(traces, Selection) else Selection(traces)
        if len(given) == 1 and _holds_traces(given[0]):
            self.selection = self.selection.at(place_of(given[0]))  # so that its index is used
        elif given:
            only = dict.fromkeys(file for path in given for file in self._resolve(path))
            self.selection = replace(self.selection, only=list(only))
        elif not isinstance(self.selection.place, Bucket):
            require_folder(self.selection.place)

    @cached_property
    def files(self) -> list[Path]:
        """Downloaded if need be. To have none is a problem: nothing would be looked at."""
        with Shown() as shown:
            files = self.selection.files(shown)
        self.add_skipped(shown)
        if not files and not self.problems:
            self.failed(str(self.selection.place), TracekitError(nothing_in(self.selection)))
        return files

    def each(self, job: Callable[[Path], _T]) -> Iterator[_T]:
        for path in self.files:
            try:
                yield job(path)
            except TracekitError as error:
                self.failed(str(path), error)

    def add_skipped(self, shown: Shown) -> None:
        self.problems += [(bad["path"], bad["reason"]) for bad in shown.bad]

    def exit_code(self, found_fault: bool = False) -> int:
        return 2 if self.problems else int(found_fault)

    def _resolve(self, path: str) -> list[Path]:
        try:
            with Shown() as shown:
                if found := self.selection.resolve(path, shown):
                    return found
            raise TracekitError(f"{path}: no traces in this folder")
        except StoreError:
            raise
        except TracekitError as error:
            self.failed(path, error)
        return []

    def failed(self, path: str, error: TracekitError) -> None:
        complain(error)
        self.problems.append((path, str(error)))


def nothing_in(selection: Selection) -> str:
    if selection.only == []:
        return "there is no trace to read"
    if selection.filters:
        return "no trace passes these filters"
    kind = "bucket" if isinstance(selection.place, Bucket) else "folder"
    return f"{selection.place}: no traces in this {kind}"


def _holds_traces(path: str) -> bool:
    if bucket_url(path):
        return not layout.is_trace(path)
    return os.path.isdir(path)  # noqa: PTH112 (unlike Path's, it does not raise on an odd name)
