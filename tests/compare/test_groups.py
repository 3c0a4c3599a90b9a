import json
import shutil
from pathlib import Path

import duckdb
import pytest

from tests.logs import STANDARD, THINKING, Log, imported
from tracekit.compare import statistics
from tracekit.trace import keys
from tracekit.trace.format.sealing import public_seal_key

SUITE = """
tasks:
  - name: pay
    calls:
      - {tool: pay, args: {name: 王小明, Amount: 2400, date: 2027-03-18, mail: [a@example.com]}}
      - {tool: find, optional: true}
    answer: [["2400", 兩千四], Thursday]
"""
ARGS = {"name": "王小明", "Amount": 2400.0, "date": "2027-03-18", "mail": ["a@example.com"]}


def write(log, name, parent=None, folder="traces", **tags):
    log.lines.insert(0, {"event": "header", "trace_id": name, "parent": parent, "tags": tags})
    return log.write(f"{folder}/{name}.jsonl")


def billed(log, audio_tokens):
    details = [{"modality": "AUDIO", "tokenCount": audio_tokens}]
    return log.server({"usageMetadata": {"responseTokensDetails": details}})


def answers(model, waits):
    log = Log(model)
    for ms in waits:
        log.user().wait(ms).say().turn("IDLE" if model == THINKING else None).wait(100)
    return log


@pytest.fixture
def compare(cli):
    def run(*args):
        result = cli("compare", "--format", "json", *args)
        assert result.exit_code == 0, result.stderr
        report = json.loads(result.stdout)
        return report | {line["measure"]: line for line in report["measures"]}

    return run


def test_percentiles_and_a_clear_winner(compare, cli):
    write(answers(STANDARD, range(100, 310, 10)), "a")
    write(answers(THINKING, range(900, 1110, 10)), "b")
    line = compare()["first_audio_ms"]
    figures = {name: (one["n"], one["p50"], one["p95"]) for name, one in line["groups"].items()}
    assert figures == {STANDARD: (21, 200, 290), THINKING: (21, 1000, 1090)}
    assert (line["verdict"], line["best"]) == ("differs", STANDARD)
    [row] = [row for row in cli("compare").stdout.splitlines() if row.startswith("first audio")]
    assert (
        " ".join(row.split())
        == f"first audio 21 200 ms 290 ms 21 1,000 ms 1,090 ms best: {STANDARD}"
    )


@pytest.mark.parametrize(
    ("other", "verdict"),
    [(range(900, 1090, 10), "n too small"), (range(120, 330, 10), "no clear difference")],
)
def test_no_winner_without_the_evidence(other, verdict, compare, cli):
    write(answers(STANDARD, range(100, 310, 10)), "a", prompt="old")
    write(answers(STANDARD, other), "b", prompt="new")
    report = compare("--by", "Prompt")
    assert report["tasks"] == {"new": 1, "old": 1}
    assert (report["first_audio_ms"]["verdict"], report["first_audio_ms"]["best"]) == (
        verdict,
        None,
    )
    assert report["barge_in_stop_ms"]["verdict"] == "not checked"
    assert "SYNTHETIC" not in cli("compare").stdout


def test_a_task_pays_for_its_retries_and_fallbacks(compare):
    write(billed(answers(THINKING, [900]), 1000), "first")
    write(Log(THINKING), "retry", parent="first")
    fallback = write(billed(answers(STANDARD, [100]), 500), "fallback", parent="retry")
    shutil.copy(fallback, "traces/copy.jsonl")
    write(billed(answers(STANDARD, [300]), 100), "alone", parent="pruned")
    write(billed(Log("unpriced-model"), 100), "loop", parent="loop")
    report = compare()
    assert report["tasks"] == {STANDARD: 1, THINKING: 1, "unpriced-model": 1}
    costs = [one["p50"] for one in report["cost_per_task_usd"]["groups"].values()]
    assert costs == [pytest.approx(0.0012), pytest.approx(0.018), None]
    assert report["first_audio_ms"]["groups"][STANDARD]["p50"] == 200
    assert report["unpriced_tokens"] == 100


def test_faults_count_only_where_they_could_be_seen(compare):
    twice = Log(THINKING).user().call().turn("IDLE")
    for _ in range(2):
        twice.app("side_effect", call_id="c1", key="k", status="committed")
    write(twice, "twice")
    write(Log(THINKING).call().app("tool_started", call_id="c1").result(), "once")
    unsignalled = Log(THINKING).close("server", 1006).on(2).client({"setup": {"model": THINKING}})
    write(unsignalled.close("server", 1011).on(3).setup(THINKING), "unsignalled")
    report = compare()
    assert {
        name: (report[name]["groups"][THINKING]["count"], report[name]["groups"][THINKING]["n"])
        for name in ("duplicate_side_effects", "lifecycle_errors", "reconnect_success")
    } == {"duplicate_side_effects": (1, 2), "lifecycle_errors": (1, 3), "reconnect_success": (1, 2)}


def test_an_unknown_tag_lists_the_known_ones(cli):
    write(Log(STANDARD), "a", prompt="old")
    result = cli("compare", "--by", "promt")
    assert (result.exit_code, "compare by model, prompt" in result.stderr) == (2, True)


def test_percentiles_are_duckdbs_and_the_intervals_are_the_textbooks():
    values = [float(n * n % 97) for n in range(40)]
    query = "SELECT quantile_cont(x, [0.5, 0.95]) FROM (SELECT unnest(?) AS x)"

    def spread(values):
        return statistics.spreads(
            duckdb.connect(), f"SELECT '' AS name, unnest({values}) AS value"
        )[""]

    found = spread(values)
    assert [found.p50, found.p95] == pytest.approx(duckdb.execute(query, [values]).fetchall()[0][0])
    assert spread([*range(1, 101)]).interval == (40, 61)
    assert statistics.share(10, 100).interval == pytest.approx((0.0552, 0.1744), abs=1e-4)


def attempt(
    tool="pay", args=ARGS, said=("It is ２,４", "00 on THURSDAY."), filler="One moment", **privacy
):
    Path("suite.yaml").write_text(SUITE, encoding="utf-8")
    log = Log(THINKING).user().say(transcript=filler).turn("IN_PROGRESS")
    log.call(name=tool, args=args).result(name=tool)
    for text in said:
        log.say(transcript=text)
    imported(write(log.turn("IDLE"), "t", folder="logs", task="pay"), **privacy)


@pytest.fixture
def grades(compare):
    def run(*args):
        report = compare("--suite", "suite.yaml", *args)
        names = ("right_tool", "right_arguments", "right_answer")
        return [report[name]["groups"][THINKING]["rate"] for name in names]

    return run


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({}, [1, 1, None]),
        ({"keep": ("pay.args.date", "pay.args.Amount")}, [1, 1, None]),
        ({"content": "masked"}, [1, 1, 1]),
        ({"content": "full", "said": ["兩千四百元, thursday"]}, [1, 1, 1]),
        ({"args": ARGS | {"name": "王小名"}}, [1, 0, None]),
        ({"args": ARGS | {"Amount": "2400"}}, [1, 0, None]),
        ({"args": ARGS | {"more": 1}}, [1, 0, None]),
        ({"tool": "find"}, [0, 0, None]),
        ({"content": "full", "said": ["24000 on Thursday"]}, [1, 1, 0]),
        ({"content": "full", "said": ["2400.50 on Thursday"]}, [1, 1, 0]),
        ({"content": "full", "said": ["Sorry"], "filler": "2400 on Thursday?"}, [1, 1, 0]),
        ({"content": "full", "said": [None], "filler": None}, [1, 1, None]),
    ],
)
def test_grades(how, expected, grades):
    attempt(**how)
    write(Log(THINKING), "unrelated", task="other")
    assert grades() == expected


def test_digests_of_another_key_are_not_checked(grades, monkeypatch):
    attempt()
    monkeypatch.setenv("TRACEKIT_DIGEST_KEY", keys.key_text("digest", bytes(32)))
    assert grades() == [1, None, None]


def test_a_sealed_answer_is_graded_with_its_key(grades):
    attempt(seal_to=public_seal_key(bytes(range(32))))
    assert grades() == [1, 1, None]
    assert grades("--key", keys.key_text("seal", bytes(range(32)))) == [1, 1, 1]


def test_a_suite_as_an_editor_may_save_it(grades):
    attempt(content="full")
    saved = "\ufeff\n" + SUITE.replace("tasks", "Tasks").replace("answer", "Answer")
    Path("suite.yaml").write_bytes(saved.replace("\n", "\r\n\r\n").encode())
    assert grades() == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be a mapping"),
        ("tasks: [", "line 1"),
        ("tasks: [{name: a}, {name: a}]", "task 2: an earlier task is named a"),
        ("tasks: [{name: a, answer: 12.50}]", "put it in quotes"),
        ("tasks: [{name: a, calls: [{args: {}}]}]", "`tool` is missing"),
        ("tasks: [{name: a}]", "no trace has a `task` tag"),
        ("tasks: &a [*a]", "nested more than"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)),
            "values",
        ),
    ],
    ids=range(8),
)
def test_a_bad_suite_is_one_line(text, cause, cli):
    write(Log(STANDARD), "a")
    Path("suite.yaml").write_text(text)
    result = cli("compare", "--suite", "suite.yaml")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
