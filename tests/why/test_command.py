"""`why`, `diff` and `skill` as they are typed."""

import json
import re

from tests.logs import Log, imported
from tests.why.calls import CALLS, END, FLASH, START, Talk, detection, generation
from tests.why.test_explanation import CAUSES, REPORTS
from tracekit.cli import main


def recorded(log, minute):
    header = {"event": "header", "trace_id": f"{minute:02}" * 8}
    log.lines.insert(0, header | {"started_at": f"2026-10-15T09:{minute:02}:00Z"})
    return imported(log.write())


def healthy(**setup):
    return Talk(**setup).asks().answers().close()


def test_the_screen(cli):
    talk = Talk(**detection(disabled=True), systemInstruction={"parts": [{"text": "Be brief."}]})
    for _ in range(3):
        talk.client(START).voice(1500).pause(6200).wait(90).heard().client(END)
        talk.lines[-1]["at"] = [{"file": "agent/turns.py", "line": 41, "function": "end"}]
        talk.wait(390).said("An answer " + "!" * len(talk.lines)).ends()
    recorded(talk.close(), 11)
    recorded(healthy(systemInstruction={"parts": [{"text": "Be brief."}]}), 10)
    result = cli("why", "1111")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        f"11111111  {FLASH}  29 s  completed",
        "",
        "Likeliest causes",
        "  1. Your app ends each turn 6.3 s after the caller stops speaking (3 of 3 turns).   "
        "agent/turns.py:41",
        "     Send activity_end when your own detector says so, "
        "and do not wait for the transcript.",
        "  2. Unlike the healthy call 10101010, this setup turns automatic activity detection off.",
        "  3. Unlike the healthy call 10101010, the app sends activityStart and activityEnd.",
        "",
        "The caller waited 20.1 s      your app 18.9 s ████████████████████ model 1.2 s █▎",
        "Setup   AUDIO, default voice, manual turns, 2 tools (none called), both transcripts, "
        "no resumption",
        "Next    tracekit view 11111111 --at 18",
    ]


def test_with_no_trace_it_takes_the_latest_call_that_ended_badly(cli):
    assert "no such folder" in cli("why").stderr
    recorded(healthy(), 10)
    assert "None of the latest 2 calls" in (recorded(healthy(), 14) and cli("why").stderr)
    recorded(Talk().asks().pause(9000).close(), 12)
    recorded(Talk().asks().answers().close("server", 1011), 11)
    recorded(healthy(), 13).with_name("broken.jsonl").write_text("not a trace")
    told = json.loads(cli("why", "--format", "json").stdout)
    assert (told["trace_id"][:2], told["outcome"]) == ("12", "gave_up")
    assert cli("why", "--outcome", "dropped").stdout.startswith("11111111")


def test_among_calls_that_completed_it_prefers_an_error_to_a_later_warning(cli):
    recorded(Talk().asks().result("unknown").answers().close(), 10)
    recorded(Talk().asks().call("a").call("b").result("a").result("b").answers().close(), 11)
    recorded(healthy(), 12)
    result = cli("why")
    assert (result.stdout[:2], "the latest with an error" in result.stderr) == ("10", True)


def test_it_compares_with_the_healthy_call_that_is_most_like_it(cli):
    recorded(healthy(**generation(temperature=1, topK=3), proactivity={}), 10)
    recorded(healthy(**generation(temperature=1)), 11)
    recorded(Talk(**generation(temperature=1, seed=7)).close("server", 1011), 12)
    recorded(Talk(**generation(temperature=1, seed=7)).close("server", 1011), 13)
    recorded(Log("another-model", tools=[]).user().reply().close(), 14)
    assert "healthy call 11111111, this setup sets generationConfig.seed" in cli("why").stdout


def test_a_difference_alone_is_a_suspect_only_beside_a_call_that_was_named(cli):
    recorded(healthy(), 10)
    recorded(healthy(**generation(temperature=2)), 11)
    alone = json.loads(cli("why", "1111", "--format", "json").stdout)
    beside = json.loads(cli("why", "1111", "--against", "1010", "--format", "json").stdout)
    assert (alone["suspects"], alone["notes"]) == ([], beside["suspects"])
    assert "temperature" in beside["suspects"][0]["message"]


def test_a_refusal_that_it_cannot_place_leads_to_bisect(cli):
    recorded(CALLS["unknown_setting_is_refused"][0](True), 10)
    assert cli("why").stdout.endswith("Next    tracekit bisect 10101010\n")


def test_it_prints_no_words_of_a_raw_log_and_nothing_that_steers_a_terminal(cli):
    def call(secret, name):
        talk = Talk(systemInstruction={"parts": [{"text": secret}]}, labels={"for": secret})
        talk.asks(secret).call(name="x\x1b[2J", args={"who": secret}).pause(9000)
        return talk.close("server", 1011, f"Cannot parse '{secret}'").write(name)

    pair = call("Mei Lin Tan", "a.jsonl"), call("Joao Pereira da Silva", "b.jsonl")
    for output in "text", "json":
        said = cli("why", pair[0], "--against", pair[1], "--format", output, color=True).stdout
        assert "systemInstruction" in said and not re.search("Mei|Joao|\x1b\\[2J", said)


def test_a_trace_that_is_missing_is_exit_2(cli):
    path = healthy().write()
    assert cli("why", "nothing.jsonl").exit_code == 2
    assert cli("why", path, "--against", "nothing.jsonl").exit_code == 2


def test_diff_tells_each_reported_fault_from_its_twin(cli):
    for name in CAUSES:
        pair = (REPORTS / f"{name}{ok}.jsonl.gz" for ok in ("", ".ok"))
        assert "No meaningful difference" not in cli("diff", *pair).stdout
    pair = healthy().write("a.jsonl"), healthy(**generation(seed=7)).write("b.jsonl")
    assert json.loads(cli("diff", *pair, "--format", "json").stdout)["differences"] == [
        {"topic": "setup", "what": "generationConfig.seed", "a": None, "b": "7"}
    ]


def test_the_skill_is_one_page_of_commands_and_flags_that_exist(cli):
    skill = cli("skill").stdout
    assert skill.startswith("---\nname: tracekit\ndescription: ") and skill.count("\n") <= 60
    for name, rest in re.findall(r"(?:^|`)tracekit (\w+)([^`\n]*)", skill, re.MULTILINE):
        flags = {flag for one in main.get_command(None, name).params for flag in one.opts}
        assert flags.issuperset(re.findall(r"--\w+", rest))
