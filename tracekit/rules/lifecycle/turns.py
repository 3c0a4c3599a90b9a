"""Turns that end badly."""

from tracekit.lifecycle.state import Reply
from tracekit.protocol import parts as p
from tracekit.rules.empty_turns import empty_turn_after
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, at, on
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration


class TurnRejected(Rule):
    """A turn ends with a `turnCompleteReason` other than `NEED_MORE_INPUT`.

    The model refused or failed to answer, and the caller hears nothing unless the app steps in.
    """

    name = "turn-rejected"
    severity = Severity.WARNING
    blames = "server"
    gap_proof = True
    help = "Read turn_complete_reason, and tell the caller or try again."
    bad = """
        if content.turn_complete:
            listen()
    """
    good = """
        if content.turn_complete_reason not in (None, "NEED_MORE_INPUT"):
            await apologise_and_retry()
    """

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        if part.reason not in (None, "NEED_MORE_INPUT"):
            event = self.step.event
            self.report(event, f"The server ended the turn {at(event)} with {part.reason}.")


class TurnCutShort(Rule):
    """A spoken turn ends with neither `generationComplete` nor `interrupted`.

    The model may have stopped in the middle of a sentence. Some healthy turns end this way too.
    """

    name = "turn-cut-short"
    severity = Severity.INFO
    blames = "server"
    needs = (Need.SERVER, Need.SPEECH)
    help = (
        "If the output transcript stops mid-sentence, send a short turn that asks the model to "
        "go on."
    )
    bad = """
        if content.turn_complete:
            listen()
    """
    good = """
        if content.turn_complete and spoke and not (generated or interrupted):
            await session.send_realtime_input(text="Please finish your sentence.")
    """

    _WORD_MS = 200

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        was, event = self.step.before.connection, self.step.event
        turn, spoken_ms = was.turn, was.reply_ms
        ended_well = turn.reply is not Reply.STREAMING or was.calls.open or was.calls.unspoken
        if part.complete and spoken_ms >= self._WORD_MS and not (ended_well or part.reason):
            message = (
                f"The turn ended {at(event)} after {duration(spoken_ms)} of speech, with no "
                "generationComplete and no interruption. It may have stopped mid-sentence."
            )
            self.report(event, message, turn.first_audio)


class EmptyTurn(Rule):
    """A committed user turn is answered by a turn with no audio, text or call.

    The caller hears nothing, and the model waits for them. It is common when the turn gives only
    context, as after a transfer between agents. Sometimes the model rightly has nothing to say.
    Transcribed speech counts as a turn, unless the model is proactive and may ignore it.
    """

    name = "empty-turn"
    severity = Severity.INFO
    blames = "server"
    needs = (Need.CLIENT, Need.SERVER, Need.SPEECH)
    shows = (Symptom.SILENCE, Symptom.UNHEARD)
    help = (
        "End the turn with something to answer, such as the caller's last question. "
        "If a reply is empty, ask once more."
    )
    bad = """
        await session.send_client_content(turns=[summary])
    """
    good = """
        await session.send_client_content(turns=[summary, last_question])
    """

    @on(p.TurnEnd)
    def _turn_ends(self, part: p.TurnEnd) -> None:
        event, asked = self.step.event, empty_turn_after(self.step, part)
        if asked and not (asked.dir != "client" and self.step.before.connection.may_ignore_speech):
            message = f"The user's turn {at(asked)} got a turn with no audio, text or call."
            self.report(event, message, asked)
