"""Settings that a model does not take."""

from tracekit.protocol import parts as p
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, on
from tracekit.rules.engine.symptoms import Symptom


class BlockingTool(Rule):
    """The extended-thinking model is given a `BLOCKING` tool, in `setup` or `contextUpdate`.

    Google's documentation requires `NON_BLOCKING`. Leaving `behavior` out is only a warning:
    Pipecat and ADK do, trusting it to be the default, and no recording settles that.
    """

    name = "blocking-tool"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.MODEL)
    gap_proof = refusable = True
    explains = (Symptom.CLOSE,)
    help = 'Declare every tool with behavior="NON_BLOCKING".'
    bad = """
        {"name": "lookup_invoice", "behavior": "BLOCKING"}
    """
    good = """
        {"name": "lookup_invoice", "behavior": "NON_BLOCKING"}
    """

    _IF_YOURS = (
        'Add behavior="NON_BLOCKING", as Google\'s documentation asks. '
        "If a framework writes the declaration and its calls work, leave it."
    )

    @on(p.Setup, p.ContextUpdate)
    def _declared(self, part: p.Setup | p.ContextUpdate) -> None:
        if not self.step.after.connection.profile.extended_thinking:
            return
        for behavior, wording, severity, fix in (
            ("BLOCKING", "as BLOCKING", Severity.ERROR, self.help),
            (None, "with no behavior", Severity.WARNING, self._IF_YOURS),
        ):
            if names := [tool.name for tool in part.declarations if tool.behavior == behavior]:
                message = f"The extended-thinking model is given {', '.join(names)} {wording}."
                self.report(
                    self.step.event,
                    message,
                    severity=severity,
                    help=fix,
                    refusal=1007 if behavior else None,
                )


class BadThinkingLevel(Rule):
    """The extended-thinking model has no thinking level or `MINIMAL`, or `gemini-3.8-live` has one.

    The server refuses the setup with 1007.
    """

    name = "bad-thinking-level"
    severity = Severity.ERROR
    needs = (Need.SETUP, Need.MODEL)
    gap_proof = refusable = True
    explains = (Symptom.CLOSE,)
    help = "Give extended thinking a thinking_level of LOW or above, and gemini-3.8-live none."
    bad = """
        {"thinking_config": {"thinking_level": "MINIMAL"}}
    """
    good = """
        {"thinking_config": {"thinking_level": "LOW"}}  # extended thinking only
    """

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        now, level = self.step.after.connection, setup.thinking_level
        # An ephemeral token can carry settings that never appear in the frame.
        unseen = level is None and now.opened is not None and now.opened.credential == "ephemeral"
        if now.profile.thinking_level == "required" and level in (None, "MINIMAL") and not unseen:
            message = f"{now.model} needs a thinking level above MINIMAL; it got {level or 'none'}."
            self.report(self.step.event, message, refusal=1007)
        elif now.profile.thinking_level == "refused" and level:
            self.report(
                self.step.event,
                f"{now.model} takes no thinking level; it got {level}.",
                refusal=1007,
            )


class UnsupportedSetting(Rule):
    """The client uses something that this model refuses.

    That is affective dialog or `mediaChunks` from Gemini 3.1 on, and proactive audio switched
    off from 3.8 on. The server closes with 1007, sometimes only after the first turn.
    """

    name = "unsupported-setting"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.MODEL)
    gap_proof = refusable = True
    explains = (Symptom.CLOSE,)
    help = "Remove the setting. Send media as audio= or video=, not media=."
    bad = """
        await session.send_realtime_input(media=blob)
    """
    good = """
        await session.send_realtime_input(audio=blob)
    """

    _chunks_reported_on = 0

    @on(p.Setup)
    def _setup(self, setup: p.Setup) -> None:
        now, event = self.step.after.connection, self.step.event
        if setup.affective_dialog and now.profile.since(3, 1):
            self.report(event, f"{now.model} does not support enableAffectiveDialog.", refusal=1007)
        if setup.proactive_audio is False and now.profile.since(3, 8):
            self.report(
                event, f"{now.model} does not let proactiveAudio be switched off.", refusal=1007
            )

    @on(p.MediaChunks)
    def _chunks(self, part: p.MediaChunks) -> None:
        now = self.step.after.connection
        if now.generation != self._chunks_reported_on and now.profile.since(3, 1):
            self._chunks_reported_on = now.generation
            self.report(
                self.step.event,
                f"{now.model} does not accept realtimeInput.mediaChunks.",
                refusal=1007,
            )
