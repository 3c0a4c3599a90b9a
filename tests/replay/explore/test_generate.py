from collections import Counter
from pathlib import Path

import pytest

from tests.replay.explore.sample_clients import TOOLS, steps
from tracekit.replay.explore.describe import sentence
from tracekit.replay.explore.generate import Generator
from tracekit.replay.explore.grammar import BEFORE, LAST_FINISH, Grammar
from tracekit.replay.explore.moves import possible_calls
from tracekit.replay.explore.shrink import Shrinker
from tracekit.replay.player.observed import Situation
from tracekit.replay.script import steps as s
from tracekit.replay.script.scenarios import as_yaml, load_scenario
from tracekit.replay.script.tools import Tool

THINKING, STANDARD = Grammar(True), Grammar(False)
BLOCKING = Grammar(False, frozenset(tool.name for tool in TOOLS))
CALLS = possible_calls(TOOLS)
CALL, CANCEL = "{call: a, tool: refund}", "{cancel: a, may_cross: true}"


def orders(grammar, count, seed=1, calls=CALLS):
    generator = Generator(grammar, calls, seed)
    return [generator.order() for _ in range(count)]


@pytest.mark.parametrize(
    ("grammar", "text"),
    [
        (THINKING, "turn: ends, say: Unasked"),
        (THINKING, f"{CALL}, await: results, say: Done, {CANCEL}"),
        (THINKING, f"{CALL}, pause: 0.55, {CALL}"),
        (THINKING, f"{CALL}, close: 1006, await: reconnect, {CANCEL}"),
        (THINKING, "go_away: 5, pause: 11"),
        (THINKING, "go_away: 5, close: 1011"),
        (THINKING, "pause: 11, pause: 11"),
        (THINKING, "await: reconnect"),
        (THINKING, "close: 1006, await: reconnect, finish: 0, " * 3 + "close: 1006"),
        (STANDARD, "pause: 11"),
        (STANDARD, "say: Hello, turn: continues"),
        (STANDARD, "turn: ends, send: {serverContent: {interactionStatus: IDLE}}"),
        (BLOCKING, f"{CALL}, say: Hello"),
        (BLOCKING, f"{CALL}, turn: interrupted"),
    ],
)
def test_what_the_model_cannot_do_is_left_out(grammar, text):
    order = steps(text)
    assert tuple(step for step, _ in grammar.walk(order)) == order[:-1]


@pytest.mark.parametrize("grammar", [THINKING, STANDARD, BLOCKING])
def test_orders_can_happen_end_quietly_and_survive_being_saved(grammar):
    generator = Generator(grammar, CALLS, 1)
    for number in range(8):
        order = generator.order_near(generator.order()) if number % 2 else generator.order()
        assert (grammar.repaired(order), order[-1]) == (order, LAST_FINISH)
        said = sentence(order, len(order), grammar, "It failed.")
        Path("saved.yaml").write_text(as_yaml(s.Script("saved", order, said)))
        assert load_scenario(Path("saved.yaml")).steps == order


def test_a_seed_gives_its_own_orders():
    assert orders(THINKING, 3) == orders(THINKING, 3) != orders(THINKING, 3, seed=2)


def test_only_named_tools_are_called_with_each_of_their_sets_of_arguments():
    calls = possible_calls([Tool("a", {"n": 1}, {"n": 0}), Tool("a", {"n": 2})])
    made = [step for order in orders(THINKING, 10, calls=calls) for step in order]
    used = {(one.tool, one.args["n"]) for one in s.requests_in(made)}
    assert used == {("a", 0), ("a", 1), ("a", 2)}
    assert not any(any(s.requests_in(order)) for order in orders(THINKING, 10, calls=[]))


def test_each_awkward_event_comes_in_many_orders():
    seen = Counter()
    for order in orders(THINKING, 100):
        befores = [BEFORE, *(at for _, at in THINKING.walk(order))]
        events = set()
        for step, at in zip(order, befores, strict=False):
            name = " ".join(
                filter(None, (step.key, getattr(step, "how", getattr(step, "kind", ""))))
            )
            events |= {name, *getattr(step, "extras", ()), (name, "call open" * bool(at.open))}
            events |= {(name, "just answered" * bool(at.just_answered))}
            events |= {(name, "after goAway" * bool(at.time_left))}
        seen.update(events)
    wanted = [
        *("caller", "handle new", "handle unresumable", "send", "usage", "thought", "transcript"),
        *(
            (name, "call open")
            for name in ("call", "cancel", "turn interrupted", "go_away", "close")
        ),
        ("cancel", "just answered"),
        ("call", "after goAway"),
    ]
    assert [event for event in wanted if seen[event] < 5] == []


def test_later_orders_go_back_to_a_rare_state_unless_it_was_reached_by_failing():
    way = steps("handle: new, handle: new, handle: unresumable, handle: new")
    common, rare = (Situation("IDLE", False, False, n, False, None, False, 1) for n in (0, 1))

    def returns(failed):
        generator = Generator(THINKING, CALLS, 1)
        generator.learn(way, [common] * 4 + [rare], failed)
        return sum(generator.order()[:5] == way for _ in range(30))

    assert (returns(failed=False) > 3, returns(failed=True)) == (True, 0)


@pytest.mark.parametrize("jobs", [1, 5])
async def test_shrinking_leaves_only_what_the_fault_needs(jobs):
    async def cancels_one_of_two(order):
        assert THINKING.repaired(order) == order
        return any(step.key == "cancel" and at.open for step, at in THINKING.walk(order))

    order = steps(
        "say: Hello, {call: a, tool: lookup_invoice, args: {invoice_id: INV-2}}, go_away: 30,"
        "{turn: continues, with: usage}, pause: 1.35, await: results, say: Next, finish: 0,"
        "await: reconnect, caller: More, call: {b: {tool: refund}, c: {tool: refund}},"
        "handle: new, {call: d, tool: refund}, {cancel: [b, d], may_cross: true}, finish: 5.5"
    )
    shrunk = await Shrinker(THINKING, CALLS, cancels_one_of_two, jobs).shrink(order)
    assert ([step.key for step in shrunk[1:]], len(shrunk[2].labels)) == (["call", "cancel"], 1)
    assert {request.label for request in shrunk[1].requests} == {"a", "b"}


def test_a_fault_is_told_in_one_sentence():
    order = steps(f"call: {{a: {{tool: refund}}, b: {{tool: find}}}}, {CANCEL}, finish: 0")
    assert sentence(order, 3, THINKING, "The app dropped b. Its task was cancelled.") == (
        "When refund and find are called together and the older is cancelled: "
        "the app dropped b; its task was cancelled."
    )
