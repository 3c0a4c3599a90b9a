"""Sampling changes which traces can be opened, and no figure."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tracekit
from tests.index.calls import (
    answers_twice,
    billed,
    dropped,
    healthy,
    raises,
    tool_fails,
    write_call,
)
from tests.logs import STANDARD, THINKING, Log
from tracekit.index.database import names
from tracekit.index.named import named_queries
from tracekit.index.tables import EVENTS, TABLES

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def talk(wait, tokens, tool, model):
    log = Log(model).user().call(name=tool).wait(wait).result(name=tool).wait(300).say()
    return billed(log, tokens).turn("IDLE" if model == THINKING else None).close()


talks = st.builds(
    talk,
    st.integers(20, 2500),
    st.integers(1, 9000),
    st.sampled_from(["lookup", "refund"]),
    st.sampled_from([STANDARD, THINKING]),
)
faults = st.sampled_from([raises, dropped, answers_twice, tool_fails]).map(lambda make: make())
# A log, the hour at which it began, and whether a mark came after it had been shipped.
calls = st.tuples(talks | talks | faults, st.integers(0, 47), st.booleans())


def figures(cli, folder):
    def run(*arguments):
        result = cli(*arguments, "--dir", folder, "--format", "json")
        assert result.exit_code < 2, result.stderr
        text = result.stdout.replace(".jsonl.zst", ".jsonl")
        for day in ("", "2026-03-01/", "2026-03-02/")[::-1]:
            text = text.replace(f"{folder}/{day}", "")
        return json.loads(text, parse_float=lambda number: round(float(number), 9))

    with tracekit.connect(folder) as db:
        queries = {
            name: one.sql.replace(", path\nFROM", "\nFROM") for name, one in named_queries().items()
        }
        for table in (one for one in TABLES if one is not EVENTS):
            differing = ("path", "kept", "not_checked")
            columns = names(one for one in table.columns if one.name not in differing)
            queries[table.name] = f"SELECT {columns} FROM {table.name} ORDER BY ALL"
        found = {name: db.sql(query).fetchall() for name, query in queries.items()}
    triaged = run("triage", "--by", "release") | {"sampled_out": None}
    return found | {"triage": triaged, "compare": run("compare", "--by", "release")}


@settings(max_examples=3, phases=[Phase.generate])
@given(calls=st.lists(calls, min_size=8, max_size=20), share=st.sampled_from([0, 0.3]))
def test_every_query_triage_and_compare_give_the_same_figures(calls, share, cli):
    for folder in ("whole", "pod", "late", "sampled"):
        shutil.rmtree(folder, ignore_errors=True)
    for number, (log, hour, late_mark) in enumerate(calls):
        part2 = len(log.lines) + 1 if late_mark else None
        log = log.wait(5000).app("survey", score=5) if late_mark else log
        write_call(log, number, "whole", hour, {"release": f"1.{number % 2}"}, part2=part2)
    for pattern in ("*[0-9a-f][0-9a-f].jsonl", "*.part2.jsonl"):
        Path("pod").mkdir(exist_ok=True)
        for path in Path("whole").glob(pattern):
            shutil.copy(path, "pod")
        assert cli("ship", "sampled", "--dir", "pod", "--delete", "--sample", share).exit_code == 0
    assert figures(cli, "sampled") == figures(cli, "whole")


def test_a_sampled_out_call_that_is_resumed_and_fails_is_one_call_with_all_its_figures(cli, sql):
    log = billed(healthy())
    part2 = len(log.lines) + 1
    billed(log.on(2).setup(STANDARD).user().say(), 500).turn().close("server", 1011)
    later = write_call(log, 1, part2=part2).with_suffix(".part2.jsonl")
    query = """SELECT trace_id, outcome, events, tokens, errors, warnings, interactions,
               duration_ms, reconnects_tried, reconnects_succeeded, (SELECT count(*) FROM usage)
               FROM sessions"""
    whole = sql(query)
    later.rename("later")
    cli("ship", "out", "--sample", 0, "--delete")
    Path("later").rename(later)
    cli("ship", "out", "--sample", 0, "--delete")
    assert sql(query, "--dir", "out") == whole
    [group] = json.loads(cli("triage", "--dir", "out", "--format", "json").stdout)["groups"]
    assert "1011" in cli("show", group["example"]).stdout


def test_a_bad_outcome_is_always_kept(cli):
    write_call(tool_fails(), 1), write_call(healthy(), 2)
    cli("ship", "out", "--sample", 0)
    listed = json.loads(cli("ls", "--dir", "out", "--format", "json").stdout)
    assert [(one["outcome"], one["kept"]) for one in listed] == [
        ("tool_failed", True),
        ("completed", False),
    ]
