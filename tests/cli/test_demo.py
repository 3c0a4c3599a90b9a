import tracekit
from tests.live import traces
from tests.logs import rules_of


def test_the_demo_convicts_the_naive_agent_and_clears_the_correct_one(cli):
    result = cli("demo")
    assert result.exit_code == 0
    found = {"naive": set(), "correct": set()}
    for path in traces():
        found[tracekit.load(path).header.tags["agent"]].update(rules_of(path))
    assert found["naive"] >= {"reset-on-turn-complete", "pending-call-at-idle"}
    assert (found["correct"], len(traces())) == (set(), 4)
    assert "(pending-call-at-idle)" in result.stdout
    assert ["correct", "refund", "CONFIRMED", "success"] in map(
        str.split, result.stdout.split("\n")
    )
