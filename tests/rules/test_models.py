"""What each model refuses, what is assumed of an unknown one, and what they cost."""

import subprocess
import sys
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from genai_prices import types
from genai_prices.data import providers

import tracekit
from tests.logs import SAMPLES, STANDARD, THINKING, Log
from tests.rules.test_rules import tool
from tracekit.errors import TracekitError
from tracekit.lifecycle.cost import Charge, price, price_note
from tracekit.protocol.parts import Tokens
from tracekit.protocol.profiles import profile_of

FOUR, OLD = "gemini-4-live", "gemini-3.1-flash-live-preview"
BLOCKING = {"tools": tool(behavior="BLOCKING")}


def config(**generation):
    return {"generationConfig": generation}


def level(name):
    return config(thinkingConfig={"thinkingLevel": name})


TEXT = config(responseModalities=["TEXT"])


@pytest.mark.parametrize(
    ("model", "setup", "refused"),
    [
        (FOUR, level("HIGH") | BLOCKING, [("blocking-tool", 1007)]),
        (FOUR, level("MINIMAL") | BLOCKING, []),
        (FOUR, BLOCKING, []),
        (FOUR, config(thinkingConfig={"thinkingBudget": 0}), [("unsupported-setting", 1007)]),
        (OLD, config(enableAffectiveDialog=True), [("unsupported-setting", 1011)]),
        (STANDARD, {"tools": [{"codeExecution": {}}]}, [("unsupported-setting", 1007)]),
        (OLD, {"tools": [{"codeExecution": {}}]}, []),
        ("gemini-live-2.5-flash-native-audio", TEXT, [("unsupported-setting", 1007)]),
        ("gemini-live-2.5-flash", TEXT, []),
        ("gemini-3.5-transcribe-live", TEXT, []),
        ("gemini-9-live", TEXT | BLOCKING, []),
    ],
)
def test_a_setup_is_refused_as_the_service_refuses_it(model, setup, refused):
    assert [(one.rule, one.refusal) for one in Log(model, **setup).findings()] == refused


@pytest.mark.parametrize(("model", "code"), [(OLD, 1007), (STANDARD, None)])
def test_media_chunks_are_refused_or_ignored(model, code):
    [finding] = Log(model).client({"realtimeInput": {"mediaChunks": [{}]}}).findings()
    assert (finding.rule, finding.refusal) == ("unsupported-setting", code)


@pytest.mark.parametrize(("name", "rules"), [("LOW", ["scheduling-unsupported"]), ("MINIMAL", [])])
def test_scheduling_follows_the_thinking_level(name, rules):
    assert Log(FOUR, **level(name)).user().call().result(scheduling="INTERRUPT").rules() == rules


@pytest.mark.parametrize("status", [None, "IDLE"])
def test_gemini_4_may_end_its_work_with_or_without_a_status(status):
    assert Log(FOUR, **level("LOW")).user().say().turn(status).state().server == "IDLE"


def test_an_unknown_model_is_judged_by_what_it_does_and_the_report_says_so():
    log = Log("gemini-9-live").user().say().turn("IN_PROGRESS").app("state", busy=False)
    report = tracekit.check(log.write())
    assert [one.rule for one in report.findings] == ["reset-on-turn-complete"]
    [assumed] = report.assumed
    assert assumed.model == "gemini-9-live" and "do not block" in assumed.text
    assert not profile_of("gemini-9-live").blocking_default
    assert profile_of("gemini-1.5-live").blocking_default


def declare(like):
    Path("pyproject.toml").write_text(f'[tool.tracekit.models]\n"gemini-9-live" = "{like}"\n')


def test_a_declared_model_is_judged_like_the_one_that_it_names():
    declare(THINKING)
    report = tracekit.check(Log("gemini-9-live", **level("LOW"), **BLOCKING).write())
    assert ([one.rule for one in report.findings], report.assumed) == (["blocking-tool"], [])
    declare("gemini-8-live")
    with pytest.raises(TracekitError, match="gemini-8-live, which tracekit does not know"):
        tracekit.check("log.jsonl")


@pytest.mark.parametrize("model", [STANDARD, THINKING, OLD, "gemini-live-2.5-flash-native-audio"])
def test_prices_come_with_the_package_and_the_users_own_win(model):
    audio, text = Tokens("out", "audio", 1_000_000), Tokens("out", "text", 1_000_000)
    assert price(audio, model, {}) > price(text, model, {}) > 0
    own = {model: {"audio_out": 1.5}}
    assert (price(audio, model, own), price(text, model, own)) == (1.5, price(text, model, {}))


@pytest.mark.parametrize("model", ["gemini-9-live", "gemini-2.0-flash-live-001", None])
def test_a_model_with_no_live_price_does_not_take_a_text_models(model):
    assert price(Tokens("out", "audio", 100), model, {}) is None


def test_checking_loads_no_prices():
    code = (
        "import sys, tracekit; tracekit.check(sys.argv[1]); sys.exit('genai_prices' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, SAMPLES / "traces"], check=True)


def test_tokens_of_no_modality_are_priced_as_text_unless_they_have_a_rate():
    text, rest = Tokens("in", "text", 1_000_000), Tokens("in", "unspecified", 1_000_000)
    assert price(rest, OLD, {}) == price(text, OLD, {}) > 0
    assert price(rest, OLD, {OLD: {"text_in": 2.0}}) == 2.0
    assert price(rest, OLD, {OLD: {"unspecified_in": 0.0}}) == 0


def test_a_call_is_priced_at_the_rates_of_its_own_day(monkeypatch):
    google = next(provider for provider in providers if provider.id == "google")
    since = types.StartDateConstraint(date(2026, 6, 1))
    history = [
        types.ConditionalPrice(prices=types.ModelPrice(input_mtok=Decimal(1))),
        types.ConditionalPrice(since, prices=types.ModelPrice(input_mtok=Decimal(2))),
    ]
    monkeypatch.setattr(google.find_model(OLD), "prices", history)
    days = ("2026-05-31T23:00:00.000+00:00", "2026-06-01T01:00:00.000+00:00")
    assert [price(Tokens("in", "text", 1_000_000), OLD, {}, day) for day in days] == [1, 2]


def test_the_cost_says_what_is_an_estimate_and_what_it_cannot_see():
    exact = Charge(1, 0, 1, 1, OLD, "in", "text", 100, 0.1)
    note = price_note([exact, replace(exact, modality="unspecified", tokens=35)])
    assert "An estimate: 35 tokens" in note and "searches, transcription" in note
    assert "estimate" not in price_note([exact])


@pytest.mark.parametrize(
    ("model", "vertex"),
    [
        ("publishers/google/models/gemini-live-2.5-flash-native-audio", True),
        ("gemini-live-2.5-flash-preview-native-audio-09-2025", True),
        ("gemini-live-2.5-flash", True),
        ("gemini-live-2.5-flash-preview", False),
        ("gemini-2.5-flash-native-audio-preview-09-2025", False),
    ],
)
def test_vertex_2_5_does_not_wait_for_a_call_and_may_give_it_no_id(model, vertex):
    profile = profile_of(model)
    assert (profile.blocking_default, profile.calls_may_lack_ids) == (not vertex, vertex)
    assert profile.known and not profile.proactive


@pytest.mark.parametrize(
    "model", ["gemini-3.5-live-translate-preview", "gemini-4-live-translate", "gemini-5-translate"]
)
def test_a_translation_model_that_ends_no_turn_has_not_stalled(model):
    log = Log(model).voice(1500).heard().say(800, "Hola").wait(40_000).mic().close()
    assert log.findings() == []
