"""The likeliest cause of one close, and a fix that suits its trace."""

from collections.abc import Iterator

from tracekit.protocol import parts as p
from tracekit.protocol.audio import MIC_RATE
from tracekit.rules.close_causes import causes as c
from tracekit.rules.close_causes import reasons
from tracekit.rules.close_causes.causes import Cause
from tracekit.rules.close_causes.circumstances import Circumstances
from tracekit.rules.close_causes.suspect_settings import removable

_EXPLAIN = "If it keeps happening, give its code and reason to `tracekit explain`."
_BISECT = "`tracekit bisect` asks the service what it objects to."
_RESUMES = "The app resumed as it should."

UNEXPLAINED = f"{c.ASK_TO_RESUME} {c.RESUME} {_EXPLAIN}"


def for_close(close: p.Close, seen: Circumstances) -> tuple[str, str]:
    """The evidence for the likeliest cause, and its fix. No cause is named on a guess."""
    cause, evidence = _likeliest(close, seen)
    if cause is c.BAD_SETTING:
        return evidence, _take_out(seen)
    if cause is None and close.code == 1007:
        return "", f"The service refused something that the client sent. {_BISECT}"
    fix = cause.fix if cause else UNEXPLAINED
    for sentence in _done_already(seen):
        fix = fix.replace(sentence, _RESUMES if sentence == c.RESUME else "")
    return evidence, " ".join(fix.split())


def _likeliest(close: p.Close, seen: Circumstances) -> tuple[Cause | None, str]:
    named, coded = reasons.by_reason(close.reason), reasons.BY_CODE.get(close.code or 0)
    causes = named.causes if named else ()
    if close.by == "network" and close.code != 1006 and causes:
        causes = causes[:1]  # the client's own library gave the reason
    if len(causes) == 1 and _can_be(causes[0], seen):
        return causes[0], _sign(causes[0], seen) or _sign(c.NAMED_SETTING, seen)
    if causes[:1] == (c.QUOTA,):
        return (c.SEARCH_QUOTA, found) if (found := _sign(c.SEARCH_QUOTA, seen)) else (c.QUOTA, "")
    # What any close can come from, when its code and reason lead nowhere.
    rest = (c.SECOND_SETUP, c.NAMED_SETTING, c.EPHEMERAL_TOKEN, c.NO_ROOM, c.BAD_SETTING)
    candidates = [*causes, *(coded.causes if coded else ()), *(rest * (close.by == "server"))]
    for cause in sorted(candidates, key=lambda one: one in (c.BAD_SETTING, c.UNKNOWN_MODEL)):
        if evidence := _sign(cause, seen):
            return cause, evidence
    return None, ""


def _sign(cause: Cause, seen: Circumstances) -> str:
    return (cause.sign and cause.sign(seen)) or ""


def _can_be(cause: Cause, seen: Circumstances) -> bool:
    """A reason can speak of a session or a mime type and mean something else than usual."""
    setup = seen.connection.setup
    if cause is c.STALE_HANDLE:
        return setup is None or setup.handle is not None
    return not (cause is c.FIRST_AUDIO and _sign(c.FIRST_VIDEO, seen))


def _take_out(seen: Circumstances) -> str:
    settings = removable(seen.setup)
    if not settings:
        return "It has no setting to take out, so check the model's name and the API version."
    return f"Take these out of the config until it connects: {', '.join(settings)}. {_BISECT}"


def _done_already(seen: Circumstances) -> Iterator[str]:
    setup, audio = seen.connection.setup, seen.sent.first_audio
    if seen.resumed or seen.connection.has_handle or (setup and setup.wants_resumption):
        yield c.ASK_TO_RESUME
    if seen.resumed:
        yield c.RESUME
    if ("contextWindowCompression",) in seen.setup:
        yield c.COMPRESS
    if seen.earlier_ages_ms:
        yield c.RETRY
    if setup and "AUDIO" in setup.modalities:
        yield c.ASK_FOR_AUDIO
    parts = audio.parts if audio else ()
    if any(isinstance(part, p.MicAudio) and part.audio.rate == MIC_RATE for part in parts):
        yield c.LABEL_AUDIO
