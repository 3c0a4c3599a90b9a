import base64
import gzip
import json
from pathlib import Path

import pytest

import tracekit
from tests.leaks import leaks
from tests.logs import THINKING, Log, imported, rules_of

QUESTION = "Is Zebulon's invoice overdue?"
LOG = Log(THINKING).user(QUESTION).say().turn("IN_PROGRESS").call().say().turn("IDLE")
FLAT = [
    {"trace_id": "demo-1", "t_ms": None, "event": "user_speech_end"},
    {"event": "server_content", "turn_complete": True, "interaction_status": "IN_PROGRESS"},
    {"t_ms": None, "event": "tool_call", "call_id": "c1", "name": "lookup"},
    {"t_ms": None, "event": "server_content", "interaction_status": "IDLE"},
    {"t_ms": None, "event": "tool_result", "call_id": "c1", "ok": True},
]


def json_lines(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def websocket_log(log):
    texts = ((line["dir"], json.dumps(line["message"], indent=2) + "\n") for line in log.lines)
    return "".join(f"{'><'[side == 'server']}{len(text)} {text}" for side, text in texts)


def har(log):
    def message(line):
        text, sent = json.dumps(line["message"]), line["dir"] == "client"
        return {
            "type": "send" if sent else "receive",
            "time": 1_790_000_000 + line["t_ms"] / 1000,
            "opcode": 1 if sent else 2,
            "data": text if sent else base64.b64encode(text.encode()).decode(),
        }

    live = "wss://live.example/ws/GenerativeService.BidiGenerateContent?key=plantedApiKeyValue"
    chat = [{"type": "send", "time": 1, "opcode": 1, "data": "ping"}]
    entries = [
        {"request": {"url": "https://page.example/"}},
        {"request": {"url": "wss://page.example/chat"}, "_webSocketMessages": chat},
        {"request": {"url": live}, "_webSocketMessages": [*map(message, log.lines)]},
    ]
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=2)


FORMATS = {
    "frame-log": json_lines(LOG.lines),
    "flat-log": json_lines(FLAT),
    "websocket-log": websocket_log(LOG),
    "har": har(LOG),
}
SAVINGS = {
    "clean": str.encode,
    "with a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "with CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "with blank lines": lambda text: ("\n" + text.replace("\n", "\n  \n")).encode(),
    "with no last newline": lambda text: text.rstrip().encode(),
    "gzipped": lambda text: gzip.compress(text.encode()),
}


def saved(data, name="no-telling-name"):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return Path(name)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_is_known_by_its_content_however_it_was_saved(kind, saving):
    path = saved(SAVINGS[saving](FORMATS[kind]))
    assert tracekit.load(path).header.source == kind
    assert rules_of(path) == rules_of(imported(path)) == ["pending-call-at-idle"]
    assert leaks(["Zebulon's invoice", "plantedApiKeyValue"], Path("traces")) == []


@pytest.mark.parametrize("kind", FORMATS)
def test_utf_16_is_refused_by_name(kind, cli):
    result = cli("check", saved(FORMATS[kind].encode("utf-16")))
    assert result.exit_code == 2
    assert "UTF-8" in result.stderr


@pytest.mark.parametrize("respell", [str.upper, str.title, lambda key: key.replace("_", "-")])
@pytest.mark.parametrize("lines", [LOG.lines, FLAT])
def test_a_lines_keys_may_be_in_another_case(lines, respell):
    respelled = [{respell(key): value for key, value in line.items()} for line in lines]
    assert rules_of(saved(json_lines(respelled))) == ["pending-call-at-idle"]


def test_a_flat_log_takes_its_id_from_its_first_line_and_says_what_it_cannot_check():
    path = saved(FORMATS["flat-log"])
    report = tracekit.check(path)
    assert report.findings[0].trace_id == "demo-1"
    reasons = {one.rule: one.reason for one in report.not_checked}
    assert "t_ms" in reasons["call-unanswered"]
    assert "rec.watch(busy=" in reasons["stuck-busy"]


def test_a_healthy_flat_log_is_clean_and_keeps_the_outcome():
    lines = [*FLAT[:3], FLAT[4] | {"ok": False}, FLAT[3]]
    trace = tracekit.load(saved(json_lines(lines)))
    assert [call.outcome for call in trace.steps[-1].state.calls] == ["failure"]
    assert not any(step.findings for step in trace.steps)


def test_two_conversations_in_one_file_are_refused():
    with pytest.raises(tracekit.TracekitError, match="line 6: a second trace_id"):
        tracekit.check(saved(json_lines([*FLAT, FLAT[0] | {"trace_id": "demo-2"}])))


def test_a_har_file_keeps_its_times():
    trace = tracekit.load(saved(FORMATS["har"]))
    assert [event.t_ms for event in trace.events] == list(range(0, 80, 10))
    assert trace.header.started_at == "2026-09-21T14:13:20.010+00:00"


def test_a_bad_line_is_named_and_the_other_files_are_still_checked(cli):
    lines = FORMATS["frame-log"].splitlines()
    saved("\n".join([*lines[:2], '{"dir": "client", "message": ', *lines[2:]]), "bad.jsonl")
    saved("Dear diary", "foreign.jsonl")
    saved(FORMATS["frame-log"], "good.jsonl")
    result = cli("check", "bad.jsonl", "foreign.jsonl", "good.jsonl")
    assert "line 3 is damaged: not valid JSON" in result.stdout
    assert "--> bad.jsonl" in result.stdout and "--> good.jsonl" in result.stdout
    assert result.stderr.startswith("tracekit: foreign.jsonl: ")
    assert result.exit_code == 2
    assert "bad.jsonl: line 3 is damaged" in cli("import", "bad.jsonl").stderr


def test_importing_twice_makes_one_trace_and_leaves_the_original(cli):
    path = saved(FORMATS["har"])
    printed = {cli("import", path).stdout for _ in range(2)}
    assert printed == {f"{trace}\n" for trace in Path("traces").iterdir()}
    assert path.read_text() == FORMATS["har"]
    assert "a trace already" in cli("import", printed.pop().strip()).stderr


def test_a_har_message_of_no_known_side_is_a_gap_and_not_a_silent_loss():
    report = tracekit.check(saved(FORMATS["har"].replace('"receive"', '"received"', 1)))
    assert "message 2 of socket 1 is damaged" in report.findings[0].message


def test_a_log_saved_as_one_array_is_refused_by_name(cli):
    assert "it is a JSON array" in cli("check", saved(json.dumps(FLAT, indent=2))).stderr


def test_a_har_time_that_is_no_time_is_unknown():
    path = saved(FORMATS["har"].replace("1790000000.08", "1e14"))
    assert [event.t_ms for event in tracekit.load(imported(path)).events][-2:] == [60, None]
