"""Looking further back than the calls that the filters chose."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from tracekit.bucket.cache import Bucket
from tracekit.index.progress import Progress
from tracekit.query.filters import Filters
from tracekit.query.selection import Selection

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_DAYS_BACK = (1, 7, 30)


def ever_longer(traces: Selection, progress: Progress) -> Iterator["DuckDBPyConnection"]:
    """Every call of the same place, unfiltered. Of a bucket, the nearer days come first."""
    since, spans = traces.filters.since, []
    if since and traces.bucket and since.year > 1:
        spans = [Filters(since=since - timedelta(days=days)) for days in _DAYS_BACK]
    for filters in (*spans, Filters()):
        place = traces.place
        place = Bucket(place.where, filters.window) if isinstance(place, Bucket) else place
        with replace(traces, place=place, filters=filters).connect(progress) as db:
            yield db
