"""How events move the server axis.

    IDLE --user commits--> AWAITING_SERVER --output--> IN_PROGRESS <--> TOOL_RUNNING --> IDLE

An *interaction* is one request and all the work that it causes, over any number of turns. Under
the standard profile `turnComplete` ends the model's work and open calls outlive it; under
extended thinking only IDLE does. With automatic activity detection nothing marks the request,
so output from an idle model opens an interaction too.

Within an interaction, each of the model's turns is one `Reply`. Output makes it STREAMING from any
state, and `turnComplete`, IDLE or a close makes it NONE:

    NONE --output--> STREAMING --generationComplete--> GENERATED
                         '------interrupted--> CUT_OFF <--'
"""

from collections.abc import Iterable

from tracekit.lifecycle import actions
from tracekit.lifecycle.state import Connection, Playback, Reply, Server, State, Turn
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event


def commit(state: State, event: Event, reply_due: bool = True) -> State:
    """The user's turn is over."""
    phase = state.connection.turn.phase
    if reply_due:
        state = state.with_turn(asked=event)
    if phase is Server.IN_PROGRESS:
        return state.with_turn(queued=event)
    return _begin(state, Server.AWAITING_SERVER) if phase is Server.IDLE else state


def client_content(state: State, part: p.ClientContent, event: Event) -> State:
    state = state.with_turn(text=event)
    if not part.complete:
        return state
    if state.connection.seeding:
        return state.with_connection(seeding=False)
    return commit(state, event)


def user_speaks(state: State) -> State:
    return state.with_turn(user_spoke=True, asked=None)


def voice_activity(state: State, part: p.VoiceActivity, event: Event) -> State:
    # The server hears noise too, and may rightly decide not to answer it.
    return user_speaks(state) if part.started else commit(state, event, reply_due=False)


def input_transcript(state: State, part: p.Part, event: Event) -> State:
    idle = state.connection.turn.phase is Server.IDLE
    return state.with_turn(user_spoke=True) if idle else state


def mid_reply(connection: Connection) -> bool:
    """Whether more of the model's audio would only lengthen the reply that it is giving."""
    turn, calls = connection.turn, connection.calls
    return (
        turn.first_audio is not None
        and connection.mic.answered
        and turn.flowing
        and not (calls.unspoken or calls.just_told)
    )


def model_audio(state: State, part: p.ModelAudio, event: Event) -> State:
    if not mid_reply(state.connection):
        state = actions.model_spoke(_output(state))
        now = state.connection
        if now.turn.first_audio is None:
            turn, playback = now.turn._replace(first_audio=event), now.playback
            state = state.with_connection(turn=turn, playback=playback._replace(received_ms=0.0))
    return more_audio(state, ((event.t_ms, part.audio.ms),), event)


def more_audio(state: State, chunks: Iterable[tuple[float | None, float]], last: Event) -> State:
    """Queue chunks, each a time of arrival and a length, of which `last` is the last."""
    epoch, ends_at_ms, reported_ms, received_ms = state.connection.playback
    for t_ms, ms in chunks:
        received_ms += ms
        if t_ms is not None:
            ends_at_ms = (ends_at_ms if ends_at_ms and ends_at_ms > t_ms else t_ms) + ms
    return state.with_audio(Playback(epoch, ends_at_ms, reported_ms, received_ms), last)


def model_video(state: State, part: p.ModelVideo, event: Event) -> State:
    return actions.model_spoke(_output(state).with_turn(progress=event))


def model_text(state: State, part: p.ModelText, event: Event) -> State:
    state = _output(state).with_turn(progress=event)
    return state if part.thought else actions.model_spoke(state)


def output_transcript(state: State, part: p.OutputTranscript, event: Event) -> State:
    # A transcript can trail its turn, so it is progress but never starts one.
    turn = state.connection.turn
    if turn.generating:
        state = actions.model_spoke(state)
    if turn.progress is event:  # its frame has audio too
        return state
    return state.with_turn(progress=event, asked=None)


def generation_complete(state: State, part: p.GenerationComplete, event: Event) -> State:
    streaming = state.connection.turn.reply is Reply.STREAMING
    return state.with_turn(reply=Reply.GENERATED) if streaming else state


def connection_ended(state: State) -> State:
    return _end_reply(state, phase=Server.IDLE, asked=None, queued=None)


def tool_call(state: State, part: p.ToolCall, event: Event) -> State:
    if call := actions.redelivered(state, part):
        return actions.join_twin(state, call, part)
    state = actions.issue(_output(state).with_turn(progress=event), part, event)
    # It can cross the client's close in flight, and then nobody could answer it.
    closed = state.connection.closed
    return actions.lose_open_calls(state, closed) if closed else state


def interrupted(state: State, part: p.Interrupted, event: Event) -> State:
    playback = state.connection.playback
    reply = Reply.CUT_OFF if state.connection.turn.generating else Reply.NONE
    state = actions.model_cut_off(state, playback.queued_ms(event.t_ms) != 0)
    return (
        state.counting("interruptions")
        .with_turn(interrupted=event, reply=reply)
        .with_connection(
            playback=playback._replace(epoch=playback.epoch + 1, ends_at_ms=event.t_ms)
        )
    )


def turn_end(state: State, part: p.TurnEnd, event: Event) -> State:
    connection = state.connection
    turn = connection.turn
    if not part.complete and part.status is turn.status is p.Status.IDLE and not _working(turn):
        return state.counting("idles")  # IDLE may repeat, even after the user's next turn
    status = None if part.unknown_status else part.status or turn.status
    ended = turn.ended if _qualifies_last_turn(turn, part) else event
    state = state.with_turn(ended=ended, status=status)
    if part.complete:
        state = state.counting("turn_completes")
        state = _end_reply(state, progress=event, asked=None)
    if part.status is p.Status.IN_PROGRESS:
        return state if _working(turn) else _resume(state)
    if part.status is p.Status.IDLE:
        return _finish(state.counting("idles"), event)
    reports_status = connection.profile.sends_status or turn.status is not None
    return state if reports_status else _finish(state, event)


def _working(turn: Turn) -> bool:
    return turn.phase is Server.IN_PROGRESS


def _qualifies_last_turn(turn: Turn, part: p.TurnEnd) -> bool:
    """IN_PROGRESS can follow its turnComplete in a frame of its own, and can repeat."""
    last = turn.completed and turn.completed.turn_end
    alone = not part.complete and part.status is p.Status.IN_PROGRESS
    return alone and last is not None and last.status is not p.Status.IDLE


def _begin(state: State, phase: Server) -> State:
    state = state.counting("new_turns")
    return state.with_turn(
        phase=phase, interaction=state.tally.new_turns, queued=None, user_spoke=False
    )


def _resume(state: State) -> State:
    """The model is at work: on a new request, unless it still owes an answer to the last."""
    turn, calls = state.connection.turn, state.connection.calls
    owes_answer = (calls.open or calls.unspoken) and not turn.user_has_floor
    if turn.phase is not Server.IDLE:
        return state.with_turn(phase=Server.IN_PROGRESS)
    if not owes_answer:
        return _begin(state, Server.IN_PROGRESS)
    # The answer to a result belongs to the request that caused the call, whatever came between.
    owed = (state.calls[number].interaction for number in calls.unspoken)
    interaction = max(owed, default=turn.interaction)
    return state.with_turn(phase=Server.IN_PROGRESS, interaction=interaction)


def _output(state: State) -> State:
    connection = state.connection
    turn = connection.turn
    if not connection.mic.answered:
        state = state.with_connection(mic=connection.mic._replace(answered=True))
    if turn.flowing:
        return state
    if not turn.generating and turn.queued:
        due = _next_is_due(turn)
        state = _begin(state, Server.IN_PROGRESS) if due else state.with_turn(queued=None)
    return _resume(state).with_turn(
        reply=Reply.STREAMING,
        first_audio=None if turn.interrupted else turn.first_audio,
        asked=None,
        interrupted=None,
    )


def _finish(state: State, event: Event) -> State:
    turn = state.connection.turn
    state = _end_reply(actions.model_finished(state, event), user_spoke=False)
    # The turn that a barge-in cut off ends after the user's new one was committed.
    if _next_is_due(turn):
        return _begin(state, Server.AWAITING_SERVER)
    if turn.interrupted and turn.phase is Server.AWAITING_SERVER:
        return state
    return state.with_turn(phase=Server.IDLE, queued=None)


def _next_is_due(turn: Turn) -> bool:
    """Whether the queued turn gets a reply. Text always does; speech, only if it interrupts."""
    return turn.queued is not None and (turn.interrupted is not None or typed(turn.queued))


def typed(commit: Event) -> bool:
    """Whether a user's turn came as text."""
    return commit.kind in (p.ClientContent.kind, p.RealtimeText.kind)


def _end_reply(state: State, **changes: object) -> State:
    return state.with_turn(reply=Reply.NONE, first_audio=None, **changes)
