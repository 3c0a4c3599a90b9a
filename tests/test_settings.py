from pathlib import Path

import pytest

from tests.logs import STANDARD, Log, rules_of
from tracekit import TracekitError
from tracekit.settings import load_settings, trace_dir

SETTINGS = """
[tool.tracekit]
ignore = ["slow-call"]
fail-on = "warning"
[tool.tracekit.thresholds]
call-unanswered = 2000
"""


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n\r\n").encode(),
        lambda text: text.replace("fail-on", "FAIL_ON").replace("warning", "Warning").encode(),
        lambda text: text.replace('["slow-call"]', '"slow-call"').encode(),
    ],
)
def test_settings_as_people_save_them_read_the_same(save):
    Path("pyproject.toml").write_text(SETTINGS)
    clean = load_settings()
    Path("pyproject.toml").write_bytes(save(SETTINGS))
    assert load_settings() == clean
    assert (clean.ignore, clean.fail_on) == (("slow-call",), "warning")


def test_settings_apply_from_a_folder_below(monkeypatch):
    Path("pyproject.toml").write_text(SETTINGS)
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert rules_of(Log(STANDARD).call().wait(2500).server({}).write()) == ["call-unanswered"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[tool.tracekit]\nignor = []", "no setting 'ignor'"),
        ("[tool.tracekit]\ncontent = 'all'", "content: expected one of hashed, masked, full"),
        ("[tool.tracekit]\nthresholds = {slow-call = '8s'}", "slow_call must be a number"),
        ("[tool.tracekit.prices.m]\naudio = 3", "'audio' is not a rate"),
        ("[tool.tracekit", "line 1|end of document"),
    ],
)
def test_a_wrong_setting_is_named(text, problem):
    Path("pyproject.toml").write_text(text)
    with pytest.raises(TracekitError, match=f"pyproject.toml: .*({problem})"):
        load_settings()


def test_the_folder_is_the_argument_else_the_variable_else_traces(monkeypatch):
    assert trace_dir() == Path("traces")
    monkeypatch.setenv("TRACEKIT_DIR", "calls")
    assert (trace_dir(), trace_dir("mine")) == (Path("calls"), Path("mine"))
