"""What `masked` hides and keeps, as people really write and say it."""

import json
import math

import pytest

from tracekit.protocol.event import Entry
from tracekit.protocol.places import Place
from tracekit.replay.model import messages
from tracekit.trace.redaction.pieces import WAIT_MS, Lookahead
from tracekit.trace.redaction.redactor import TOKEN, Redactor

KEY = bytes(32)


def stored(value, content="masked"):
    message = {"toolResponse": {"functionResponses": [{"name": "pay", "response": value}]}}
    redacted = Redactor(KEY, content).frame("client", message)
    return redacted["toolResponse"]["functionResponses"][0]["response"]


def shown(text):
    return TOKEN.sub(lambda token: f"<{token['kind']}>", text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (f"Card {gap.join(['4111', '1111', '1111', '1111'])}.", "Card <card>.")
            for gap in (", ", " - ", "\u00a0", "\n", "\r\n", "\u202f", ".", "\u2011")
        ),
        ("Call 415\u2013555\u20130132 now", "Call <phone> now"),
        ("Call 030/1234567 now", "Call <phone> now"),
        ("Call +44 (0)20 7946 0958 now", "Call <phone> now"),
        ("Call (415) 555-0132 ext. 204 now", "Call <phone> now"),
        ("It is 4, 1, 5, 5, 5, 5, 0, 1, 3, 2", "It is <phone>"),
        ("電話０９１２３４５６７８です", "電話<phone>です"),
        ("Account ACC-123456789", "Account ACC-<phone>"),
        ("A loan of $2,500,000", "A loan of $<phone>"),
        ("A loan of $2,500,000.00", "A loan of $<phone>"),
        ("Mail o'neil@mail.example or mei @ mail.example", "Mail <email> or <email>"),
    ],
)
def test_numbers_and_addresses_are_masked_however_they_are_grouped(text, expected):
    assert shown(stored(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "INV-2041 for $12,500.50 is due on 12/31/2026",
        "Booked for 2026-12-31T10:30:00Z, or 2026-12-31 14:00",
        "It used 1,200 tokens: the secretary has the key",
        "See https://docs.example:8443/projects/12 @ 5.30",
    ],
)
def test_dates_amounts_and_words_stay(text):
    assert stored(text) == text


@pytest.mark.parametrize("content", ["masked", "full"])
@pytest.mark.parametrize(
    "value",
    [
        *(
            {name: "hunter2"}
            for name in (
                *("secret_key", "private_key", "aws_secret_access_key", "passwd", "password_hash"),
                *("token_value", "tokenString", "credentials", "X-Api-Key", "pwd"),
            )
        ),
        {"credentials": {"user": ["hunter2"]}},
        "postgres://user:hunter2@host/db",
        "redis://:p@hunter2@host",
        '{"user": "mei", "password": "my \\" hunter2"}',
        json.dumps(json.dumps({"password": "my hunter2", "user": "mei"})),
        str({"api_key": "my hunter2"}),
        '{"credentials": {"a": "b", "c": "hunter2"}}',
        "Server=db;Password=hunter2;",
        "Authorization: Basic hunter2",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_known_by_its_name_or_its_place(value, content):
    assert "hunter2" not in str(stored(value, content))


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
@pytest.mark.parametrize(
    "reason",
    [
        "Publisher Model `projects/acme-prod/locations/us-central1/publishers/google` not found",
        "Publisher Model `projects/acme-prod",
        "Permission denied on resource project acme-prod.",
        "Quota exceeded for consumer 'project:acme-prod'",
        "Project `acme-prod` is not allowed to use it",
    ],
)
def test_the_vertex_project_is_in_no_close_reason(reason, content):
    close = Entry(0, 1, "server", "close", {"code": 1008, "reason": reason})
    kept = Redactor(KEY, content).entry(close).body["reason"]
    assert shown(kept) == reason.replace("acme-prod", "<secret>")


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
def test_the_vertex_project_is_not_in_the_setup_or_wherever_it_comes_again(content):
    corpus = {"rag_corpus": "projects/581920374652/locations/us/ragCorpora/1"}
    tools = [{"retrieval": {"vertex_rag_store": {"rag_resources": [corpus]}}}]
    setup = {"tools": tools, "model": "projects/acmeprod/locations/us/publishers/google/models/m"}
    redactor = Redactor(KEY, content)
    kept = [
        redactor.frame("client", {"setup": setup}),
        redactor.entry(Entry(0, 1, "server", "close", {"reason": "acmeprod has no billing"})),
    ]
    assert "acmeprod" not in str(kept) and "581920374652" not in str(kept)


def transcribed(pieces, gap_ms=300):
    redactor = Redactor(KEY, "masked")
    waiting, kept = Lookahead(redactor.streams), []
    for number, piece in enumerate([*pieces, None]):
        now = math.inf if piece is None else number * gap_ms
        kept += (redactor.frame("server", frame) for frame in waiting.take(now))
        frame = messages.content(inputTranscription={"text": piece})
        waiting.add(frame, now, json.dumps(frame).encode())
    return [shown(frame["serverContent"]["inputTranscription"]["text"]) for frame in kept]


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (
            ["Mail mei", ".lin", "@mail", ".example please"],
            ["Mail <email>", "<email>", "<email>", "<email> please"],
        ),
        (
            ["It is 4111", " 1111", " 1111 1111", " thanks"],
            ["It is <card>", "<card>", "<card>", " thanks"],
        ),
        ([" 4", " 1", " 5", " 5", " 5", " 5", " 0", " ok"], [" <phone>", *["<phone>"] * 6, " ok"]),
        (["Invoice", " 2041", " is late"], ["Invoice", " 2041", " is late"]),
    ],
)
def test_an_address_is_masked_across_the_pieces_of_a_transcript(pieces, expected):
    assert transcribed(pieces) == expected


def test_a_guess_at_half_a_number_and_its_single_words_are_digested():
    heard = {"text": "415 555 0132", "words": [{"word": "415"}, {"word": "555"}]}
    frame = messages.content(
        interimInputTranscription={"text": "415 555"}, inputTranscription=heard
    )
    assert "555" not in shown(str(Redactor(KEY, "masked").frame("server", frame)))
    assert Redactor(KEY, "full").frame("server", frame) == frame


def test_after_a_long_pause_the_rest_of_a_number_is_still_masked():
    assert transcribed(["It is 415", " 555 0132"], WAIT_MS) == ["It is 415", "<phone>"]


def test_a_piece_waits_only_until_ordinary_words_follow():
    waiting = Lookahead(Redactor(KEY, "masked").streams)
    for number, text in enumerate(["My name", " is Mei Lin"]):
        waiting.add(number, 0, messages.content(outputTranscription={"text": text}))
    waiting.add("audio", 0, None)
    assert (waiting.take(10), waiting.take(WAIT_MS)) == ([0], [1, "audio"])


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
def test_a_huge_value_is_one_digest_and_the_result_keeps_its_outcome(content):
    rows = list(range(300_000))
    kept = stored({"output": rows, "error": True, "scheduling": "SILENT"}, content)
    assert TOKEN.fullmatch(kept.pop("output"))["kind"] == "json"
    assert kept == {"error": True, "scheduling": "SILENT"}
    many = stored({"error": True, **{f"field{row}": row for row in rows[:100_000]}}, content)
    assert list(many) == ["error", "<fields>"]


@pytest.mark.parametrize("file", ["/home/mei/a.py", "C:\\Users\\mei\\a.py", "../../mei/a.py"])
def test_a_place_names_no_home_folder(file):
    at = (Place(file, 3, "<lambda>"), Place("agent/b.py", 4, "Agent.run", "0a1b"))
    kept = Redactor(KEY).entry(Entry(0, 1, "app", "note", {}, at=at)).at
    assert kept == (Place("a.py", 3, "<lambda>"), at[1])
