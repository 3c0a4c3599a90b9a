"""The flat log that people write by hand: `{"t_ms": 0, "event": "tool_call", "call_id": ...}`."""

from collections.abc import Iterator
from pathlib import Path

from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json
from tracekit.protocol.signals import SIGNALS
from tracekit.protocol.values import fingerprint, string
from tracekit.trace.format import envelope
from tracekit.trace.format.envelope import ENVELOPE
from tracekit.trace.header import parse_header
from tracekit.trace.importers import json_lines
from tracekit.trace.importers.importer import Candidate, Importer, Log

_EVENTS = ("user_speech_end", *json_lines.FLAT_EVENTS)
_FLAGS = {
    "turn_complete": "turnComplete",
    "generation_complete": "generationComplete",
    "interrupted": "interrupted",
}


def _read(file: Candidate) -> Log | None:
    events = (json_lines.snake(str(line.get("event"))) for line in file.records)
    if any(map(json_lines.has_side, file.records)) or not any(one in _EVENTS for one in events):
        return None
    about = file.about | {"model": file.records[0].get("model")}
    return Log(parse_header(about, file.trace_id, IMPORTER.name), lambda: _entries(file.path))


def _entries(path: Path) -> Iterator[Entry]:
    names: dict[str, str | None] = {}
    conversation = json_lines.OneConversation()

    def convert(line: Json) -> Entry:
        conversation.check(line)
        t_ms, written = envelope.time_of(line), string(line.get("event"))
        if written is None:
            raise ValueError("it has no event")
        if type(line.get("call_id")) in (int, float):
            line["call_id"] = fingerprint(line["call_id"])
        name = json_lines.snake(written)
        if name == "server_content":
            return Entry(t_ms, 1, "server", None, {"serverContent": _content(line)})
        if name == "tool_call":
            call = {"id": _call_id(line), "name": string(line.get("name")) or "unnamed"}
            names[call["id"]] = call["name"]
            args = {"args": line["args"]} if "args" in line else {}
            return Entry(t_ms, 1, "server", None, {"toolCall": {"functionCalls": [call | args]}})
        if name == "tool_result":
            result = {
                "id": _call_id(line),
                "name": string(line.get("name")) or names.get(_call_id(line)),
                "response": {"error": True} if _flag(line, "ok") is False else {},
            }
            return Entry(t_ms, 1, "client", None, {"toolResponse": {"functionResponses": [result]}})
        body = {key: value for key, value in line.items() if key not in ENVELOPE}
        return Entry(t_ms, 1, "app", name if name in SIGNALS else written, body)

    return json_lines.entries(path, convert)


def _call_id(line: Json) -> str:
    if call_id := string(line.get("call_id")):
        return call_id
    raise ValueError("it has no call_id")


def _flag(line: Json, key: str) -> bool | None:
    value = line.get(key)
    if value is None:
        return None
    if (word := str(value).strip().lower()) not in ("true", "false", "1", "0"):
        raise ValueError(f"{key} must be true or false")
    return word in ("true", "1")


def _content(line: Json) -> Json:
    content: Json = {wire: True for key, wire in _FLAGS.items() if _flag(line, key)}
    if status := string(line.get("interaction_status")):
        # Python prints an enum as InteractionStatus.IDLE.
        content["interactionStatus"] = json_lines.snake(status.rpartition(".")[2]).upper()
    if reason := string(line.get("turn_complete_reason")):
        content["turnCompleteReason"] = reason.rpartition(".")[2]
    if text := string(line.get("text")):
        content["modelTurn"] = {"parts": [{"text": text}]}
    return content


IMPORTER = Importer("flat-log", "flat logs", _read, shows=("client", "server"), by_line=True)
