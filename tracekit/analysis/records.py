"""The state and the action records as plain values, for `tracekit show`."""

from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import State
from tracekit.protocol.event import Event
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
