"""What the service refuses.

The rules know what is wrong with a frame. What depends on the URL or the SDK is decided here.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, get_args
from urllib.parse import parse_qs, urlsplit

from tracekit.protocol import parts as p
from tracekit.protocol.client_fields import Misfit
from tracekit.protocol.event import Event
from tracekit.protocol.profiles import Profile
from tracekit.protocol.shape import fields, fold
from tracekit.rules.engine.rule import Finding
from tracekit.rules.setup.fields import invalid

_VOICES = """
    achernar achird algenib algieba alnilam aoede autonoe callirrhoe charon despina enceladus
    erinome fenrir gacrux iapetus kore laomedeia leda orus puck pulcherrima rasalgethi sadachbia
    sadaltager schedar sulafat umbriel vindemiatrix zephyr zubenelgenubi
"""
_VOICE_PATH = "setup generationConfig speechConfig voiceConfig prebuiltVoiceConfig voiceName"


class Refusal(NamedTuple):
    code: int
    reason: str


def by_the_model(findings: Iterable[Finding]) -> Refusal | None:
    return next((Refusal(one.refusal, one.message) for one in findings if one.refusal), None)


def by_its_fields(
    event: Event, profile: Profile, vertex: bool, has_setup: bool, whole: bool
) -> Refusal | None:
    for one in invalid(event, profile, vertex, has_setup, whole):
        if not (one.misfit and _is_new(one.misfit)):
            return Refusal(1007, one.reason)
    voice: Any = event.body if event.kind == p.Setup.kind else None
    for name in _VOICE_PATH.split() if voice else ():
        voice = fields(voice).get(name)
    if profile.known and voice and str(voice).lower() not in _VOICES.split():
        return Refusal(1007, f"Requested voice api_name '{voice}' is not available for this model")
    return None


def _is_new(misfit: Misfit) -> bool:
    """Whether the installed SDK has this field, which tracekit does not know of yet."""
    from google.genai import types

    if misfit.problem != "unknown" or misfit.message == "Schema":  # the SDK's has Vertex's too
        return False
    kind: Any = types.LiveClientMessage
    for step in (*misfit.path, misfit.name):
        known = {fold(name): one for name, one in getattr(kind, "model_fields", {}).items()}
        if (field := known.get(fold(step.partition("[")[0]))) is None:
            return False
        kind = field.annotation
        while get_args(kind):  # Optional[list[...]]
            kind = get_args(kind)[0]
    return True


def by_the_endpoint(parts: Iterable[p.Part], target: str, vertex: bool) -> Refusal | None:
    """`target` is the path and the query that the client dialled."""
    url = urlsplit(f"//host{target}")
    for part in parts:
        if isinstance(part, p.Setup) and "model" in parse_qs(url.query):
            return Refusal(1007, 'Unknown name "model": Cannot bind query parameter.')
        if isinstance(part, p.Setup) and part.proactivity and not vertex:
            version = url.path.partition("generativelanguage.")[2].partition(".")[0]
            if version not in ("", "v1alpha"):
                return Refusal(1007, f"proactivity is not a field of {version}: use v1alpha.")
        if isinstance(part, p.ToolResponse) and vertex and part.scheduling:
            return Refusal(1007, "Vertex AI does not accept scheduling in a tool response.")
    return None
