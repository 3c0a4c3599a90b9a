"""Lines that are not wire messages: the socket's life, gaps, and the app's signals."""

from collections.abc import Callable
from typing import Literal

from tracekit.protocol import parts as p
from tracekit.protocol import places
from tracekit.protocol.caller.signals import CALLER_SIGNALS
from tracekit.protocol.endings import ENDINGS
from tracekit.protocol.player import PLAYER_SIGNALS
from tracekit.protocol.shape import Json, Leaf, Shape, items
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


def _waited(line: Json) -> tuple[float | None, str | None]:
    return number(line.get("waited_ms")), _word(line.get("receiver"))


def _task(line: Json) -> tuple[str | None, str | None, float | None]:
    return _call_id(line), string(line.get("tool_name")), number(line.get("ran_ms"))


def _exception_type(line: Json) -> str | None:
    return string(line.get("exception_type"))


def _task_failed(line: Json) -> p.Part:
    return places.TaskFailed(*_task(line), _exception_type(line), _word(line.get("caught_by")))


def _loop_blocked(line: Json) -> p.Part:
    blocked_ms, neighbour = number(line.get("blocked_ms")), string(line.get("neighbour"))
    return places.LoopBlocked(
        blocked_ms, _word(line.get("by")), neighbour, line.get("ongoing") is True
    )


def _log(line: Json) -> p.Part:
    logger, text = string(line.get("logger_name")), string(line.get("text"))
    return places.AppLog(_word(line.get("level")), logger, text, _exception_type(line))


_CALL: dict[str, Shape] = {"call_id": Leaf.NAME}
_WAITED: dict[str, Shape] = {"waited_ms": Leaf.NUMBER, "receiver": Leaf.ENUM}
_TASK: dict[str, Shape] = {**_CALL, "tool_name": Leaf.NAME, "ran_ms": Leaf.NUMBER}
_RAISED: dict[str, Shape] = {"exception_type": Leaf.CODE}

# Each signal: the fields that are not private, and how it is read.
SIGNALS: dict[str, tuple[dict[str, Shape], Callable[[Json], p.Part]]] = {
    "state": ({"pending": Leaf.NAME, "playback_ms": Leaf.NUMBER, "mic": Leaf.ENUM}, _state),
    "read_late": (_WAITED, lambda line: p.ReadLate(*_waited(line))),
    "reading_stopped": (_WAITED, lambda line: p.ReadingStopped(*_waited(line))),
    "user_speech_end": ({}, lambda _: p.UserSpeechEnd()),
    "playback_flushed": ({}, lambda _: p.PlaybackFlushed()),
    "playback_drained": ({}, lambda _: p.PlaybackDrained()),
    "hang_up": (
        {"by": Leaf.ENUM, "unplayed_ms": Leaf.NUMBER},
        lambda line: p.HangUp(_word(line.get("by")), number(line.get("unplayed_ms"))),
    ),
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
    "task_failed": ({**_TASK, **_RAISED, "caught_by": Leaf.ENUM}, _task_failed),
    "task_waiting": (_TASK, lambda line: places.TaskWaiting(*_task(line))),
    "task_cancelled": (_TASK, lambda line: places.TaskCancelled(*_task(line))),
    "task_returned": (_TASK, lambda line: places.TaskReturned(*_task(line))),
    "loop_blocked": (
        {"blocked_ms": Leaf.NUMBER, "by": Leaf.ENUM, "neighbour": Leaf.NAME},
        _loop_blocked,
    ),
    "app_exception": (_RAISED, lambda line: places.AppException(_exception_type(line))),
    "app_log": ({"level": Leaf.ENUM, "logger_name": Leaf.CODE, **_RAISED}, _log),
    "caller_place": ({"what": Leaf.ENUM}, lambda line: p.CallerPlace(_word(line.get("what")))),
    **CALLER_SIGNALS,
    **PLAYER_SIGNALS,
    **ENDINGS,
}


def signal_part(direction: str, name: str, line: Json) -> p.Part:
    if direction in ("app", "caller", "player"):
        # An app may give a mark of its own the name of one of these events.
        side = "caller" if name in CALLER_SIGNALS else "player" if name in PLAYER_SIGNALS else "app"
        known = name in SIGNALS and side == direction
        return SIGNALS[name][1](line) if known else p.Note(name)
    if name == "close":
        return _close(direction, line)
    if name == "open":
        credential, framework = _word(line.get("credential")), _word(line.get("framework"))
        version = tuple(count(one) or 0 for one in items(line.get("framework_version"))[:3])
        return p.Open(line.get("browser") is True, credential, framework, version)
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
