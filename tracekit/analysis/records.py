"""The state, the action records and the waits as plain values, for JSON and for SQL."""

from collections.abc import Iterable, Iterator

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.silences import Silence
from tracekit.lifecycle.state import State
from tracekit.protocol.event import Event
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json


def event_record(event: Event) -> Json:
    envelope = {"seq": event.seq, "t_ms": event.t_ms, "conn": event.conn, "dir": event.dir}
    if event.is_frame:
        return envelope | {"event": event.kind, "message": event.body}
    return envelope | {"event": event.name, "fields": event.body, "read": event.read}


def state_record(state: State, t_ms: float | None) -> Json:
    now = state.connection
    playback, app = now.playback, now.app
    return {
        "server": state.server.value,
        "interaction": now.turn.interaction or None,
        "playback": {
            "queued_ms": playback.queued_ms(t_ms),
            "estimated": playback.estimated,
            "epoch": playback.epoch,
        },
        "mic": {"streaming": now.mic.streaming, "in_activity": now.mic.in_activity},
        "connection": {
            "generation": now.generation,
            "model": now.model,
            "has_handle": now.has_handle,
            "go_away_deadline_ms": now.deadline_ms,
            "closed_by": now.close and now.close.by,
            "close_code": now.close and now.close.code,
        },
        "app": {"busy": app.busy, "pending": None if app.pending is None else sorted(app.pending)},
        "calls": [call_record(call, state) for call in state.calls],
    }


def call_record(call: Call, state: State) -> Json:
    moments = {
        "issued": call.issued,
        "acknowledged": call.acknowledged,
        "dispatched": call.started,
        "result": call.response or call.finished,
        "idle": call.idle,
        "confirmed": call.confirmed,
    }
    return {
        "call_id": call.id,
        "name": call.name,
        "interaction": call.interaction,
        "stage": call.stage.value,
        "outcome": call.outcome,
        "confirmed_outcome": call.confirmed_outcome,
        "confirmation_inferred": call.confirmation_inferred if call.confirmed else None,
        "side_effect": call.effect.value,
        **{f"{name}_ms": event and event.t_ms for name, event in moments.items()},
        **call.while_out(state.tally)._asdict(),
    }


def wait_records(silences: Iterable[Silence]) -> Iterator[Json]:
    for number, silence in enumerate(silences, 1):
        for wait in silence.waits:
            yield {
                "silence": number,
                "owner": wait.owner.value,
                "tool": wait.tool,
                "start_ms": round(wait.start_ms, 3),
                "duration_ms": round(wait.ms, 3),
                "ended_by": silence.ended_by.value,
                "estimated": wait.estimated,
                "seq": wait.seq,
                "at": place_records(wait.at),
            }


def place_records(places: Iterable[Place]) -> list[Json]:
    return [{"file": one.file, "line": one.line, "function": one.function} for one in places]
