"""What the service refuses, and the codes that a server can close with.

The rules know what a model refuses. What depends on the URL is decided here.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tracekit.protocol import parts as p
from tracekit.rules.engine.rule import Finding


class Refusal(NamedTuple):
    code: int
    reason: str


def by_the_model(findings: Iterable[Finding]) -> Refusal | None:
    return next((Refusal(one.refusal, one.message) for one in findings if one.refusal), None)


def by_the_endpoint(parts: Iterable[p.Part], version: str | None, vertex: bool) -> Refusal | None:
    """`version` is that of the Gemini API, such as v1beta, if the URL's path gives it."""
    for part in parts:
        if isinstance(part, p.Setup) and part.proactivity and version not in (None, "v1alpha"):
            return Refusal(1007, f"proactivity is not a field of {version}: use v1alpha.")
        if isinstance(part, p.ToolResponse) and vertex and part.scheduling:
            return Refusal(1007, "Vertex AI does not accept scheduling in a tool response.")
    return None


def close_code(close: p.Close) -> int:
    """The nearest code that a server can end a connection with."""
    code = close.code or 1000
    if close.by == "network":
        return 1006
    if code in (1004, 1005):
        return 1000
    return code if 1000 <= code <= 1014 or 3000 <= code < 5000 else 1011
