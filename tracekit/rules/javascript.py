"""Advice for a client in JavaScript. The rules write theirs for the Python SDK.

The two SDKs mostly differ in spelling. Where they work differently, the advice is replaced.
"""

import re

from tracekit.protocol.shape import respell

# By a phrase that marks a piece of advice as Python's alone.
_INSTEAD = {
    "receive()": (
        "Handle every message in onmessage for as long as the connection is open. A turnComplete "
        "with IN_PROGRESS, or with a call open, does not end the model's work."
    ),
    "reads the caller ends": (
        "Close the session when the caller's socket closes. If it is still connecting then, close "
        "it as soon as it opens."
    ),
    "asyncio": (
        "Keep onmessage short: use the async form of a slow call, and move heavy work to a worker."
    ),
    "in tasks of their own": (
        "Do not make the next message wait: start tools and playback from onmessage without "
        "awaiting them, and catch what they reject with."
    ),
    "proactivity needs": (
        'proactivity needs v1alpha: give GoogleGenAI httpOptions: { apiVersion: "v1alpha" }, '
        "or remove it."
    ),
    "cancel the call's task": (
        "On toolCallCancellation, abort the call's work with an AbortController, and send nothing."
    ),
    "await the task": "Catch it with try/catch or .catch(), or it is an unhandled rejection.",
}
_SNAKE_CASE = re.compile(r"\b[a-z]+(?:_[a-z]+)+\b")
_ARGUMENTS = re.compile(r"(?<=\w)\((\w+=[^()]*)\)")
_ARGUMENT = re.compile(r'\b([a-z]\w*)=(?=[\w"[{]|[.]{3})')
_REPORT = re.compile(r'rec\.(?:watch\((?P<getter>\w+)=.*|mark\((?P<name>"\w+"), (?P<fields>.*))\)$')


def in_javascript(help: str) -> str:
    for phrase, advice in _INSTEAD.items():
        if phrase in help:
            return advice
    help = help.replace("that raise", "that throw")
    help = _ARGUMENTS.sub(r"({ \1 })", _SNAKE_CASE.sub(_camel_case, help))
    help = _ARGUMENT.sub(r"\1: ", help.replace("=True", "=true").replace("=False", "=false"))
    return re.sub(r"\b(audio|video|media)=", r"\1", help)


def need_in_javascript(reason: str) -> str:
    """How to supply missing evidence. JavaScript has no `wrap`, and reports in signal frames."""
    if found := _REPORT.search(reason):
        name = found["name"] or '"state"'
        fields = found["getter"] or _ARGUMENT.sub(r"\1: ", found["fields"])
        frame = f"{{ tracekit: {{ event: {name}, {fields} }} }}"
        return f"{reason[: found.start()]}while tracekit records, send {frame} on the socket"
    for python, javascript in (
        ("only the SDK tap", "only the Python SDK's tap"),
        (": client = tracekit.wrap(client)", ""),
        ("tracekit.wrap(client)", "tracekit record"),
        ("record the server with tracekit record", "only a Python server's is recorded"),
    ):
        reason = reason.replace(python, javascript)
    return reason


def _camel_case(match: re.Match[str]) -> str:
    """The protocol's fields and the SDK's methods. tracekit's own names are the same everywhere."""
    first, *rest = match[0].split("_")
    return first + "".join(map(str.title, rest)) if first == "send" else respell(match[0])
