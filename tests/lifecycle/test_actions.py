"""The awkward orders. Idle, succeeded and told stay three separate answers."""

import tracekit
from tests.logs import STANDARD, THINKING, Log


def asked():
    return Log(THINKING).user().say().turn("IN_PROGRESS").call()


def answers(log, number=1):
    call = log.state().calls[number]
    return call.idle is not None, call.outcome, call.confirmed_outcome


def while_out(log):
    return log.state().calls[1].while_out(log.state().tally)._asdict()


def test_fast_acknowledgment_with_delayed_success():
    log = asked().app("action_acknowledged", call_id="c1").app("tool_started", call_id="c1")
    log.wait(5000).result().say().turn("IDLE")
    log.app("action_confirmed", call_id="c1", outcome="success")
    steps = tracekit.load(log.write()).steps[5:]
    assert [step.state.calls[1].stage for step in steps] == [
        *("ACKNOWLEDGED", "ACKNOWLEDGED", "EXECUTING", "RESULT_RECEIVED", "RESULT_RECEIVED"),
        *("CONFIRMED", "CONFIRMED"),
    ]
    assert [step.state.calls[1].confirmation_inferred for step in steps[-2:]] == [True, False]
    call = steps[-1].state.calls[1]
    moments = call.issued, call.acknowledged, call.started, call.response, call.idle, call.confirmed
    assert [event.t_ms for event in moments] == [60, 70, 80, 5080, 5100, 5110]


def test_progress_speech_while_executing_confirms_nothing():
    log = asked().say().turn("IN_PROGRESS").say().turn("IN_PROGRESS")
    assert answers(log) == (False, None, None)
    assert answers(log.result()) == (False, "success", None)
    assert answers(log.say().turn("IDLE")) == (True, "success", "success")
    assert while_out(log) == {"turn_completes": 2, "idles": 0, "interruptions": 0, "new_turns": 0}


def test_the_caller_interrupts_and_the_result_lands_in_the_new_turn():
    log = Log(STANDARD).user().call().say().interrupted().turn().user("And the other one?").say()
    state = log.result().state()
    assert (state.calls[1].interaction, state.connection.turn.interaction) == (1, 2)
    assert state.calls[1].outcome == "success"
    assert while_out(log) == {"turn_completes": 1, "idles": 0, "interruptions": 1, "new_turns": 1}


def test_tool_failure():
    assert answers(asked().result(ok=False).say().turn("IDLE")) == (True, "failure", "failure")


def test_idle_before_result():
    log = asked().say().turn("IDLE")
    assert answers(log) == (True, None, None)
    assert answers(log.result()) == (True, "success", None)
    assert while_out(log)["idles"] == 1


def test_result_before_idle_with_nothing_said():
    log = asked().result()
    assert answers(log) == (False, "success", None)
    assert answers(log.turn("IDLE")) == (True, "success", None)


def test_a_duplicate_result_changes_nothing():
    log = asked().result()
    first = log.state().calls[1]
    assert log.result(ok=False).state().calls[1] == first


def test_two_actions_whose_results_come_back_reversed():
    log = asked().call("c2", "refund").result("c2", "refund", ok=False)
    assert (answers(log, 1), answers(log, 2)) == ((False, None, None), (False, "failure", None))
    log.result("c1").say().turn("IDLE")
    assert [call.confirmed_outcome for call in log.state().calls] == ["success", "failure"]


def test_an_answer_that_was_cut_off_was_not_told():
    assert answers(asked().result().say(2000).interrupted().turn("IDLE")) == (True, "success", None)
    assert answers(asked().result().say(2000).turn("IDLE").interrupted()) == (True, "success", None)


def test_a_side_effect_needs_reconciling_once_its_call_is_abandoned():
    log = asked().app("side_effect", call_id="c1", key="k", status="committed")
    assert log.state().calls[1].effect == "committed"
    assert log.close("server", 1006).state().calls[1].effect == "needs_reconciling"
    call = log.app("side_effect", key="k", status="reconciled").state().calls[1]
    assert (call.stage, call.effect) == ("LOST", "reconciled")
