from pathlib import Path

import pytest

from tests.index.calls import dropped, healthy, write_call
from tests.logs import STANDARD
from tracekit.bucket.objects import CloudStore, FolderStore
from tracekit.settings import Settings
from tracekit.ship import calls, metrics
from tracekit.ship.shipper import Policy, Shipper

pytest.importorskip("prometheus_client")


def watched(store=None, **policy):
    observer = metrics.Metrics()
    store = store or FolderStore(Path("out"))
    shipper = Shipper(Path("traces"), store, Policy(**policy), Settings(), observer)
    return shipper, lambda name, **labels: observer.registry.get_sample_value(
        f"tracekit_{name}", labels
    )


def test_every_call_is_measured_once_kept_or_not_and_through_an_outage(s3):
    usage = {"responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 1000}]}
    write_call(healthy(wait=700).server({"usageMetadata": usage}), 1)
    size = write_call(dropped(), 2).stat().st_size
    shipper, value = watched(CloudStore("s3://calls"), sample=0)
    s3.failing = "before"
    shipper.ship(), shipper.ship()
    assert (value("backlog_traces"), value("backlog_bytes")) == (1, size)
    s3.failing = None
    shipper.ship()
    assert (value("backlog_traces"), value("upload_failures_total")) == (0, 2)
    assert [value("calls_total", model=STANDARD, worst=one) for one in ("none", "error")] == [1, 1]
    assert [value("traces_total", outcome=one) for one in ("shipped", "sampled_out")] == [1, 1]
    assert [value("outcomes_total", outcome=one) for one in ("completed", "dropped")] == [1, 1]
    assert value("findings_total", rule="abnormal-close", severity="error") == 1
    assert value("tool_seconds_sum", tool="lookup") == 0.7
    assert value("first_audio_seconds_sum", model=STANDARD) == pytest.approx(1.01 + 0.3)
    assert value("cost_usd_total", model=STANDARD) == pytest.approx(0.012)
    assert value("recorder_gaps_total") == 0


def test_a_trace_that_was_cut_short_is_a_gap(monkeypatch):
    monkeypatch.setattr(calls, "ABANDONED_AFTER_S", -1)
    write_call(healthy(), 1, finished=False)
    shipper, value = watched()
    shipper.ship()
    assert value("recorder_gaps_total") == 1


@pytest.mark.parametrize("delete", [False, True])
def test_a_later_file_is_no_second_call_and_no_gap(delete):
    log = healthy().on(2).setup(STANDARD).close("server", 1011)
    later = write_call(log, 1, part2=len(healthy().lines) + 1).with_suffix(".part2.jsonl")
    later.rename("later")
    shipper, value = watched(delete=delete)
    shipper.ship()
    Path("later").rename(later)
    shipper.ship()
    assert [value("calls_total", model=STANDARD, worst=one) for one in ("none", "error")] == [
        1,
        None,
    ]
    assert value("findings_total", rule="abnormal-close", severity="error") == 1
    assert (value("tool_seconds_count", tool="lookup"), value("recorder_gaps_total")) == (1, 0)


def test_labels_are_bounded(monkeypatch):
    monkeypatch.setattr(metrics, "MOST_TOOLS", 2)
    for number in range(5):
        write_call(healthy(f"tool{number}"), number)
    shipper, value = watched()
    shipper.ship()
    counts = [value("tool_seconds_count", tool=one) for one in ("tool1", "tool2", "other")]
    assert counts == [1, None, 3]
