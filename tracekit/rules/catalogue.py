"""Every rule, in the order in which it runs and is listed. Names are public and stable."""

import difflib
import inspect
import textwrap
from dataclasses import dataclass

from tracekit.errors import TracekitError
from tracekit.rules import audio, calls, connection, lifecycle, reset, responses, setup
from tracekit.rules.engine.rule import Rule

GROUPS: dict[str, tuple[type[Rule], ...]] = {
    "Lifecycle": (
        reset.ResetOnTurnComplete,
        lifecycle.PendingCallAtIdle,
        lifecycle.NewTurnWhileBusy,
        lifecycle.StuckBusy,
        reset.ReceiverStalled,
        lifecycle.ServerStall,
        lifecycle.TurnRejected,
        lifecycle.CompletionBeforeResult,
    ),
    "Tools": (
        calls.CallUnanswered,
        calls.CallLostOnDisconnect,
        calls.SlowCall,
        responses.DuplicateResponse,
        calls.DuplicateExecution,
        calls.RepeatedCall,
        responses.UnknownCallId,
        responses.ResultAcrossReconnect,
        responses.ResponseNameMismatch,
        responses.ResponseAfterCancel,
        calls.UnreconciledSideEffect,
        responses.ResultNeverSpoken,
        responses.SchedulingUnsupported,
        responses.InterimResponseUnsupported,
    ),
    "Setup": (
        setup.BlockingTool,
        setup.BadThinkingLevel,
        setup.UnsupportedSetting,
        setup.ApiKeyInBrowser,
    ),
    "Audio": (
        audio.ContainerAsPcm,
        audio.SampleRateMismatch,
        audio.AudioOutsideActivity,
        audio.StalePlayback,
        audio.SilentAudio,
    ),
    "Connection": (
        connection.GoAwayIgnored,
        connection.ResumptionUnused,
        connection.ModelSwitched,
        connection.AbnormalClose,
        connection.TraceGap,
    ),
}
RULES = {rule.name: rule for group in GROUPS.values() for rule in group}


def named(name: str) -> type[Rule]:
    spelled = name.strip().lower().replace("_", "-")
    if spelled in RULES:
        return RULES[spelled]
    close = difflib.get_close_matches(spelled, RULES, n=1)
    hint = f"did you mean {close[0]}?" if close else "`tracekit rules` lists them"
    raise TracekitError(f"there is no rule named {name!r}; {hint}")


@dataclass(frozen=True)
class Explanation:
    """A rule's own documentation, for `tracekit rules` and the docs page."""

    name: str
    severity: str
    threshold_ms: float | None
    summary: str
    details: list[str]
    help: str
    bad: str
    good: str


def explain(rule: type[Rule]) -> Explanation:
    text = (inspect.getdoc(rule) or "").format(threshold=f"{rule.threshold_ms / 1000:g} s")
    summary, *rest = (" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
    bad, good = (textwrap.dedent(code).strip() for code in (rule.bad, rule.good))
    threshold = rule.threshold_ms or None
    return Explanation(rule.name, rule.severity, threshold, summary, rest, rule.help, bad, good)
