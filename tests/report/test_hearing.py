"""What the caller heard, from their own leg or from the app's signals."""

import pytest

from tests.legs import Bridge
from tests.logs import FIELD, STANDARD, Log
from tests.report.calls import bad_bridge, spoken
from tracekit.report.events import brief, folded
from tracekit.report.feed import Feed
from tracekit.report.scan import Scan
from tracekit.report.state import state_rows
from tracekit.report.transcript import transcript
from tracekit.settings import Settings
from tracekit.trace.source import open_source


def scanned(path):
    return Scan(Feed(open_source(path)), Settings()).finished()


def heard(log):
    """When the model's speech was played, and each flaw."""
    caller = scanned(log.write()).timeline.caller
    pieces = [(round(one.start_ms), round(one.end_ms)) for one in caller.hearing.pieces()]
    return pieces, [one.label for one in caller.flaws]


def speaking(**signals):
    """Three seconds of speech arrive at 1 s."""
    log = Log(STANDARD).app("state", **signals) if signals else Log(STANDARD)
    return log.wait(1000 - log.t_ms).say(3000)


def queued():
    return speaking().app("state", playback_ms=3000).wait(990)


@pytest.mark.parametrize(
    ("log", "until", "flaws"),
    [
        (speaking().wait(5000).close(), 4000, []),
        (speaking().wait(1000).close(), 2000, ["cut off 2.0 s"]),
        (speaking().wait(1000).close("server", 1011), 4000, []),
        (
            speaking().wait(1000).app("hang_up", by="caller").wait(900).close(),
            2000,
            ["cut off 2.0 s"],
        ),
        (speaking().wait(1000).close().wait(2000).app("playback_drained"), 4000, []),
        (speaking().wait(1000).close().on(2).setup(STANDARD).wait(3000).close(), 4000, []),
        (speaking().wait(1000).interrupted(), 2000, ["cut off 2.0 s"]),
        (
            speaking().wait(1000).interrupted().wait(500).app("playback_flushed"),
            2500,
            ["cut off 1.5 s"],
        ),
        (speaking().wait(1000).app("playback_flushed"), 2000, ["cut off 2.0 s"]),
        (queued().interrupted().wait(100).app("state", playback_ms=0), 2100, ["cut off 1.9 s"]),
        (queued().interrupted().wait(2000).app("state", playback_ms=0), 4000, ["stale 2.0 s"]),
        (queued().app("state", playback_ms=0), 2000, ["cut off 2.0 s"]),
        (queued().wait(1810).app("state", playback_ms=0), 4000, []),  # the rest is in the speaker
        (speaking(playback_ms=0).done().wait(5000).turn(), None, ["lost"]),
    ],
)
def test_an_estimate_follows_the_apps_signals_and_the_hang_up(log, until, flaws):
    assert heard(log) == ([(1000, until)] if until else [], flaws)


def test_the_callers_leg_shows_speech_that_was_lost_late_stale_and_cut_off():
    timeline = scanned(bad_bridge().write()).timeline
    flaws = [(one.label, round(one.start_ms, -2)) for one in timeline.caller.flaws]
    assert flaws == [
        ("lost", 5300),
        ("late by 1.6 s", 11_700),
        ("stale 2.5 s", 17_200),
        ("cut off 2.0 s", 22_300),
    ]
    said, was_heard, *_ = timeline.lanes([])
    assert [(*span, one.label) for span, one in said.spans[1].spans(0)] == [(0, 1200, "lost")]
    assert was_heard.name == "caller heard"


def test_a_correct_bridge_has_only_the_speech_that_an_interruption_cut_off():
    app = Bridge("twilio").speaks(1200).waits(800).says(2000).done().paces(10).waits(500).turn()
    app.speaks(1000).waits(500).says(4000).plays().waits(500).speaks(500).interrupted().flushes()
    assert heard(app.turn().waits(3000)) == ([(2000, 4000), (6000, 7000)], ["cut off 3.0 s"])


@pytest.mark.parametrize(("flushes", "left"), [(False, "2.5 s"), (True, "0 ms")])
def test_the_state_has_what_the_callers_own_player_holds(flushes, left):
    app = Bridge().waits(500).says(4000).done().plays().waits(1000).interrupted()
    scan = scanned((app.flushes() if flushes else app).waits(5000).write())
    index = next(at for at, one in enumerate(scan.events) if one.kind == "interrupted")
    rows = {row.kind: row.ours.text for row in state_rows(scan, index, index, 2000)}
    assert rows["playback"] == f"{left}, epoch 1"


def test_the_callers_frames_and_the_code_that_sends_them_are_one_row():
    app = Bridge().speaks(3000).app("caller_place", what="audio").says(2000).plays().speaks(3000)
    [run] = (row for row in folded(scanned(app.write()).events) if len(row) > 1)
    assert len(run) > 100 and "app sends audio to the caller" in map(brief, run)


def test_an_ordinary_exit_is_not_marked_with_an_error_code():
    for by, label in (("client", "closed"), ("server", "closed 1011")):
        marks = scanned(Log(STANDARD).close(by, 1011).write()).timeline.marks["connection"]
        assert marks.meanings[-1].label == label


def test_speech_is_not_late_if_the_caller_would_not_read_it():
    app = Bridge().waits(500).says(1000)
    app.leg.note(app.t_ms, "caller_stalled", {"ms": 2000})
    assert heard(app.waits(2000).plays().waits(2000)) == ([(2500, 3500)], [])


def test_a_leg_in_which_the_speech_is_not_found_gives_an_estimate_and_no_loss():
    scan = scanned(Bridge().waits(500).says(2000).done().chimes(2000).waits(5000).write())
    assert not scan.timeline.caller.hearing.known and not scan.timeline.caller.flaws


def test_no_healthy_call_has_lost_stale_or_late_speech():
    paths = sorted(FIELD.glob("*.ok.jsonl.gz"))[::4]
    assert {one.kind for path in paths for one in scanned(path).timeline.caller.flaws} <= {
        "cut off"
    }


def test_a_line_of_the_transcript_is_timed_by_its_speech():
    lines = [(one.speaker, one.t_ms, *one.flaws) for one in transcript(scanned(spoken().write()))]
    assert lines == [("caller", 30), ("model", 1430, "cut off"), ("caller", 2960), ("model", 3970)]


def test_a_transcript_that_trails_the_reply_still_comes_before_it():
    log = Log(STANDARD).voice(1000).voice(900, peak=0).voice(500).wait(800).say(1000, "Monday.")
    log.wait(300).heard("When?").wait(900).turn().voice(3000, peak=0).voice(600).heard("Thanks.")
    lines = [(one.text, one.t_ms) for one in transcript(scanned(log.write()))]
    assert lines == [("When?", 120), ("Monday.", 3220), ("Thanks.", 7520)]
