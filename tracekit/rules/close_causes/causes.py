"""The known causes of a bad close. They come from public bug reports and the SDK's source."""

from collections.abc import Callable
from dataclasses import dataclass

from tracekit.rules.close_causes import circumstances as signs
from tracekit.rules.close_causes.circumstances import Circumstances


@dataclass(frozen=True)
class Cause:
    what: str
    tell: str  # how to tell it from the other causes
    fix: str
    sign: Callable[[Circumstances], str | None] | None = None  # finds that in a trace


# Sentences that `advice` leaves out of a fix when the trace shows that the client does so already.
ASK_TO_RESUME = "Ask for session_resumption in the setup."
RESUME = "Catch the close, and connect again with the newest resumption handle."
COMPRESS = "Set context_window_compression for long calls."
RETRY = "Retry after a pause."
LABEL_AUDIO = 'Label it "audio/pcm;rate=16000".'
ASK_FOR_AUDIO = "Check that the setup asks for AUDIO replies."

_RESUME = f"{ASK_TO_RESUME} {RESUME}"

# The setup

BAD_SETTING = Cause(
    "The setup has a setting that this model refuses.",
    "The close comes before setupComplete, on every attempt.",
    "Take settings out of the config until it connects. The usual ones are a TEXT reply, a "
    "thinking level or budget, affective dialog, a tool's schema, and a built-in tool such as code "
    "execution or search.",
    signs.refused_setup,
)
NAMED_SETTING = Cause(
    "The setup has a setting or a value that this model refuses.",
    "The reason names it.",
    "Remove or correct what the reason names.",
    signs.named_setting,
)
SECOND_SETUP = Cause(
    "The client sent a second setup on one socket.",
    "The call works until the app changes its instructions or tools.",
    "Send setup once, as the first frame. To change it, reconnect with the new setup, and give "
    "that connection the resumption handle or the history.",
    signs.second_setup,
)
NO_MODALITY = Cause(
    "The setup does not say what kind of reply it wants.",
    "The config has no response_modalities, and the close comes before any reply.",
    'Set responseModalities to AUDIO: response_modalities=["AUDIO"] in the config.',
    signs.no_modality,
)
TEXT_REPLY = Cause(
    "The setup asks a voice model for TEXT replies.",
    "response_modalities has TEXT, and the close comes before any reply.",
    'Ask for ["AUDIO"], and set output_audio_transcription to get the words.',
    signs.text_reply,
)
PROACTIVITY = Cause(
    "The setup has proactivity, which exists only on the v1alpha API.",
    "The config has proactivity, and the client does not name an api_version.",
    'proactivity needs v1alpha: use genai.Client(http_options={"api_version": "v1alpha"}), '
    "or remove it.",
    signs.proactivity,
)
THINKING = Cause(
    "The thinking setting does not suit the model.",
    "The close comes before setupComplete, and started with a change of model.",
    "Give extended thinking a level of LOW or more. Give gemini-3.8-live no level, and "
    "gemini-4-live no budget.",
)
BLOCKING_TOOL = Cause(
    "A tool is declared BLOCKING on a model that thinks in the background.",
    "The close comes before setupComplete, and only when tools are declared.",
    'Declare every tool with behavior="NON_BLOCKING".',
)
AFFECTIVE_DIALOG = Cause(
    "The setup asks for affective dialog, which models from 3.1 on refuse.",
    "The close comes before setupComplete, and the config has enable_affective_dialog.",
    "Remove enable_affective_dialog.",
)
VOICE = Cause(
    "The model does not have that voice or language.",
    "The reason names it.",
    "Choose one that is listed for this model, or leave speech_config out.",
)
UNKNOWN_FIELD = Cause(
    "A frame has a field that this API version does not know.",
    "The reason names the field and where it was.",
    "Remove the field, or use the API version that has it. In a tool's parameters, keywords such "
    "as additionalProperties are refused.",
)
UNKNOWN_MODEL = Cause(
    "The model's name is wrong, retired, or not served to this project, region or API version.",
    "The close comes before setupComplete, whatever the config.",
    "Use a name from client.models.list() that supports bidiGenerateContent. Vertex has other "
    "names than the Gemini API.",
    signs.refused_setup,
)
STALE_HANDLE = Cause(
    "The resumption handle is too old, or belongs to another session.",
    "The setup has a handle, and the close comes before setupComplete.",
    "Start again without the handle, and do not keep it: retrying with it fails every time.",
    signs.resuming,
)
RESUMED_TOO_SOON = Cause(
    "The client resumed while its old connection was still open.",
    "The setup has a handle, and the close comes before setupComplete.",
    "Close the old connection first. If that fails too, start again without the handle.",
    signs.resuming,
)

# The account

CREDENTIALS = Cause(
    "The key or token is wrong, expired or not allowed to use this API.",
    "A plain generate_content call with the same credentials fails too.",
    "Check which of GOOGLE_API_KEY and GEMINI_API_KEY is used, and the key's restrictions. On "
    "Vertex, check the project's IAM roles.",
)
EPHEMERAL_TOKEN = Cause(
    "The ephemeral token has expired or been used up.",
    "The first connection works, and a later one fails.",
    "Make a new token for each connection, and use it on v1alpha.",
    signs.ephemeral,
)
QUOTA = Cause(
    "The project is over its quota, often that of concurrent sessions.",
    "It comes with load, and passes when other sessions end.",
    f"Check the quota and billing, and close each session when its call ends. {RETRY}",
)
SEARCH_QUOTA = Cause(
    "The setup has Google Search, for which a free key may have no quota.",
    "Every session closes at once, even on a new key, and connects without that tool.",
    "Remove the googleSearch tool from the setup, or enable billing for the key's project.",
    signs.search_tool,
)
REGION = Cause(
    "The API is not offered where the client runs.",
    "The same code works from another country.",
    "Run it in a supported region, or use Vertex.",
)

# What the client sent during the call

HISTORY = Cause(
    "The client sent earlier turns, which needs historyConfig on models from 3.1 on.",
    "The close follows send_client_content with a turn of the model's in it.",
    'Add history_config={"initial_history_in_client_content": True} to the setup, and send the '
    "history first. Send later text with send_realtime_input.",
    signs.history,
)
LAST_TURN = Cause(
    "The turns that the client sent do not end with one of the user's.",
    "The close follows send_client_content with turn_complete.",
    'End the turns with role "user", or send them with turn_complete=False.',
)
SCHEDULING = Cause(
    "A tool's result has scheduling, which Vertex and extended thinking refuse.",
    "The close follows the first tool response.",
    "Leave scheduling out of each FunctionResponse on Vertex and on extended thinking.",
    signs.scheduling,
)
MALFORMED_RESULT = Cause(
    "A tool's result is malformed.",
    "The close follows the same tool's response every time.",
    "Send it with send_tool_response, with the call's id and name, and an object as its response.",
)
EMPTY_ACTIVITY = Cause(
    "An activity held no audio.",
    "The close follows activity_end, with only text or nothing since activity_start.",
    "Put activity_start and activity_end only around audio. Send text outside them.",
    signs.empty_activity,
)
ACTIVITY_MARKS = Cause(
    "The client marks activities while the server's own detection is on.",
    "The close follows the first activity_start.",
    "Set realtime_input_config.automatic_activity_detection.disabled, or stop sending the marks.",
    signs.activity_marks,
)
FIRST_AUDIO = Cause(
    "The first audio frame was refused.",
    "The setup is accepted, and the close comes as soon as the microphone starts.",
    f"Check that the audio is raw 16-bit mono PCM. {LABEL_AUDIO} {ASK_FOR_AUDIO}",
    signs.first_audio,
)
FIRST_VIDEO = Cause(
    "The first video frame was refused.",
    "The call works until the camera or the screen is turned on.",
    "Send single JPEG or PNG images with send_realtime_input(video=...), about one a second.",
    signs.first_video,
)
MEDIA_CHUNKS = Cause(
    "The client sends audio in mediaChunks, which newer models do not take.",
    "The close comes as soon as the microphone starts.",
    "Use send_realtime_input(audio=...), not media=, and upgrade any framework that sends it.",
)
TOO_LARGE = Cause(
    "A frame, or the whole context, is larger than the limit.",
    "It follows a large result or file, or comes late in a long call.",
    f"Send smaller results. {COMPRESS}",
)

# The service and the network

AROUND_A_TOOL = Cause(
    "The service failed during a tool call. This is often reported on preview models.",
    "It comes at random, just before a toolCall or just after a well-formed result.",
    f"The result is not at fault, so do not change it. {_RESUME} Do not run the tool again. "
    "If it keeps happening, try another release of the model.",
    signs.well_formed_result,
)
FIXED_AGE = Cause(
    "Something cuts each connection at a fixed age: the service, or a proxy on the way.",
    "Several connections last the same time, whatever is said.",
    "Resume on a new connection before that age, and check the timeouts of any proxy. "
    "What the client sent is not the cause.",
    signs.same_age,
)
TIME_LIMIT = Cause(
    "The connection reached its time limit, about ten minutes.",
    "A goAway came shortly before.",
    f"{ASK_TO_RESUME} Move to a new connection when goAway comes.",
    signs.after_go_away,
)
SERVICE_FAULT = Cause(
    "The service failed or was overloaded.",
    "It comes at random, and the same call works when tried again.",
    _RESUME,
)
NO_ROOM = Cause(
    "The service takes no new connection for the moment.",
    "A setup that worked earlier in the call is refused.",
    "Wait longer between attempts, and tell the caller when they fail.",
    signs.refused_again,
)
PING_TIMEOUT = Cause(
    "The client gave up on its own ping: the service can take over the 20 s default to answer.",
    "The reason is from the client's library, not from the service.",
    "This is the client's own ping timeout. Raise it: genai.Client(http_options="
    '{"async_client_args": {"ping_timeout": 60}}).',
)
NOT_READING = Cause(
    "The app stopped reading or blocked its event loop, so the answer to a ping was never seen.",
    "It follows the first turn or a slow tool.",
    "Call session.receive() in an outer loop, since it ends with each turn, and run blocking "
    "tools with asyncio.to_thread.",
)
NETWORK = Cause(
    "The network, or a proxy on the way, dropped the connection.",
    "It has no pattern, or comes after the same quiet time.",
    _RESUME,
)
UNREACHABLE = Cause(
    "A firewall or proxy does not let the WebSocket through.",
    "No connection ever opens from this machine.",
    "Allow wss to the service, and check HTTPS_PROXY and the base URL.",
)
CERTIFICATES = Cause(
    "The client does not trust the server's certificate.",
    "It happens on one machine, or behind a company proxy.",
    "Point SSL_CERT_FILE, or NODE_EXTRA_CA_CERTS, at roots that include the proxy's. "
    "SSL_CERT_FILE replaces the public roots, so copy those in too.",
)

# The app's own code

LEFT_THE_BLOCK = Cause(
    "An exception or a cancellation left `async with client.aio.live.connect(...)`.",
    "The log says sent 1011, with no reason. Pipecat ends every call this way.",
    "If the call was over, nothing is wrong. Otherwise look for the exception just before it.",
)
USED_AFTER_CLOSE = Cause(
    "A task used the session after it had closed.",
    "It comes at a hang-up or a reconnect, from a task that sends audio or a result.",
    "Cancel the session's tasks before leaving its block. Look above for an earlier close.",
)
TWO_READERS = Cause(
    "Two tasks read from one session.",
    "It comes when a second turn or a reconnect starts another receive loop.",
    "Keep one task that calls session.receive() in a loop for the whole connection.",
)
NO_REPLY = Cause(
    "The model did not start a reply.",
    "No close comes with it. The request came while a call was open, or the model ignored it.",
    "Answer every open tool call first, then ask again. Models from 3.8 on may ignore speech.",
)
