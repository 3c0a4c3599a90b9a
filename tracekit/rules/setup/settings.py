"""Settings that a model does not take."""

from tracekit.protocol import parts as p
from tracekit.protocol.profiles import Feature
from tracekit.rules import frameworks
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, on
from tracekit.rules.engine.symptoms import Symptom


class BlockingTool(Rule):
    """A model with extended thinking is given a `BLOCKING` tool, in `setup` or `contextUpdate`.

    That is the extended-thinking model, or `gemini-4-live` with a thinking level above `MINIMAL`.
    Google's documentation requires `NON_BLOCKING`. Leaving `behavior` out is only a warning, since
    no recording settles what the default is. In Pipecat and ADK, which leave it out by design, it
    is no finding, and in LiveKit it is info.
    """

    name = "blocking-tool"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.MODEL)
    gap_proof = refusable = True
    explains = (Symptom.CLOSE,)
    in_framework = frameworks.TOOL_BEHAVIOR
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
        now, framework = self.step.after.connection, self.step.framework
        if not now.profile.extended_thinking:
            return
        model = "The extended-thinking model"
        if now.profile.thinking_level == "switches":
            model = f"With its thinking level, {now.model} reasons in the background, and"
        left_out = Severity.INFO if framework.declares_tools else Severity.WARNING
        for behavior, wording, severity, fix in (
            ("BLOCKING", "as BLOCKING", Severity.ERROR, self.help),
            (None, "with no behavior", left_out, self._IF_YOURS),
        ):
            if behavior is None and framework.omits_behavior:
                continue
            if names := [tool.name for tool in part.declarations if tool.behavior == behavior]:
                message = f"{model} is given {', '.join(names)} {wording}."
                self.report(
                    self.step.event,
                    message,
                    severity=severity,
                    help=fix,
                    refusal=1007 if behavior else None,
                    in_framework=frameworks.for_model(self.in_framework, now.profile),
                )


class BadThinkingLevel(Rule):
    """The extended-thinking model has no thinking level or `MINIMAL`, or `gemini-3.8-live` has one.

    The server refuses the setup with 1007. So it does for a level on `gemini-live-2.5-flash`.
    """

    name = "bad-thinking-level"
    severity = Severity.ERROR
    needs = (Need.SETUP, Need.MODEL)
    gap_proof = refusable = True
    explains = (Symptom.CLOSE,)
    in_framework = frameworks.THINKING_LEVEL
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


# What to call each feature, and what to do instead.
_ADVICE = {
    Feature.AFFECTIVE_DIALOG: ("support enableAffectiveDialog", "Remove enable_affective_dialog."),
    Feature.CODE_EXECUTION: (
        "support code execution",
        "Remove the code_execution tool, and run code in a function of your own.",
    ),
    Feature.MEDIA_CHUNKS: (
        "accept realtimeInput.mediaChunks",
        "Send media as audio= or video=, not media=.",
    ),
    Feature.PROACTIVE_AUDIO_OFF: (
        "let proactiveAudio be switched off",
        "Remove the proactivity setting.",
    ),
    Feature.TEXT_REPLIES: (
        "reply in TEXT: it is a voice model",
        'Ask for response_modalities=["AUDIO"], and use output transcription for the text: '
        "output_audio_transcription={}.",
    ),
    Feature.THINKING_BUDGET: ("take a thinking budget", "Set thinking_level instead."),
}
_JUST_REMOVE = (Feature.AFFECTIVE_DIALOG, Feature.PROACTIVE_AUDIO_OFF)


class UnsupportedSetting(Rule):
    """The client uses something that this model does not support.

    That is a TEXT reply from a voice model; affective dialog or `mediaChunks` from Gemini 3.1 on;
    code execution on 2.5 native audio and from 3.8 on; proactive audio switched off from 3.8 on;
    and a thinking budget on `gemini-4-live`. The server closes the connection, sometimes only after
    the first turn. From 3.8 on it ignores `mediaChunks` instead, so the model never hears that
    audio.
    """

    name = "unsupported-setting"
    severity = Severity.ERROR
    needs = (Need.CLIENT, Need.MODEL)
    gap_proof = refusable = True
    explains = (Symptom.CLOSE, Symptom.UNHEARD)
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
        asked = {
            Feature.AFFECTIVE_DIALOG: setup.affective_dialog,
            Feature.CODE_EXECUTION: setup.code_execution,
            Feature.PROACTIVE_AUDIO_OFF: setup.proactive_audio is False,
            Feature.TEXT_REPLIES: "TEXT" in setup.modalities,
            Feature.THINKING_BUDGET: setup.thinking_budget,
        }
        for feature in filter(asked.get, asked):
            self._uses(feature)

    @on(p.MediaChunks)
    def _chunks(self, part: p.MediaChunks) -> None:
        generation = self.step.after.connection.generation
        if generation != self._chunks_reported_on:
            self._chunks_reported_on = generation
            self._uses(Feature.MEDIA_CHUNKS)

    def _uses(self, feature: Feature) -> None:
        now = self.step.after.connection
        if feature in now.profile.unsupported:
            (what, fix), code = _ADVICE[feature], now.profile.unsupported[feature]
            message = f"{now.model} does not {what}."
            if code is None:
                message += " It ignores them, and sends no error."
            advice = frameworks.MODEL_SETTINGS if feature in _JUST_REMOVE else {}
            self.report(self.step.event, message, help=fix, refusal=code, in_framework=advice)
