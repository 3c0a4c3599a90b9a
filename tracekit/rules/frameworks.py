"""What to tell someone whose agent runs inside a framework, in that framework's own terms.

A rule names one of these tables as its `in_framework`. Keys are those of `protocol.frameworks`.
docs/frameworks.md says how to see whether a fault of a framework's own is still there.
"""

from collections.abc import Mapping
from typing import NamedTuple

from tracekit.protocol.frameworks import FRAMEWORKS
from tracekit.protocol.profiles import Profile

# These rest on what an adapter hears, and a framework that is too old does not say all of it.
RULES_THAT_LISTEN = frozenset(
    {
        "audio-never-played",
        "dead-microphone",
        "duplicate-execution",
        "reply-cut-off",
        "stale-playback",
        "uncaught-exception",
    }
)


class Advice(NamedTuple):
    help: str
    its_fault: bool = False  # the framework's own code does this, whatever the app does


_ALL_THREE = ("pipecat", "livekit", "adk")


def _settings(**helps: str) -> dict[str, Advice]:
    return {name: Advice(help) for name, help in helps.items()}


def _faults(**behaviours: str) -> dict[str, Advice]:
    return {
        name: Advice(f"This is a fault in {FRAMEWORKS[name].title} itself: it {behaviour}", True)
        for name, behaviour in behaviours.items()
    }


_SWITCHED_ON = _faults(
    pipecat=(
        "does not know that a thinking level changes what this model accepts. It declares tools "
        "BLOCKING, and its only other way sends scheduling. Both are refused, so set no thinking "
        "level or MINIMAL, or use gemini-3.8-live-extended-thinking."
    ),
)


def for_model(advice: Mapping[str, Advice], profile: Profile) -> Mapping[str, Advice]:
    """Advice on how tools run, corrected for a model whose thinking level decides that."""
    return {**advice, **_SWITCHED_ON} if profile.thinking_level == "switches" else advice


TOOL_BEHAVIOR = _settings(
    livekit=(
        "Give RealtimeModel tool_behavior=types.Behavior.NON_BLOCKING, and return a value from "
        "every tool: for None, LiveKit then sends SILENT, which this model refuses."
    ),
    adk="Set tool.behavior = types.Behavior.NON_BLOCKING on each tool.",
)

THINKING_LEVEL = _settings(
    pipecat=(
        "In GeminiLiveLLMService.Settings, give extended thinking "
        'thinking=ThinkingConfig(thinking_level="LOW") or above, and gemini-3.8-live no level.'
    ),
    livekit=(
        "In RealtimeModel, give extended thinking "
        'thinking_config=ThinkingConfig(thinking_level="LOW") or above. LiveKit sets none for you.'
    ),
    adk=(
        "In the agent's generate_content_config, give extended thinking "
        'thinking_config=ThinkingConfig(thinking_level="LOW") or above, '
        "and gemini-3.8-live no level."
    ),
)

MODEL_SETTINGS = _settings(
    pipecat="Remove the setting from GeminiLiveLLMService.Settings.",
    livekit="Remove the argument from RealtimeModel.",
    adk="Remove the setting from RunConfig, or from the agent's generate_content_config.",
)

SCHEDULING = _faults(
    pipecat=(
        "sends scheduling for a tool that has cancel_on_interruption=False. "
        "Leave that argument out of register_function."
    ),
) | _settings(
    livekit=(
        "Leave tool_response_scheduling out of RealtimeModel, and return a value from every tool: "
        "LiveKit sends SILENT for a tool that returns None."
    ),
    adk="Leave the tool's response_scheduling at None.",
)

TOOL_ANSWERS = _settings(
    pipecat=(
        "Await params.result_callback(...) on every path of the handler, "
        "and give register_function a timeout_secs."
    ),
    livekit="Put the tool's waits under asyncio.timeout, and raise ToolError when it runs out.",
    adk=(
        'Put the tool\'s waits under asyncio.timeout, and return {"error": ...} '
        "from the tool or from the agent's on_tool_error_callback."
    ),
)

TOOL_ERRORS = _settings(
    pipecat='Catch it in the handler, and await params.result_callback({"error": ...}).',
    livekit="Catch it in the tool, and raise ToolError with words that the model can pass on.",
    adk='Return {"error": ...} from the tool, or from the agent\'s on_tool_error_callback.',
)

BLOCKING_CODE = _settings(
    adk=(
        "Await asyncio.to_thread(...) for the blocking call, or run tools in threads with "
        "RunConfig(tool_thread_pool_config=ToolThreadPoolConfig())."
    ),
)

GOODBYE = _settings(
    pipecat=(
        "End the call with worker.stop_when_done() or an EndWorkerFrame, which let the speech "
        "finish. worker.cancel() throws it away."
    ),
    livekit=(
        "End the call with session.shutdown(), which lets the speech finish. "
        "session.aclose() and shutdown(drain=False) throw it away."
    ),
    adk="Close the LiveRequestQueue only after the event that has turn_complete.",
)

BARGE_IN = _settings(
    pipecat=(
        "Every processor between the LLM and transport.output() must push InterruptionFrame on, "
        "and must leave the audio frames interruptible."
    ),
    livekit=(
        "Your AudioOutput's clear_buffer() must drop its queue and call "
        "on_playback_finished(interrupted=True). Leave allow_interruptions on."
    ),
)

MICROPHONE = _settings(
    pipecat=(
        "Set audio_in_enabled=True in the transport's params, pass InputAudioRawFrame on in every "
        "processor, and queue an LLMRunFrame: the service drops audio until it has a context."
    ),
    livekit=(
        "Check audio_input and participant_identity in RoomOptions, "
        "and that the caller publishes a microphone track."
    ),
)

_LONGER_QUEUE = 'types.HttpOptions(async_client_args={"max_queue": 10_000})'
QUEUE_LIMIT = _settings(
    pipecat=f"Raise the queue's limit: GeminiLiveLLMService(http_options={_LONGER_QUEUE}).",
    livekit=f"Raise the queue's limit: RealtimeModel(http_options={_LONGER_QUEUE}).",
    adk=(
        "Raise the queue's limit: give the agent "
        f'model=Gemini(model=..., client_kwargs={{"http_options": {_LONGER_QUEUE}}}). '
        "Upgrade ADK if its Gemini has no client_kwargs."
    ),
)

REDELIVERED_CALL = _faults(
    **dict.fromkeys(
        _ALL_THREE, "runs a call again when it is delivered again. Make tools idempotent."
    )
)

CANCELLED_CALL = _faults(
    **dict.fromkeys(
        _ALL_THREE, "ignores toolCallCancellation. Make tools safe to finish after a cancellation."
    )
)

LATE_RESULT = _faults(
    **dict.fromkeys(
        _ALL_THREE,
        "sends an old call's result on its new connection. Keep tools short to see less.",
    )
)

RESULT_NAME = _faults(
    pipecat="forgets a tool's name when it reconnects, and answers as tool_call_result.",
)

GO_AWAY = _faults(
    pipecat=(
        "ignores goAway, and resumes only once it is cut off. "
        "Expect a short silence about every ten minutes."
    ),
)

EARLY_RECONNECT = _faults(
    **dict.fromkeys(
        ("livekit", "adk"), "reconnects at once on goAway, with calls open. Keep tools short."
    )
)

RESENT_RESULT = _faults(
    livekit="sends a result twice when the tool finishes while it is reconnecting.",
)

TOOL_NEVER_RUN = _faults(
    livekit=(
        "drops a call, without running the tool, when the model's next output comes right behind "
        "it. Give the caller's request a deadline, and past it use session.generate_reply()."
    ),
)

LOST_CALL = _faults(
    **dict.fromkeys(
        _ALL_THREE,
        "resumes without failing the call that was lost. If the model then gives empty turns, "
        "start a new session.",
    )
)
