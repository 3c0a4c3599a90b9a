"""What reading many traces tells as it goes."""

from pathlib import Path


class Progress:
    """This one tells nobody."""

    def waiting(self) -> None:
        """Another process is indexing the folder."""

    def downloaded(self, done: int, total: int) -> None:
        """Counted in files, from 1."""

    def fetched(self, done: int, total: int) -> None:
        """Counted in files of rows, from 1."""

    def merged(self, done: int, total: int) -> None:
        """Counted in days, from 1."""

    def note(self, text: str) -> None:
        """Something to know about the answer."""

    def indexed(self, done: int, total: int) -> None:
        """Counted in traces, from 0."""

    def skipped(self, path: Path | str, why: str) -> None:
        """Told each time, for as long as the file cannot be read or searched."""
