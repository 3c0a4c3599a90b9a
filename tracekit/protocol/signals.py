"""Lines that are not wire messages: the socket's life, gaps, and the app's signals."""

from collections.abc import Callable
from typing import Literal

from tracekit.protocol import parts as p
from tracekit.protocol.shape import Json, Leaf, Shape
from tracekit.protocol.values import count, enum, fingerprint, flag, number, string

WATCHED = ("busy", "pending", "playback_ms", "mic")
KEEPALIVE_TIMEOUT = "keepalive ping timeout"


def _word(value: object) -> str | None:
    name = enum(value)
    return name and name.lower()


def _call_id(line: Json) -> str | None:
    return string(line.get("call_id"))


def _state(line: Json) -> p.Part:
    pending, mic = line.get("pending"), line.get("mic")
    return p.AppState(
        given=frozenset(name for name in WATCHED if name in line),
        busy=flag(line.get("busy")),
        pending=frozenset(filter(string, pending)) if isinstance(pending, list) else None,
        playback_ms=number(line.get("playback_ms")),
        mic=("on" if mic else "off") if isinstance(mic, bool) else _word(mic),
        closing=line.get("closing") is True,
    )


def _side_effect(line: Json) -> p.Part:
    key = line.get("key")
    return p.SideEffect(
        _call_id(line), None if key in (None, "") else fingerprint(key), _word(line.get("status"))
    )


_CALL: dict[str, Shape] = {"call_id": Leaf.NAME}
_WAITED: dict[str, Shape] = {"waited_ms": Leaf.NUMBER}

# Each signal: the fields that are not private, and how it is read.
SIGNALS: dict[str, tuple[dict[str, Shape], Callable[[Json], p.Part]]] = {
    "state": ({"pending": Leaf.NAME, "playback_ms": Leaf.NUMBER, "mic": Leaf.ENUM}, _state),
    "read_late": (_WAITED, lambda line: p.ReadLate(number(line.get("waited_ms")))),
    "reading_stopped": (_WAITED, lambda line: p.ReadingStopped(number(line.get("waited_ms")))),
    "user_speech_end": ({}, lambda _: p.UserSpeechEnd()),
    "playback_flushed": ({}, lambda _: p.PlaybackFlushed()),
    "playback_drained": ({}, lambda _: p.PlaybackDrained()),
    "fallback": ({}, lambda _: p.Fallback()),
    "tool_started": (_CALL, lambda line: p.ToolStarted(_call_id(line))),
    "tool_finished": (_CALL, lambda line: p.ToolFinished(_call_id(line), flag(line.get("ok")))),
    "tool_timeout": (_CALL, lambda line: p.ToolTimeout(_call_id(line))),
    "side_effect": ({**_CALL, "status": Leaf.ENUM}, _side_effect),
    "action_acknowledged": (_CALL, lambda line: p.ActionAcknowledged(_call_id(line))),
    "action_confirmed": (
        {**_CALL, "outcome": Leaf.ENUM},
        lambda line: p.ActionConfirmed(_call_id(line), _word(line.get("outcome"))),
    ),
}


def signal_part(direction: str, name: str, line: Json) -> p.Part:
    if direction == "app":
        return SIGNALS[name][1](line) if name in SIGNALS else p.Note(name)
    if name == "close":
        return _close(direction, line)
    if name == "open":
        return p.Open(line.get("browser") is True, _word(line.get("credential")))
    if name == "gap":
        return p.Gap(string(line.get("reason")) or "no reason given", count(line.get("lost")))
    if name == "no_footer":
        return p.NoFooter(line.get("torn") is True)
    return p.Note(name)


def _close(direction: str, line: Json) -> p.Close:
    code, reason = count(line.get("code")), string(line.get("reason")) or ""
    by: Literal["client", "server", "network"] = "client" if direction == "client" else "server"
    if code == 1006 or (by == "client" and KEEPALIVE_TIMEOUT in reason):
        by = "network"
    return p.Close(by, code, reason, line.get("handshake_failed") is True)
