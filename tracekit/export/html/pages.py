"""The three kinds of page: one call, many calls, and a run of tests."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracekit.errors import TracekitError
from tracekit.export.html import document, results
from tracekit.export.html.call import CONTENT, CallView
from tracekit.export.html.markup import Html
from tracekit.export.html.verdict import Cause
from tracekit.query.selection import Selection
from tracekit.report.ci import Case
from tracekit.settings import Settings

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_TRACES = 40  # of a run of tests


class Calls:
    """The calls on a page, and what they hold between them."""

    def __init__(
        self, settings: Settings, with_content: bool = False, key: str | None = None
    ) -> None:
        self.views: list[Html] = []
        self.links: dict[str, str] = {}  # from a path to the URL of its view
        self.left_out: list[str] = []  # what could not be put on the page, and why
        self._settings, self._with_content, self._key = settings, with_content, key
        self._held: set[str] = set()

    @property
    def holds(self) -> str:
        if not self._held:
            return "Hashed: this file holds no audio, transcript or source code"
        *most, last = (name for name in CONTENT if name in self._held)
        return f"Private: this file holds {', '.join(most)}{' and ' * bool(most)}{last}"

    def open(self, path: Path) -> CallView:
        call = CallView(path, self._settings, self._with_content, self._key)
        self._held |= call.holds
        self.left_out += filter(None, [call.why_silent])
        return call

    def add(
        self,
        causes: Mapping[str, Sequence[Cause]],
        back: str,
        local: Callable[[str], Path] = Path,
    ) -> None:
        """Each path has the causes of which it is the example.

        One that can no longer be read is listed with no link.
        """
        for path, own in causes.items():
            try:
                self.views.append(self.open(local(path)).html(len(self.views) + 1, back, own))
            except TracekitError as error:
                self.left_out.append(str(error))
            else:
                self.links[path] = f"#call={len(self.views)}"


def write_call(out: Path, path: Path, calls: Calls) -> None:
    call = calls.open(path)
    document.write(out, call.name, [call.html()], calls.holds)


def write_overview(out: Path, db: "DuckDBPyConnection", traces: Selection, calls: Calls) -> None:
    from tracekit.export.html.overview import Overview  # one call's page needs no DuckDB

    overview = Overview(db)
    calls.add(overview.examples(), "All calls", lambda path: traces.local([path])[0])
    document.write(out, overview.title, [overview.html(calls.links), *calls.views], calls.holds)


def write_cases(
    out: Path, title: str, cases: Sequence[Case], settings: Settings, note: str = ""
) -> None:
    """The traces of failures are the first to be given room."""
    ordered = sorted(cases, key=lambda case: case.outcome not in ("failure", "error"))
    calls = Calls(settings)
    paths = [str(path) for case in ordered for path in case.traces]
    calls.add(dict.fromkeys(paths[:_MOST_TRACES], ()), "All results")
    listing = results.results(title, ordered, note, calls.links)
    document.write(out, title, [listing, *calls.views], calls.holds)
