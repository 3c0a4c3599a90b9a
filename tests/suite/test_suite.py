"""The runner, its clients and the real SDK, against the scripted server."""

import json
import sys
import wave
from pathlib import Path

from click.testing import CliRunner

import tracekit
from tests.logs import STANDARD, THINKING
from tracekit.compare.suite import read_document
from tracekit.replay.model import messages
from tracekit.suite.command import SUITE, main, plan

REFERENCE = "samples.suite.client:client"


def run(*args):
    return CliRunner().invoke(main, ["--local", "--rounds", "1", *args], catch_exceptions=False)


def query(sql):
    return tracekit.connect().execute(sql).fetchall()


def test_twelve_tasks_on_both_models(cli):
    result = run("--parallel", "12", "--content", "masked", "--client", REFERENCE)
    lines = result.stdout.splitlines()
    assert (result.exit_code, len(lines)) == (0, 24), result.stdout
    assert all(line.startswith("synthetic") for line in lines)

    assert cli("compare", "--suite", SUITE).stdout.startswith("SYNTHETIC: 24 of 24 tasks")
    report = json.loads(cli("compare", "--suite", SUITE, "--format", "json").stdout)
    assert report["tasks"] == {STANDARD: 12, THINKING: 12}
    groups = {line["measure"]: line["groups"] for line in report["measures"]}
    for model in (STANDARD, THINKING):
        counts = {name: (one[model].get("count"), one[model]["n"]) for name, one in groups.items()}
        assert counts["right_tool"] == counts["right_answer"] == (12, 12)
        assert counts["right_arguments"] == (11, 11)
        assert counts["reconnect_success"] == (1, 1)
        assert counts["duplicate_side_effects"] == (0, 11)

    # Each task did what its name says.
    def tasks(table, condition):
        return query(
            f"SELECT tags['task'], count(*) FROM {table} JOIN sessions USING (trace_id)"
            f" WHERE {condition} GROUP BY ALL ORDER BY ALL"
        )

    assert tasks("tool_calls", "stage = 'TIMED_OUT'") == [("timeout", 2)]
    assert tasks("tool_calls", "stage = 'CANCELLED'") == [("cancellation-during-tool", 2)]
    assert ("tool-error", 2) in tasks("tool_calls", "tool_calls.outcome = 'failure'")
    assert ("three-second-lookup", 2) in tasks("tool_calls", "responded_ms - issued_ms > 2990")
    assert ("correction-while-speaking", 2) in tasks("interactions", "barge_in_stop_ms >= 0")
    assert tasks("findings", "severity = 'error'") == [("long-conversation-with-disconnect", 2)]


def test_the_installed_client_does_the_hardest_tasks(cli):
    hard = ("timeout", "cancellation-during-tool", "long-conversation-with-disconnect")
    result = run("--content", "masked", *(word for name in hard for word in ("--task", name)))
    assert (result.exit_code, f"Next: tracekit compare --suite {SUITE}" in result.stderr) == (
        0,
        True,
    )
    report = json.loads(cli("compare", "--suite", SUITE, "--format", "json").stdout)
    [answers] = (one["groups"] for one in report["measures"] if one["measure"] == "right_answer")
    assert [answers[model]["count"] for model in (STANDARD, THINKING)] == [3, 3]


def test_a_client_of_the_users_own_that_leaves_early_has_not_finished(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("mine.py").write_text("async def agent(call): assert call.tools and call.instructions")
    result = run("--task", "timeout", "--client", "mine.py:agent")
    assert (result.exit_code, result.stdout.count("returned before the last answer")) == (1, 2)
    for wrong, message in (("mine.py:other", "no function other"), ("mine.py", "MODULE:FUNCTION")):
        assert message in run("--client", wrong).stderr


def test_from_recordings(cli):
    Path("voice").mkdir()
    arguments = ("--task", "missing-field", "--model", STANDARD, "--wav", "voice")
    for number, words in ((1, "我要預約"), (2, "三月十八號")):
        missing = run(*arguments)
        assert missing.exit_code == 2
        assert f"missing-field-{number}.wav" in missing.stderr and words in missing.stderr
        with wave.open(f"voice/missing-field-{number}.wav", "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(messages.tone(6400))
    assert run(*arguments).exit_code == 0
    assert query("SELECT sum(audio_ms) FROM events WHERE event = 'mic_audio'") == [(400,)]
    assert query("SELECT tags['input'], calls FROM sessions") == [("wav", 1)]
    assert "Not checked: right final answer" in cli("compare", "--suite", SUITE).stdout


def test_the_model_order_is_shuffled_and_repeatable():
    tasks = read_document(SUITE)["tasks"]

    def order(seed):
        return "".join(run.model for run in plan(tasks, ["a", "b"], 3, seed))

    assert order(1) == order(1) != order(2)
    assert {order(1)[at : at + 2] for at in range(0, 72, 2)} == {"ab", "ba"}


def test_an_unknown_task_lists_the_known_ones():
    result = run("--task", "nope")
    assert (result.exit_code, "short-question" in result.stderr) == (2, True)
