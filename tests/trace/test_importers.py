import base64
import gzip
import io
import json
from pathlib import Path

import pytest
from google.genai.types import LiveServerMessage
from ruamel.yaml import YAML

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


def as_yaml(document):
    yaml, text = YAML(typ="safe"), io.StringIO()
    yaml.default_flow_style, yaml.width = False, 10**6
    yaml.dump(document, text)
    return text.getvalue()


def cassette(log):
    sides = {"client": "sent", "server": "received"}
    interactions = [
        {"kind": "message", "direction": sides[line["dir"]], "data": line["message"]}
        for line in log.lines
    ]
    return as_yaml({"version": 1, "interactions": interactions})


def har(log, per_second=1, query="key=plantedApiKeyValue", headers=()):
    def message(line):
        text, sent = json.dumps(line["message"]), line["dir"] == "client"
        return {
            "type": "send" if sent else "receive",
            "time": (1_790_000_000 + line["t_ms"] / 1000) * per_second,
            "opcode": 1 if sent else 2,
            "data": text if sent else base64.b64encode(text.encode()).decode(),
        }

    live = f"wss://live.example/ws/GenerativeService.BidiGenerateContent?{query}"
    chat = [{"type": "send", "time": 1, "opcode": 1, "data": "ping"}]
    entries = [
        {"request": {"url": "https://page.example/"}},
        {"request": {"url": "wss://page.example/chat"}, "_webSocketMessages": chat},
        {
            "request": {"url": live, "headers": headers},
            "_webSocketMessages": [*map(message, log.lines)],
        },
    ]
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=2)


FORMATS = {
    "frame-log": json_lines(LOG.lines),
    "flat-log": json_lines(FLAT),
    "websocket-log": websocket_log(LOG),
    "har": har(LOG),
    "cassette": cassette(LOG),
    "messages": json_lines(line["message"] for line in LOG.lines),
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


@pytest.mark.parametrize("per_second", [1, 1000], ids=["Chromium", "Playwright"])
def test_a_har_file_keeps_its_times(per_second):
    trace = tracekit.load(saved(har(LOG, per_second)))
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


@pytest.mark.parametrize(
    ("query", "rules"), [("key=secret", ["api-key-in-browser"]), ("access_token=auth_tokens/a", [])]
)
def test_a_har_file_shows_a_key_in_a_page_and_lets_a_token_pass(query, rules):
    origin = [{"name": "Origin", "value": "https://shop.example"}]
    path = saved(har(Log(THINKING), query=query, headers=origin))
    assert rules_of(path) == rules_of(imported(path)) == rules


def test_signal_frames_in_a_har_file_are_signals():
    log = Log(THINKING).client({"tracekit": {"event": "state", "busy": True}}).user()
    log.turn("IN_PROGRESS").client({"tracekit": {"event": "state", "busy": False, "read": 2}})
    path = saved(har(log.say().turn("IDLE")))
    assert [event.read for event in tracekit.load(path).events if event.dir == "app"] == [None, 5]
    assert rules_of(path) == ["reset-on-turn-complete"]


SERVER_SIDE = Log(THINKING).say().turn("IN_PROGRESS").call(args={"note": None}).turn("IDLE")
WIRE = [line["message"] for line in SERVER_SIDE.lines if line["dir"] == "server"]
DUMPED = [LiveServerMessage.model_validate_json(json.dumps(one)).model_dump_json() for one in WIRE]


@pytest.mark.parametrize(
    "text",
    [json_lines(WIRE), json.dumps(WIRE, indent=2), "\n".join(DUMPED), f"[{','.join(DUMPED)}]"],
    ids=["lines", "array", "dumped lines", "dumped array"],
)
def test_bare_server_messages_are_read_and_the_missing_side_is_not_checked(text):
    path = saved(text, "call.json")
    assert [event.body for event in tracekit.load(path).events][3] == WIRE[3]
    kinds = ["setup_complete", "model_audio", "turn_complete", "tool_call", "turn_complete"]
    assert [event.kind for event in tracekit.load(path).events] == kinds
    report = tracekit.check(".")
    assert report.findings == []
    assert {"pending-call-at-idle", "server-stall"} <= {one.rule for one in report.not_checked}


def test_a_cassettes_closes_and_reconnections_are_read():
    again = YAML(typ="safe").load(cassette(Log(THINKING)))["interactions"]
    close = {"kind": "close", "code": 1011, "reason": "Internal error", "ok": False}
    path = saved(as_yaml({"interactions": [*again, close, *again]}))
    assert [event.conn for event in tracekit.load(path).events] == [1, 1, 1, 2, 2]
    assert rules_of(path) == ["abnormal-close"]


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ([0, 0.25, 1.5, 2], [0, 250, 1500, 2000]),
        ([None, 0.25, None, 2], [250, 250, 250, 2000]),
        ([0, 2, 0, 0.5], [0, 2000, 2000, 2500]),
        ([None] * 4, [None] * 4),
    ],
)
def test_a_newer_cassette_has_times(seconds, expected):
    document = YAML(typ="safe").load(cassette(Log(THINKING).user().say()))
    for one, at in zip(document["interactions"], seconds, strict=True):
        one.update({} if at is None else {"at": at})
    Path("call.yaml").write_text(as_yaml(document))
    assert [event.t_ms for event in tracekit.load("call.yaml").events] == expected


def test_real_cassettes_are_healthy_and_other_files_beside_them_are_passed_over(captures):
    report = tracekit.check(captures.parent / "cassettes")
    assert report.findings == []
    assert len({one.path for one in report.not_checked}) == 2


OTHER_API = Log().client({"type": "session.update"}).server({"type": "response.audio.delta"})


@pytest.mark.parametrize(
    "text",
    [
        *(form(OTHER_API) for form in (websocket_log, cassette)),
        json_lines(OTHER_API.lines),
        json_lines(line["message"] for line in OTHER_API.lines),
        json.dumps([line["message"] for line in OTHER_API.lines]),
        '{"log": {"entries": []}}',
        '{"event": "header"}',
        "Dear diary",
        "",
    ],
)
def test_a_file_with_no_live_call_is_refused_with_the_forms_and_how_to_record(text, cli):
    result = cli("check", saved(text))
    assert (result.exit_code, result.stdout) == (2, "")
    assert all(words in result.stderr for words in ("HAR files", "cassettes", "tracekit record"))


def test_two_logs_joined_in_one_file_are_refused():
    log = json_lines([{"event": "header"}, *LOG.lines])
    with pytest.raises(tracekit.TracekitError, match="line 10: a second log"):
        tracekit.check(saved(log * 2))


def test_an_import_masks_across_the_pieces_of_a_transcript():
    log = Log(THINKING)
    for piece in "Mail zebulon.quack", "@mail.example please":
        log.wait(9000).server({"serverContent": {"inputTranscription": {"text": piece}}})
    stored = imported(log.write(), content="masked").read_text()
    assert "please" in stored and "zebulon" not in stored and "example" not in stored
