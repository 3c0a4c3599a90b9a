"""The tables. Their names and columns are public: add to them, and change none."""

from typing import NamedTuple


class Column(NamedTuple):
    name: str
    type: str
    comment: str


class Table(NamedTuple):
    name: str
    comment: str
    columns: tuple[Column, ...]


def _table(name: str, comment: str, *columns: tuple[str, str, str]) -> Table:
    trace_id = ("trace_id", "VARCHAR", "The trace. Joins every table")
    path = ("path", "VARCHAR", "The trace's file. Tells two copies of one trace apart")
    return Table(name, comment, tuple(Column(*one) for one in (trace_id, *columns, path)))


_SEQ = ("seq", "BIGINT", "The step, as `show --at` and `view --at` take it")
_T_MS = ("t_ms", "DOUBLE", "Milliseconds on the trace's clock")
_CONN = ("conn", "BIGINT", "The connection, from 1")
_MODEL = ("model", "VARCHAR", "The model of that connection")
_INTERACTION = ("interaction", "BIGINT", "The interaction, from 1; 0 before the first")
_AT = (
    "at",
    'STRUCT(file VARCHAR, line BIGINT, "function" VARCHAR)[]',
    "Places in the app's code, the most telling first. AT is a keyword, so write findings.at",
)

SESSIONS = _table(
    "sessions",
    "One row for each trace: a conversation, over any number of connections",
    ("parent", "VARCHAR", "The trace that this one retries or continues"),
    ("started_at", "TIMESTAMP", "When it began, in UTC"),
    ("model", "VARCHAR", "The model of its first connection"),
    ("tags", "MAP(VARCHAR, VARCHAR)", "Its tags: tags['task']"),
    ("source", "VARCHAR", "What made it: tap, proxy, or the kind of log"),
    ("content", "VARCHAR", "The file's level: hashed, masked or full. NULL for a log"),
    ("sdk", "VARCHAR", "The client's SDK and version"),
    ("finished", "BOOLEAN", "False while it is being written, and after a crash"),
    ("duration_ms", "DOUBLE", "From its first event to its last"),
    ("events", "BIGINT", "Frames and signals"),
    ("interactions", "BIGINT", "Requests that the model worked on"),
    ("calls", "BIGINT", "Tool calls"),
    ("reconnects_tried", "BIGINT", "Connections after the first"),
    ("reconnects_succeeded", "BIGINT", "Those of them that got setupComplete"),
    ("tokens", "BIGINT", "Tokens in and out, over all turns"),
    ("unpriced_tokens", "BIGINT", "Those with no known price, which cost_usd leaves out"),
    ("cost_usd", "DOUBLE", "Estimated cost in US dollars"),
    ("errors", "BIGINT", "Findings of severity error"),
    ("warnings", "BIGINT", "Findings of severity warning"),
    ("not_checked", "VARCHAR[]", "The rules that lacked their evidence"),
    (
        "outcome",
        "VARCHAR",
        "completed, tool_failed, gave_up, dropped, refused or cut_off. NULL while it goes on",
    ),
    ("estimated_tokens", "BIGINT", "Tokens with no modality, which cost_usd prices as text"),
    ("kept", "BOOLEAN", "False if only its rows were shipped, so that there is no file at path"),
    ("checked_by", "VARCHAR", "The version of tracekit that made its rows"),
)

EVENTS = _table(
    "events",
    "One row for each frame and signal",
    _SEQ,
    _T_MS,
    _CONN,
    ("dir", "VARCHAR", "Who spoke: client, server, app or recorder"),
    ("event", "VARCHAR", "Its kind, such as mic_audio, tool_call, turn_complete or close"),
    ("summary", "VARCHAR", "The event in one line, as the debugger shows it"),
    ("server", "VARCHAR", "The state after it: IDLE, AWAITING_SERVER, IN_PROGRESS, TOOL_RUNNING"),
    _INTERACTION,
    ("call_id", "VARCHAR", "The first call that it names"),
    ("audio_ms", "DOUBLE", "The length of its audio"),
    ("close_code", "BIGINT", "For a close: the WebSocket code"),
    ("closed_by", "VARCHAR", "For a close: client, server or network"),
    ("message", "JSON", "The message or the signal's fields, as a hashed trace stores them"),
)

INTERACTIONS = _table(
    "interactions",
    "One row for each request and the work on it. A measure that is unknown is NULL, never 0",
    ("interaction", "BIGINT", "Its number in the trace, from 1"),
    _CONN,
    _MODEL,
    ("seq", "BIGINT", "The step that began it"),
    ("speech_end_ms", "DOUBLE", "When the user stopped speaking, on the trace's clock"),
    (
        "speech_end_source",
        "VARCHAR",
        "How that is known: caller, mic_level, signal, voice_activity or committed_turn",
    ),
    ("first_audio_ms", "DOUBLE", "From the end of speech to the first audio, filler included"),
    ("first_substantive_ms", "DOUBLE", "From the end of speech to the first audio of the answer"),
    ("task_complete_ms", "DOUBLE", "From the end of speech until the model was done"),
    ("longest_silence_ms", "DOUBLE", "The longest that the caller heard nothing"),
    ("barge_in_stop_ms", "DOUBLE", "From `interrupted` until the app reported silence"),
    ("tool_ms", "DOUBLE", "Time with at least one call out"),
    ("calls", "BIGINT", "Tool calls that it issued"),
    ("interrupted", "BOOLEAN", "Whether the user cut it off"),
)

TOOL_CALLS = _table(
    "tool_calls",
    "One action record for each call. Times are on the trace's clock, NULL if it never happened",
    ("call_id", "VARCHAR", "The server's id. Vertex calls may have none"),
    ("name", "VARCHAR", "The tool"),
    ("args", "JSON", "The arguments, as digests unless kept. Equal arguments are equal text"),
    (
        "stage",
        "VARCHAR",
        "ACKNOWLEDGED, EXECUTING, RESULT_RECEIVED, CONFIRMED, CANCELLED, TIMED_OUT or LOST",
    ),
    ("outcome", "VARCHAR", "The tool's result: success or failure"),
    ("confirmed_outcome", "VARCHAR", "What the caller was told: success, failure or handoff"),
    ("confirmation_inferred", "BOOLEAN", "True when no signal says so, and it is only inferred"),
    ("side_effect", "VARCHAR", "none, committed, needs_reconciling or reconciled"),
    ("duration_ms", "DOUBLE", "From the call to its final response"),
    ("open_at_idle", "BOOLEAN", "Whether an explicit IDLE came while it was open"),
    ("turn_completes", "BIGINT", "How many turnComplete came while it was open"),
    ("interruptions", "BIGINT", "How many interruptions came while it was open"),
    ("issued_ms", "DOUBLE", "When the server issued it"),
    ("acknowledged_ms", "DOUBLE", "When the app signalled action_acknowledged"),
    ("started_ms", "DOUBLE", "When the app signalled tool_started"),
    ("finished_ms", "DOUBLE", "When the app signalled tool_finished"),
    ("responded_ms", "DOUBLE", "When its final response was sent"),
    ("abandoned_ms", "DOUBLE", "When it was cancelled, timed out or lost"),
    ("idle_ms", "DOUBLE", "When the model's work next ended, before or after the result"),
    ("confirmed_ms", "DOUBLE", "When the caller had been told"),
    ("number", "BIGINT", "Its number in the trace, from 1"),
    _INTERACTION,
    _CONN,
    _MODEL,
    ("seq", "BIGINT", "The step that issued it"),
)

FINDINGS = _table(
    "findings",
    "What `tracekit check` finds, with the standing settings",
    ("rule", "VARCHAR", "The rule's name; `tracekit rules NAME` explains it"),
    ("severity", "VARCHAR", "error, warning or info"),
    _SEQ,
    _T_MS,
    ("message", "VARCHAR", "What happened"),
    ("help", "VARCHAR", "The fix"),
    ("related", "BIGINT[]", "Other steps that show it"),
    ("inferred", "BOOLEAN", "True when the evidence is indirect"),
    _AT,
    ("caused_by", 'STRUCT("rule" VARCHAR, seq BIGINT)', "The finding that explains it, or NULL"),
)

USAGE = _table(
    "usage",
    "One row for each modality, in each direction, of each turn",
    _SEQ,
    _T_MS,
    ("turn", "BIGINT", "The usage report's number in the trace, from 1"),
    _INTERACTION,
    _MODEL,
    ("direction", "VARCHAR", "in or out"),
    ("modality", "VARCHAR", "text, audio, image, video, thinking or unspecified"),
    ("tokens", "BIGINT", "Tokens billed. Retained context is billed again each turn"),
    ("cost_usd", "DOUBLE", "Estimated cost in US dollars. NULL when no price is known"),
    ("estimated", "BOOLEAN", "True for tokens with no modality, which are priced as text"),
)

WAITS = _table(
    "waits",
    "One row for each owner's part of a silence in which the caller was owed something",
    ("silence", "BIGINT", "The silence's number in the trace, from 1. Its rows add up to it"),
    (
        "owner",
        "VARCHAR",
        "app, detection, model, model_after_tool, tool, blocked_loop, connection, reconnection "
        "or playback",
    ),
    ("tool", "VARCHAR", "The tool, if the owner is tool or model_after_tool"),
    ("start_ms", "DOUBLE", "When it began, on the trace's clock"),
    ("duration_ms", "DOUBLE", "How long it lasted"),
    (
        "ended_by",
        "VARCHAR",
        "What ended the silence: reply, caller_spoke, model_finished, hang_up, disconnect "
        "or trace_end",
    ),
    ("estimated", "BOOLEAN", "True when no frame divides detection from the model's time"),
    _SEQ,
    _AT,
)

TABLES = (SESSIONS, EVENTS, INTERACTIONS, TOOL_CALLS, FINDINGS, USAGE, WAITS)

# The rest are table functions, as in `FROM private_calls()`. They serve tracekit's own commands.
CALLS = _table(
    "private_calls",
    "The rows of sessions, with what else is known of each call",
    *SESSIONS.columns[1:-1],
    ("key_id", "VARCHAR", "The id of the key that made its digests"),
    ("searchable", "BOOLEAN", "Whether private_values has all of its values"),
    ("reply_ms", "DOUBLE", "The mean of its first_audio_ms"),
    ("answer_ms", "DOUBLE", "The mean of its first_substantive_ms"),
    ("connection_ms", "DOUBLE", "The age that its oldest connection reached"),
    ("traits", "VARCHAR[]", "Its setup's fields, and the tools that it called"),
)
FAULTS = _table(
    "private_faults",
    "One row for each warning, error and bad outcome. An outcome stands in place of a rule",
    *(column for column in FINDINGS.columns if column.name in ("rule", "severity", "message")),
    _SEQ,
    _AT,
    ("tool", "VARCHAR", "The tool of the call that it is about"),
    ("close_reason", "VARCHAR", "If it is about a close: its code and reason, without particulars"),
    ("is_consequence", "BOOLEAN", "Whether another of them explains it"),
    ("connection_ms", "DOUBLE", "The age of its connection"),
)
CLOSES = _table(
    "private_closes",
    "One row for each close of a connection",
    *(column for column in EVENTS.columns if column.name in ("closed_by", "close_code")),
    ("reason", "VARCHAR", "Its reason, as a hashed trace stores it"),
)
VALUES = _table(
    "private_values",
    "One row for each different value or key in a call's tool data and marks",
    ("value", "BIGINT", "A digest of the form in which a hashed trace stores it"),
)

FUNCTIONS = (CALLS, FAULTS, CLOSES, VALUES)
# Those with any number of rows for a call.
LISTS = (FAULTS, CLOSES, FINDINGS, TOOL_CALLS, INTERACTIONS, WAITS, USAGE, VALUES)


def _list_of(table: Table) -> tuple[str, str, str]:
    fields = ", ".join(f'"{column.name}" {column.type}' for column in table.columns[1:-1])
    return list_name(table), f"STRUCT({fields})[]", table.comment


def list_name(table: Table) -> str:
    return f"{table.name.removeprefix('private_')}_rows"


# What `ship` stores, without the path. Every later release must read it: add columns, and change
# the meaning of none.
RECORDS = _table(
    "records",
    "One row for a call, or for the part of it that came after the rest had been shipped",
    ("call", "VARCHAR", "The name that its files share"),
    ("first_part", "BIGINT", "The first of its files that this is about, from 1"),
    ("last_part", "BIGINT", "The last"),
    ("last_ms", "DOUBLE", "The time of the last event in them"),
    ("generation", "BIGINT", "How often `index` has remade it"),
    ("made_with", "VARCHAR", "A digest of the rules and the settings that made it"),
    ("stored_at", "DOUBLE", "When it reached the store, by the store's clock. NULL until merged"),
    *(column for column in CALLS.columns[1:-1] if column.name != "kept"),
    *map(_list_of, LISTS),
)

# The files named after `events` hold all but the routine frames. Its view adds those from these.
_IN_COMMON = ("trace_id", "seq", "conn", "server", "interaction", "path")
RUNS = Table(
    "runs",
    "One row for consecutive routine frames that leave one state. `seq` is the first one's",
    (
        *(column for column in EVENTS.columns if column.name in _IN_COMMON),
        Column("times", "DOUBLE[]", "Each frame's t_ms"),
        Column("frames", "BIGINT[]", "Each frame's id"),
    ),
)
FRAMES = Table(
    "frames",
    "The content of a routine frame. Several rows may have one id, and are then equal",
    (
        Column("id", "BIGINT", "A digest of the rest"),
        *(column for column in EVENTS.columns if column.name not in (*_IN_COMMON, "t_ms")),
    ),
)

STORED = (CALLS, EVENTS, *LISTS, RUNS, FRAMES, RECORDS)
