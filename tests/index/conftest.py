import json

import pytest

from tracekit import workers
from tracekit.index import refresh


@pytest.fixture
def sql(cli):
    """The rows of a query, through the command."""

    def run(query, *more):
        result = cli("sql", query, "--format", "json", *more)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def tiny_jobs(monkeypatch):
    """A few small traces make many parts, without the wait for worker processes."""
    monkeypatch.setattr(refresh, "SMALLEST_JOB", 4000)
    monkeypatch.setattr(workers, "cores", lambda: 1)
