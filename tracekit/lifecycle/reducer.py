"""The one reducer. It never raises on a bad order: it carries on, and a rule reports it."""

from collections.abc import Callable
from typing import Any, TypeAlias

from tracekit.lifecycle import actions, caller, turns
from tracekit.lifecycle.state import Connection, Mic, State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.places import TASK_REPORTS
from tracekit.protocol.profiles import profile_of

Transition: TypeAlias = Callable[[State, Any, Event], State]

SOUND_DB = -42  # a quiet room is below it, and a quiet voice above
_NO_CONNECTION = ("recorder", "caller", "player")


def reduce(state: State, event: Event) -> State:
    state = focus(state, event)
    for part in event.parts:
        state = TRANSITIONS.get(type(part), unchanged)(state, part, event)
    return state


def focus(state: State, event: Event) -> State:
    """Bring the event's connection to the front."""
    current = state.connection
    if event.conn == current.number or event.dir in _NO_CONNECTION:
        return state
    if current.generation:
        state = state._replace(others=state.others.insert(current.number, current))
    known = state.others.get(event.conn)
    if known is None:
        return _connect(state, event.conn)
    return state._replace(connection=known, others=state.others.remove(event.conn))


def unchanged(state: State, part: p.Part, event: Event) -> State:
    return state


def _connect(state: State, number: int) -> State:
    generation, model = state.generations + 1, state.default_model
    connection = Connection(number, generation, model, profile_of(model, None, state.declared))
    return state._replace(connection=connection, generations=generation)


def _setup(state: State, part: p.Setup, event: Event) -> State:
    # A log that leaves `conn` out shows a reconnect only by its second setup.
    if state.connection.setup or state.connection.closed:
        state = _connect(actions.lose_open_calls(state, event), event.conn)
    model = part.model or state.default_model
    return _declare(state, part).with_connection(
        setup=part,
        model=model,
        profile=profile_of(model, part, state.declared),
        seeding=part.seeds_history,
    )


def _declare(state: State, part: p.Setup | p.ContextUpdate, *_: Event) -> State:
    tools = {tool.name: tool for tool in part.declarations}
    return state.with_connection(tools=tools) if tools else state


def _setup_complete(state: State, part: p.SetupComplete, event: Event) -> State:
    # And a log that leaves the client out too, only by a second setupComplete.
    was = state.connection
    if was.setup is None and (was.ready or was.closed):
        state = _connect(actions.lose_open_calls(state, event), event.conn)
    if state.connection.generation > 1 and not state.connection.ready:
        state = state._replace(reconnected=state.reconnected + 1)
    return state.with_connection(ready=True)


def _close(state: State, part: p.Close, event: Event) -> State:
    if state.connection.closed:
        return state
    state = actions.lose_open_calls(state, event)
    state = turns.connection_ended(state)
    return state.with_connection(close=part, closed=event, mic=Mic())


def _go_away(state: State, part: p.GoAway, event: Event) -> State:
    t_ms, left = event.t_ms, part.time_left_ms
    deadline = None if t_ms is None or left is None else t_ms + left
    return state.with_connection(go_away=event, deadline_ms=deadline)


def _mic(state: State, **changes: bool) -> State:
    return state.with_connection(mic=state.connection.mic._replace(**changes))


def _mic_audio(state: State, part: p.MicAudio, event: Event) -> State:
    mic = state.connection.mic
    # While the model speaks, the microphone's noise says nothing about a new request.
    if mic.answered and not state.connection.turn.generating:
        db = part.audio.db
        if db is None or db >= SOUND_DB:
            return _mic(state, streaming=True, answered=False)
    return state if mic.streaming else _mic(state, streaming=True)


def _audio_stream_end(state: State, part: p.AudioStreamEnd, event: Event) -> State:
    # Muting a microphone that has heard nothing new asks nothing of the model.
    muted = _mic(state, streaming=False)
    return muted if state.connection.mic.answered else turns.commit(muted, event)


def _app_state(state: State, part: p.AppState, event: Event) -> State:
    connection = state.connection
    if "playback_ms" in part.given:
        playback = connection.playback._replace(reported_ms=part.playback_ms)
        state = state.with_connection(playback=playback)
    changes = {name: getattr(part, name) for name in part.given - {"playback_ms"}}
    return state.with_connection(app=connection.app._replace(**changes)) if changes else state


def _playback_stopped(state: State, part: p.Part, event: Event) -> State:
    playback = state.connection.playback
    reported = None if playback.estimated else 0.0
    return state.with_connection(
        playback=playback._replace(ends_at_ms=event.t_ms, reported_ms=reported)
    )


def _fallback(state: State, part: p.Fallback, event: Event) -> State:
    return state.with_connection(app=state.connection.app._replace(gave_up=True))


def _of_caller(change: Callable[[caller.Caller, Any, Event], caller.Caller]) -> Transition:
    return lambda state, part, event: state._replace(caller=change(state.caller, part, event))


TRANSITIONS: dict[type[p.Part], Transition] = {
    # Connection
    p.Open: lambda state, part, _: state.with_connection(opened=part),
    p.Setup: _setup,
    p.ContextUpdate: _declare,
    p.SetupComplete: _setup_complete,
    p.NewHandle: lambda state, *_: state.with_connection(has_handle=True),
    p.GoAway: _go_away,
    p.Close: _close,
    # The user
    p.MicAudio: _mic_audio,
    p.AudioStreamEnd: _audio_stream_end,
    p.ActivityStart: lambda state, *_: turns.user_speaks(_mic(state, in_activity=True)),
    p.ActivityEnd: lambda state, _, event: turns.commit(_mic(state, in_activity=False), event),
    p.ClientContent: turns.client_content,
    p.RealtimeText: lambda state, _, event: turns.commit(state.with_turn(text=event), event),
    p.UserSpeechEnd: lambda state, _, event: turns.commit(state, event),
    p.VoiceActivity: turns.voice_activity,
    p.InputTranscript: turns.input_transcript,
    p.InterimTranscript: turns.input_transcript,
    # The model
    p.ModelAudio: turns.model_audio,
    p.ModelVideo: turns.model_video,
    p.ModelText: turns.model_text,
    p.OutputTranscript: turns.output_transcript,
    p.GenerationComplete: turns.generation_complete,
    p.WaitingForInput: lambda state, *_: state.with_turn(asked=None),
    p.Interrupted: turns.interrupted,
    p.TurnEnd: turns.turn_end,
    # Calls
    p.ToolCall: turns.tool_call,
    p.ToolResponse: actions.respond,
    p.Cancellation: actions.cancel,
    p.ActionAcknowledged: actions.acknowledge,
    p.ToolStarted: actions.start,
    p.ToolFinished: actions.finish,
    p.ToolTimeout: actions.time_out,
    p.SideEffect: actions.side_effect,
    p.ActionConfirmed: actions.confirm,
    **dict.fromkeys(TASK_REPORTS, actions.note_task),
    # The app
    p.AppState: _app_state,
    p.PlaybackFlushed: _playback_stopped,
    p.PlaybackDrained: _playback_stopped,
    p.Fallback: _fallback,
    # The caller
    p.CallerOpen: _of_caller(caller.opened),
    p.CallerAudio: _of_caller(caller.spoke),
    p.CallerPlayback: _of_caller(caller.queued),
    p.CallerFlush: _of_caller(caller.flushed),
    p.CallerClose: _of_caller(caller.closed),
}
