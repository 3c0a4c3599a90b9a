"""A thousand calls at once through the real SDK, over four processes."""

from collections import Counter
from pathlib import Path

import tracekit
from benchmarks.live_calls import Round, clients, timeline
from tracekit.trace import keys
from tracekit.trace.folder import walk
from tracekit.trace.verify import verify

PROCESSES, CALLS, SECONDS = 4, 250, 1


def test_every_frame_of_a_thousand_concurrent_calls_is_accounted_for(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEKIT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(Path(__file__).parent.parent)
    with clients(tmp_path) as client:
        workers = [client(dir=tmp_path / "traces", content="hashed") for _ in range(PROCESSES)]
        for number, worker in enumerate(workers):
            worker.connect(Round(CALLS, SECONDS, first=number * CALLS))
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.result()

    def exchanged(number):
        served, heard = timeline(number, SECONDS)
        answers = sum(b'"toolCall"' in frame for _, frame in served)
        return len(served) + 2, len(heard) + answers + 2  # with the setup, and the last word

    def recorded(path):
        events = tracekit.load(path).events
        assert [event.seq for event in events] == list(range(1, len(events) + 1))
        assert verify(path, trusted).status == "ok"
        sides = Counter(event.dir for event in events if event.is_frame)
        return sides["server"], sides["client"]

    trusted = [keys.public_signing_key(keys.Keys.load().signing)]
    expected = sorted(map(exchanged, range(PROCESSES * CALLS)))
    assert sorted(map(recorded, walk(tmp_path / "traces"))) == expected
