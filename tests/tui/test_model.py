from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

import tracekit
from tests.logs import STANDARD, THINKING, Log
from tracekit.protocol.event import Entry, parse
from tracekit.report.feed import Feed
from tracekit.report.scan import Scan
from tracekit.settings import Settings
from tracekit.trace.source import open_source
from tracekit.tui.model.query import Filter
from tracekit.tui.model.rows import Rows


def scanned(path):
    scan = Scan(Feed(open_source(path)), Settings())
    while not scan.caught_up:
        scan.advance(77)
    return scan


def test_the_state_at_every_step_is_the_one_that_check_saw():
    log = Log(THINKING)
    for number in range(90):
        log.user().say().call(f"c{number}").turn("IN_PROGRESS").result(f"c{number}").turn("IDLE")
    scan, steps = scanned(log.write()), tracekit.load(log.write()).steps

    def facts(state):
        now = state.connection
        return now.server, now.playback, now.calls, state.tally, [one.stage for one in state.calls]

    for index in reversed(range(len(steps))):
        assert facts(scan.state_after(index)) == facts(steps[index].state)


def test_audio_is_not_kept_and_like_frames_share_one_body():
    *_, first, second = scanned(Log(STANDARD).mic().mic().write()).events
    assert first.body is second.body
    assert first.body["realtimeInput"]["audio"]["data"] == {"bytes": 640, "db": -12}


@given(st.lists(st.sampled_from(["stream", "stream", "other", "toggle"]), max_size=30))
def test_rows_cover_every_event_once_however_the_list_grows_and_folds(moves):
    events = []
    rows = Rows(events, Filter(), lambda event: "")
    for move in moves:
        if move == "toggle":
            rows.toggle(len(events) - 1)
        else:
            body = {} if move == "stream" else {"setupComplete": {}}
            events.append(parse(len(events) + 1, Entry(None, 1, "server", None, body)))
            rows.catch_up()
    listed = [rows[number] for number in range(len(rows))]
    assert [i for row in listed for i in range(row.first, row.last + 1)] == [*range(len(events))]
    for row in listed:
        if rows[rows.number_of(row.first)].opened:
            rows.toggle(row.first)
    runs = groupby(events, lambda event: event.kind == "empty" or -event.seq)
    assert len(rows) == len(list(runs))
