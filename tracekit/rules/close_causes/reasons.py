"""The known close codes and reasons, each with its causes from most to least likely.

The order is a judgement from public bug reports, not a measurement. The service gives no field
for a close's cause, so this is the one place that reads its English.
"""

import re
from dataclasses import dataclass

from tracekit.rules.close_causes import causes as c
from tracekit.rules.close_causes.causes import Cause


@dataclass(frozen=True)
class Reason:
    pattern: str  # searched for in the reason, in any case
    meaning: str
    causes: tuple[Cause, ...]
    # Its words are also those of other APIs' errors, so alone they do not show a Live close.
    common: bool = False


def _reason(pattern: str, meaning: str, *causes: Cause, common: bool = False) -> Reason:
    return Reason(pattern, meaning, causes, common)


_REFUSED = "The service refused something that the client sent."
_NO_SESSION = "The service would not start the session."
_BAD_REQUEST = (
    *(c.TEXT_REPLY, c.HISTORY, c.PROACTIVITY, c.NO_MODALITY, c.BAD_SETTING, c.EMPTY_ACTIVITY),
    *(c.ACTIVITY_MARKS, c.SCHEDULING, c.MALFORMED_RESULT, c.FIRST_AUDIO),
    *(c.SECOND_SETUP, c.FIRST_VIDEO),
)
_OUT_OF_TIME = ("The session ran out of time.", c.TIME_LIMIT, c.FIXED_AGE, c.SERVICE_FAULT)
_POLICY = (c.STALE_HANDLE, c.UNKNOWN_MODEL, c.AROUND_A_TOOL, c.FIXED_AGE, c.TIME_LIMIT)
_FAULT = (c.SERVICE_FAULT, c.TIME_LIMIT, c.FIXED_AGE, c.AFFECTIVE_DIALOG, c.RESUMED_TOO_SOON)

BY_CODE = {
    1000: _reason(
        "",
        "The connection ended in good order. The Python SDK raises on that too.",
        c.USED_AFTER_CLOSE,
        c.TIME_LIMIT,
    ),
    1001: _reason("", "The other end is shutting down.", c.TIME_LIMIT, c.SERVICE_FAULT),
    1006: _reason(
        "",
        "The socket was lost, with no close frame.",
        c.NETWORK,
        c.FIXED_AGE,
        c.TIME_LIMIT,
        c.NOT_READING,
    ),
    1007: _reason(
        "", f"{_REFUSED} The code's own name, about payload data, is misleading.", *_BAD_REQUEST
    ),
    1008: _reason(
        "", "The service ended the session for a reason of its own.", *_POLICY, c.CREDENTIALS
    ),
    1009: _reason("", "A frame was too large for the end that closed.", c.TOO_LARGE),
    1011: _reason("", "The service gave up on the session.", *_FAULT, c.AROUND_A_TOOL, c.QUOTA),
    1013: _reason("", "The service asks the client to try again later.", c.QUOTA, c.SERVICE_FAULT),
}

# The first that matches counts, so the exact ones come before the vague ones.
_BY_REASON = (
    _reason(
        r"keepalive ping timeout",
        "The client closed the connection: its ping got no answer in time.",
        c.PING_TIMEOUT,
        c.NOT_READING,
        c.NETWORK,
    ),
    _reason(r"unknown name \W{0,3}proactivity", _REFUSED, c.PROACTIVITY),
    _reason(r"unknown name \W{0,3}scheduling|scheduling is not supported", _REFUSED, c.SCHEDULING),
    _reason(r"affective.?dialog", _REFUSED, c.AFFECTIVE_DIALOG, common=True),
    _reason(r"media.?chunks is deprecated", _REFUSED, c.MEDIA_CHUNKS),
    _reason(
        r"function.?response.{0,40}(must have|\.response|\.name)", _REFUSED, c.MALFORMED_RESULT
    ),
    _reason(r"invalid json payload|cannot find field", _REFUSED, c.UNKNOWN_FIELD, common=True),
    _reason(
        r"cannot extract voices|response.?modalit.{0,60}not supported",
        _REFUSED,
        c.TEXT_REPLY,
        c.NO_MODALITY,
        c.FIRST_AUDIO,
    ),
    _reason(r"thinking.?(level|budget)", _REFUSED, c.THINKING, common=True),
    _reason(
        r"\b(non_)?blocking\b.{0,60}(support|must|requir)|(must be|requires?) non_blocking",
        _REFUSED,
        c.BLOCKING_TOOL,
        common=True,
    ),
    _reason(r"requested voice|unsupported language", _REFUSED, c.VOICE, common=True),
    _reason(r"explicit activity control", _REFUSED, c.ACTIVITY_MARKS),
    _reason(r"last chunk before turn_complete", _REFUSED, c.LAST_TURN),
    _reason(r"mime.?type|audio format", _REFUSED, c.FIRST_AUDIO, common=True),
    _reason(
        r"context window|maximum (number of tokens|context)|message too big",
        _REFUSED,
        c.TOO_LARGE,
        common=True,
    ),
    _reason(
        r"bidigeneratecontent session not found|invalid session handle", _NO_SESSION, c.STALE_HANDLE
    ),
    _reason(r"session (not found|expired)", _NO_SESSION, c.STALE_HANDLE, common=True),
    _reason(r"not supported for bidi|is not found for api version", _NO_SESSION, c.UNKNOWN_MODEL),
    _reason(r"publisher model", _NO_SESSION, c.UNKNOWN_MODEL, common=True),
    _reason(
        r"token has (been used|expired)|new_session_expire_time",
        _NO_SESSION,
        c.EPHEMERAL_TOKEN,
        common=True,
    ),
    _reason(
        r"api key|unregistered callers|permission.denied|authenticat|http 40[13]",
        _NO_SESSION,
        c.CREDENTIALS,
        common=True,
    ),
    _reason(r"location is not supported", _NO_SESSION, c.REGION, common=True),
    _reason(
        r"quota|resource.{1,12}exhausted|concurrent sessions|http 429",
        "The service has no room for the session.",
        c.QUOTA,
        c.SEARCH_QUOTA,
        common=True,
    ),
    _reason(r"http 404", _NO_SESSION, c.UNKNOWN_MODEL, c.UNREACHABLE, common=True),
    _reason(r"deadline expired before operation|after receiving a goaway", *_OUT_OF_TIME),
    _reason(r"goaway|deadline.(expired|exceeded)", *_OUT_OF_TIME, common=True),
    _reason(r"precondition check failed", _REFUSED, c.EMPTY_ACTIVITY, c.ACTIVITY_MARKS, c.HISTORY),
    _reason(
        r"request contains an invalid argument", f"{_REFUSED} It does not say what.", *_BAD_REQUEST
    ),
    _reason(
        r"operation is not implemented, or supported|requested entity was not found",
        "The service ended the session, and its reason says little.",
        c.AROUND_A_TOOL,
        c.STALE_HANDLE,
        c.UNKNOWN_MODEL,
    ),
    _reason(
        r"the operation was aborted",
        "The service cut the connection.",
        c.FIXED_AGE,
        c.TIME_LIMIT,
        c.SERVICE_FAULT,
        common=True,
    ),
    _reason(
        r"internal error (encountered|occurred)",
        BY_CODE[1011].meaning,
        *BY_CODE[1011].causes,
        common=True,
    ),
    _reason(
        r"unavailable|overloaded|http 5\d\d",
        "The service could not carry on.",
        c.SERVICE_FAULT,
        common=True,
    ),
    _reason(
        r"certificate.verify.failed|sslcertverification"
        r"|self.signed certificate|unable to (verify the first|get local issuer)",
        "The TLS handshake failed.",
        c.CERTIFICATES,
        common=True,
    ),
    _reason(
        r"timed out during opening handshake|opening handshake has timed out",
        "The connection never opened.",
        c.UNREACHABLE,
        c.SERVICE_FAULT,
    ),
    _reason(r"no close frame received or sent", BY_CODE[1006].meaning, *BY_CODE[1006].causes),
    _reason(
        r"cannot call recv while another coroutine",
        "The websockets library refused a second reader.",
        c.TWO_READERS,
    ),
    _reason(
        r"websocket is (not open|already in closing or closed)",
        "The client sent on a closed socket.",
        c.USED_AFTER_CLOSE,
    ),
    _reason(r"generate_reply timed out", "LiveKit asked for a reply and got none.", c.NO_REPLY),
)

# The service's exact sentences, which show where a text is from even if it has no code.
OWN_WORDING = re.compile(
    r"exceeded your current quota|resource has been exhausted|concurrent sessions"
    r"|internal error (encountered|occurred)|the operation was aborted"
    r"|the service is currently unavailable|the model is overloaded|deadline (expired|exceeded)"
    r"|invalid json payload received|cannot find field|api key (not valid|expired)"
    r"|unregistered callers|user location is not supported|publisher model|requested voice"
    r"|unsupported language code|affective.?dialog|thinking.?(level|budget)|non_blocking"
    r"|token has been used|new_session_expire_time|goaway|context window",
    re.IGNORECASE,
)

ORDINARY_EXIT = _reason(
    "",
    "The client closed the connection itself. Python's websockets uses 1011 whenever an exception "
    "or a cancellation ends its block, so this is no fault of the service's.",
    c.LEFT_THE_BLOCK,
    c.USED_AFTER_CLOSE,
)


def by_reason(text: str, is_live: bool = True) -> Reason | None:
    """`is_live` is False for text that may be about something other than a Live connection."""
    known = (reason for reason in _BY_REASON if is_live or not reason.common)
    return next((one for one in known if re.search(one.pattern, text, re.IGNORECASE)), None)
