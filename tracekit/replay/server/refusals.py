"""What the service refuses with 1007, and the codes that a server can close with."""

from tracekit.protocol import parts as p
from tracekit.rules import responses, setup
from tracekit.rules.engine.rule import Finding, Severity

REFUSED = (
    setup.BlockingTool,
    setup.BadThinkingLevel,
    setup.UnsupportedSetting,
    responses.SchedulingUnsupported,
)


def refusal(findings: list[Finding], since: int) -> Finding | None:
    """Of the findings of `REFUSED`, the first that makes the service close with 1007."""
    errors = (one for one in findings if one.severity is Severity.ERROR and one.seq >= since)
    return next(errors, None)


def close_code(close: p.Close) -> int:
    """The nearest code that a server can end a connection with."""
    code = close.code or 1000
    if close.by == "network":
        return 1006
    if code in (1004, 1005):
        return 1000
    return code if 1000 <= code <= 1014 or 3000 <= code < 5000 else 1011
