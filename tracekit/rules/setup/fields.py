"""Requests that the service refuses with 1007. The local server refuses the same ones."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from tracekit.protocol import parts as p
from tracekit.protocol.client_fields import Misfit, misfits
from tracekit.protocol.event import Event
from tracekit.protocol.profiles import Feature, Profile
from tracekit.protocol.shape import fields, fold, items
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Rule, Severity, StepView, on
from tracekit.rules.engine.symptoms import Symptom

_RECENT = 8  # frames
_INVALID = "Request contains an invalid argument."
_PAYLOAD = "Invalid JSON payload received."
_ABOUT_A_FIELD = re.compile(r"invalid json payload|unknown name|invalid value at", re.IGNORECASE)
_JSON_SCHEMA = "Give the schema as parameters_json_schema, which takes JSON Schema as it is."


class Invalid(NamedTuple):
    reason: str  # as the service words it
    message: str
    help: str
    misfit: Misfit | None = None


def invalid(
    event: Event, profile: Profile, vertex: bool, has_setup: bool, whole: bool = True
) -> Iterator[Invalid]:
    """What is wrong with a client's frame. A setup is not `whole` if a token may add to it."""
    yield from map(_field, misfits(event.body, vertex))
    for setup in (part for part in event.parts if isinstance(part, p.Setup)):
        if has_setup:
            yield Invalid(
                _INVALID,
                "A second setup was sent on one connection.",
                "Open a new connection for a new setup, or send a contextUpdate.",
            )
        tools = items(fields(fields(event.body).get("setup")).get("tools"))
        asked = {
            Feature.NO_MODALITY: whole and not setup.modalities,
            Feature.EXTRA_HIGH_THINKING: setup.thinking_level == "XHIGH",
            Feature.URL_CONTEXT: any("urlcontext" in map(fold, fields(one)) for one in tools),
        }
        for feature in filter(asked.get, profile.unsupported):
            reason, what, help = _FEATURES[feature]
            yield Invalid(reason, f"{setup.model} refuses a setup with {what}.", help)


_FEATURES = {
    Feature.NO_MODALITY: (
        "Cannot extract voices from a non-audio request.",
        "no responseModalities",
        'Ask for response_modalities=["AUDIO"].',
    ),
    Feature.EXTRA_HIGH_THINKING: (_INVALID, "the thinking level XHIGH", "Use HIGH or below."),
    Feature.URL_CONTEXT: (_INVALID, "the urlContext tool", "Fetch pages in a tool of your own."),
}


def _field(misfit: Misfit) -> Invalid:
    place, name = ".".join(misfit.path), misfit.name
    help = "Remove it, or check its name and place in the Live API's reference."
    if misfit.problem == "scalar":
        place = ".".join((*misfit.path, name))
        return Invalid(
            f"{_PAYLOAD} Invalid value at '{place}'",
            f"{place} must be an object.",
            'Wrap the value as the reference shows. A text is {"parts": [{"text": ...}]}.',
            misfit,
        )
    if misfit.problem == "list":
        why, message = (
            "Proto field is not repeating, cannot start list.",
            f"{place}.type is a list.",
        )
    else:
        why, message = "Cannot find field.", f"{place or 'A frame'} cannot have the field {name}."
    if misfit.belongs_in:
        help = f"Move it into {misfit.belongs_in}."
    reason = f"{_PAYLOAD} Unknown name \"{name}\" at '{place}': {why}"
    return Invalid(reason, message, _JSON_SCHEMA if misfit.message == "Schema" else help, misfit)


class InvalidRequest(Rule):
    """The server closed with 1007 after a frame of a kind that it is known to refuse.

    That is a field that the protocol does not have there, such as `speechConfig` directly in
    `setup`, or `additionalProperties` in a tool's `parameters`; a second setup on one connection;
    no `responseModalities` on Gemini 3.1; and `XHIGH` or `urlContext` on `gemini-4-live`. A frame
    that the server accepts is no finding, so neither is a field that is newer than tracekit.
    """

    name = "invalid-request"
    severity = Severity.ERROR
    needs = (Need.CLIENT,)
    gap_proof = True
    explains = (Symptom.CLOSE,)
    help = "Send only the fields of the Live API's reference, each in its place."
    bad = """
        {"setup": {"model": model, "responseModalities": ["AUDIO"]}}
    """
    good = """
        {"setup": {"model": model, "generationConfig": {"responseModalities": ["AUDIO"]}}}
    """

    def __init__(self, step: StepView) -> None:
        super().__init__(step)
        self._sent: deque[tuple[Event, bool]] = deque(maxlen=_RECENT)  # and if it follows a setup

    @on(p.Setup, p.ClientContent, p.ToolResponse, p.RealtimeText, p.MicAudio, p.Video, steady=False)
    def _frame(self, part: p.Part) -> None:
        self._sent.append((self.step.event, self.step.before.connection.setup is not None))

    @on(p.Close)
    def _closed(self, close: p.Close) -> None:
        event, was = self.step.event, self.step.before.connection
        explained = (Symptom.CLOSE, event.conn) in self.step.explaining
        if close.by != "server" or close.code != 1007 or explained:
            return
        whole = not (was.opened and was.opened.credential == "ephemeral")
        found = [
            (sent, one)
            for sent, has_setup in self._sent
            if sent.conn == event.conn and (has_setup or not was.ready)
            for one in invalid(sent, was.profile, False, has_setup, whole)
            if _fits(one, close.reason)
        ]
        reason = fold(close.reason)
        named = (pair for pair in found if pair[1].misfit and fold(pair[1].misfit.name) in reason)
        if found:
            sent, one = next(named, found[0])
            self.report(sent, one.message, event, help=one.help)


def _fits(one: Invalid, reason: str) -> bool:
    """Whether the server's reason allows for this cause."""
    if one.misfit:  # `malformed-frame` has the top level
        return bool(one.misfit.path and (not reason or _ABOUT_A_FIELD.search(reason)))
    return not _ABOUT_A_FIELD.search(reason)
