"""ls, show, rules and diff."""

import json

import pytest

from tests.logs import SAMPLES, STANDARD, THINKING, Log, imported
from tracekit.rules.catalogue import RULES

TRACES = SAMPLES / "traces"


def test_ls_gives_a_row_for_each_trace(cli):
    rows = json.loads(cli("ls", TRACES, "--format", "json").stdout)
    assert {(row["tags"]["agent"], row["errors"] > 0) for row in rows} == {
        ("naive", True),
        ("correct", False),
    }
    assert len(cli("ls", TRACES).stdout.splitlines()) == 5


def test_show_folds_audio_and_flags_findings_in_place(cli):
    log = Log(THINKING).user().mic().say(100).server({}).mic().say(100).call().turn("IDLE").write()
    folded = cli("show", log).stdout
    assert "⋯ mic 40 ms, audio 200 ms (5 frames)" in folded
    assert "← turnComplete IDLE  ✖ pending-call-at-idle" in folded
    assert cli("show", log, "--all").stdout.count("← audio 100 ms") == 2


def test_show_gives_every_frame_of_a_stored_run(cli):
    log = Log(STANDARD).user()
    for _ in range(20):
        log.mic().say(100).server({})
    trace = imported(log.turn().write())
    assert len(trace.read_bytes().splitlines()) < 20
    events = [cli("show", one, "--all").stdout.split("\n\n")[1] for one in (trace, "log.jsonl")]
    assert events[0].splitlines()[4:] == events[1].splitlines()[4:]
    assert events[0].count("→ mic 20 ms") == events[0].count("← empty frame") == 20
    assert cli("show", trace, "--at", 35).stdout.startswith("    35    0.35 s ← audio 100 ms")


def test_show_at_gives_the_state_at_that_step(cli):
    log = Log(THINKING).user().call().result().say().turn("IDLE").write()
    state = json.loads(cli("show", log, "--at", 4, "--format", "json").stdout)["state"]
    assert (state["server"], state["calls"][0]["outcome"]) == ("TOOL_RUNNING", None)
    assert "success (inferred)" in cli("show", log, "--at", 7).stdout
    assert "there is no step 8; it has steps 1 to 7" in cli("show", log, "--at", 8).stderr


@pytest.mark.parametrize("name", RULES)
def test_each_rule_explains_itself(name, cli):
    rule = json.loads(cli("rules", name, "--format", "json").stdout)
    assert rule["summary"] and rule["help"] and rule["bad"] != rule["good"]
    assert rule["good"].splitlines()[-1] in cli("rules", name).stdout
    assert name in cli("rules").stdout


def diff(cli, first, second):
    return json.loads(cli("diff", first, second, "--format", "json").stdout)


def test_diff_finds_the_moment_that_the_naive_agent_goes_wrong(cli):
    pair = TRACES / "naive-invoice.jsonl", TRACES / "correct-invoice.jsonl"
    found = diff(cli, *pair)
    assert found["difference"]["a"]["what"] == "goes ready after 1 turnComplete"
    assert found["difference"]["b"]["what"] == "goes ready after 3 turnCompletes"
    assert found["findings"]["pending-call-at-idle"] == {"a": 1, "b": 0}
    assert "gone" in cli("diff", *pair).stdout


def test_times_ids_words_chunks_races_and_redaction_are_no_difference(cli):
    first = Log(STANDARD).user().call("c1", args={"n": 1}).turn().result("c1").say(40).turn()
    second = Log(STANDARD).user("Other words").wait(900).call("x9", args={"n": 1}).result("x9")
    second.turn().say(20).server({}).say(20).turn().write("b.jsonl")
    found = diff(cli, imported(first.write("a.jsonl")), "b.jsonl")
    assert found["difference"] is None
    assert found["measures"]["first_audio_ms"] == {"a": 40, "b": 930}


@pytest.mark.parametrize(
    ("log", "side", "what"),
    [
        (Log(THINKING).user().call(args={"n": 2}), "server", "calls lookup with other arguments"),
        (Log(THINKING).user().call().turn("IDLE").result(), "client", "success after the IDLE"),
        (Log(THINKING).user().call().result(ok=False), "client", "with an error"),
    ],
)
def test_diff_names_the_side_that_differs(log, side, what, cli):
    first = Log(THINKING).user().call().result().turn("IDLE").write("a.jsonl")
    difference = diff(cli, first, log.write("b.jsonl"))["difference"]
    assert (difference["side"], difference["b"]["what"][-len(what) :]) == (side, what)
