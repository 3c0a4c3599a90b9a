from tests.logs import STANDARD, Log, imported
from tracekit.cli import recorded


def trace(number):
    log = Log(STANDARD).user().call(f"c{number}").result(f"c{number}").result(f"c{number}")
    return imported(log.write(f"log{number}.jsonl")).absolute()


def test_a_conversation_in_two_files_is_one_trace(capsys):
    path = trace(1)
    recorded.summarise([path, path.with_suffix(".part2.jsonl")])
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "tracekit: recorded 1 trace"
    assert "error[duplicate-response]" in lines[-2] and lines[-1].startswith("Next: tracekit view")


def test_a_long_run_checks_only_its_newest_traces(capsys, monkeypatch):
    monkeypatch.setattr(recorded, "_CHECKED", 2)
    recorded.summarise([trace(number) for number in range(3)])
    said = capsys.readouterr().err
    assert "recorded 3 traces" in said and "Checked 2 traces" in said
    assert said.endswith("Next: tracekit triage --dir traces\n")
