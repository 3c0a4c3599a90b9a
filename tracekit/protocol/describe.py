"""An event as one readable line, in the wire's own words, safe to print."""

from collections.abc import Callable
from dataclasses import replace

import orjson

from tracekit.protocol import endings, places, player
from tracekit.protocol import parts as p
from tracekit.protocol.caller.describe import describe as describe_caller
from tracekit.protocol.event import Event
from tracekit.protocol.signals import SIGNALS
from tracekit.protocol.values import string
from tracekit.text import counted, duration, plain

ARROWS = {"client": "→", "server": "←", "app": "•", "recorder": "!", "caller": "☎", "player": "▶"}

_WIRE_NAMES: dict[type[p.Part], str] = {
    p.ContextUpdate: "contextUpdate",
    p.MediaChunks: "mediaChunks",
    p.ActivityStart: "activityStart",
    p.ActivityEnd: "activityEnd",
    p.AudioStreamEnd: "audioStreamEnd",
    p.SetupComplete: "setupComplete",
    p.GenerationComplete: "generationComplete",
    p.WaitingForInput: "waitingForInput",
    p.NewHandle: "resumption handle",
    p.NotResumable: "not resumable now",
    p.ModelVideo: "video",
}


def describe(event: Event, private: bool = True) -> str:
    """Without `private` it has nothing that a `hashed` trace would hide, whatever the source."""
    if event.dir == "caller":
        return describe_caller(event.parts[0])
    if event.dir == "player":
        return plain(player.describe(event.parts[0]) or event.kind)
    about_code = places.describe(_without_text(event.parts[0], private)) if event.name else None
    if about_code:
        text = about_code.removesuffix(": ")
    elif event.dir == "app":
        public = SIGNALS[event.name][0] if event.name in SIGNALS else ("call_id",)
        shown = (
            f"{key}={_short(value)}"
            for key, value in event.body.items()
            if private or key in public or (event.name in SIGNALS and isinstance(value, bool))
        )
        text = _words("app:", event.name != "state" and event.name, *shown)
    elif event.parts and not isinstance(event.parts[0], p.UnknownKey):
        parts = sorted(
            _as_written(event) if private else event.parts,
            key=lambda part: isinstance(part, p.Usage),
        )
        text = ", ".join(_part(part, _short if private else _nothing) for part in parts)
    elif event.kind == "empty":
        text = "empty frame"
    else:
        text = _words("frame with", *(event.body if private else ["an unknown key"]))
    return plain(text, 300)


def _as_written(event: Event) -> tuple[p.Part, ...]:
    """A close's part has only the service's own wording, and the file may hold more."""
    if isinstance(close := event.parts[0], p.Close):
        return (replace(close, reason=string(event.body.get("reason")) or ""),)
    return event.parts


def _without_text(part: p.Part, private: bool) -> p.Part:
    return replace(part, text="") if isinstance(part, places.AppLog) and not private else part


def _nothing(text: str) -> str:
    return ""


def _words(*words: object) -> str:
    return " ".join(str(word) for word in words if word)


def _short(value: object) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return text if len(text) <= 120 else text[:119] + "…"


def _part(part: p.Part, said: Callable[[str], str]) -> str:
    match part:
        case p.Setup():
            return _words("setup", part.model, part.handle and "(resuming)")
        case p.ClientContent():
            return _words("user turn" if part.complete else "user context", said(part.text))
        case p.RealtimeText():
            return _words("user text", said(part.text))
        case p.MicAudio(audio) | p.ModelAudio(audio):
            size = duration(audio.ms) if audio.rate else f"{audio.size} bytes"
            return f"{'mic' if isinstance(part, p.MicAudio) else 'audio'} {size}"
        case p.ToolResponse():
            outcome = "interim" if part.interim else "ok" if part.ok else "error"
            return _words("toolResponse", part.name, part.id, outcome, part.scheduling)
        case p.ModelText():
            return _words("thought" if part.thought else "text", said(part.text))
        case p.InputTranscript():
            return _words("heard", said(part.text))
        case p.InterimTranscript():
            return _words("hearing", said(part.text))
        case p.OutputTranscript():
            return _words("said", said(part.text))
        case p.ToolCall():
            return _words("toolCall", part.name, part.id)
        case p.Cancellation():
            return f"toolCallCancellation {part.id}"
        case p.TurnEnd():
            return _words("turnComplete" if part.complete else "status", part.status, part.reason)
        case p.Usage():
            return f"{sum(tokens.count for tokens in part.tokens)} tokens"
        case p.GoAway():
            return f"goAway in {duration(part.time_left_ms)}"
        case p.ServerError():
            return _words("error", part.code, part.status, _short(part.message))
        case p.VoiceActivity():
            return "user starts speaking" if part.started else "user stops speaking"
        case p.Open():
            return _words("open", part.browser and "from a browser", part.credential)
        case p.Close() if part.is_ordinary_exit:
            return "closed by client (ordinary Python shutdown)"
        case p.Close():
            what = "handshake failed" if part.handshake_failed else f"closed by {part.by}"
            return _words(what, part.code, _short(part.reason))
        case p.Gap():
            return f"gap: {part.reason}"
        case p.NoFooter():
            return "the file ends with no footer"
        case endings.ProcessEnded():
            return f"process ended by {part.by}"
        case endings.LeftUnread():
            return f"left {counted(part.frames, 'frame') if part.frames else 'frames'} unread"
        case p.UnknownKey():
            return "an unknown key"
        case p.Note():
            return part.name
    return _WIRE_NAMES.get(type(part), part.kind)
