"""A wire message as parts, in the order in which they take effect."""

from collections.abc import Iterator
from typing import Literal

from tracekit.protocol import audio, values
from tracekit.protocol import parts as p
from tracekit.protocol.profiles import model_name
from tracekit.protocol.shape import MESSAGE, Json, fields, fold, items

# REQUIRES_ACTION is the deprecated name of IDLE. It does not mean that a tool is waiting.
_STATUSES = {
    "IN_PROGRESS": p.Status.IN_PROGRESS,
    "IDLE": p.Status.IDLE,
    "REQUIRES_ACTION": p.Status.IDLE,
}
_VOICE_STARTED = {
    "ACTIVITY_START": True,
    "ACTIVITY_END": False,
    "VAD_SIGNAL_TYPE_SOS": True,
    "VAD_SIGNAL_TYPE_EOS": False,
}
_RESULT_KEYS = {"functionResponse", "functionResponses"}
_TOKEN_GROUPS: dict[str, Literal["in", "out"]] = {
    "prompt": "in",
    "toolUsePrompt": "in",
    "response": "out",
    "candidates": "out",  # Vertex's word for response
}


def client_parts(message: object) -> Iterator[p.Part]:
    top = fields(message)
    if isinstance(top.get("setup"), dict):
        yield _setup(fields(top["setup"]))
    if update := fields(top.get("contextUpdate")):
        tools = update.get("tools")
        yield p.ContextUpdate(_declarations(fields(tools).get("tools", tools)))
    if "realtimeInput" in top:
        yield from _realtime_input(fields(top["realtimeInput"]))
    for response in _objects(fields(top.get("toolResponse")).get("functionResponses")):
        yield _response(response)
    if isinstance(top.get("clientContent"), dict):
        yield _client_content(fields(top["clientContent"]))
    if unknown := [key for key in top.keys() - MESSAGE.keys() if top[key] is not None]:
        yield p.UnknownKey(has_result=not _RESULT_KEYS.isdisjoint(unknown))


def server_parts(message: object) -> Iterator[p.Part]:
    top = fields(message)
    content = fields(top.get("serverContent"))
    beside_content = len(top) > ("serverContent" in top)  # most frames have nothing else
    if beside_content:
        if isinstance(top.get("setupComplete"), dict):
            yield p.SetupComplete()
        yield from _voice_activity(top)
    if content:
        yield from _server_content(content)
    if beside_content:
        yield from _calls(top)
    if content.get("interrupted") is True:
        yield p.Interrupted()
    if beside_content:
        yield from _session(top)
    named = content.get("interactionStatus"), top.get("interactionStatus")
    name = values.enum(named[0]) or values.enum(named[1]) if any(named) else None
    status = _STATUSES.get(name or "")
    complete = content.get("turnComplete") is True
    if complete or status:
        reason = values.enum(content.get("turnCompleteReason"))
        yield p.TurnEnd(complete, status, reason, unknown_status=bool(name and not status))


def _calls(top: Json) -> Iterator[p.Part]:
    for call in _objects(fields(top.get("toolCall")).get("functionCalls")):
        yield _call(call, in_model_turn=False)
    for call_id in items(fields(top.get("toolCallCancellation")).get("ids")):
        if values.string(call_id):
            yield p.Cancellation(call_id)


def _session(top: Json) -> Iterator[p.Part]:
    if error := top.get("error"):
        yield _error(error)
    if usage := fields(top.get("usageMetadata")):
        yield p.Usage(tuple(_tokens(usage)))
    if isinstance(top.get("goAway"), dict):
        seconds = values.number(fields(top["goAway"]).get("timeLeft"))
        yield p.GoAway(None if seconds is None else seconds * 1000)
    if isinstance(top.get("sessionResumptionUpdate"), dict):
        update = fields(top["sessionResumptionUpdate"])
        handle = values.string(update.get("newHandle"))
        resumable = update.get("resumable") is not False
        yield p.NewHandle(handle) if handle and resumable else p.NotResumable()


def _error(error: object) -> p.ServerError:
    given = {fold(key): value for key, value in fields(error).items()}
    message = values.string(error) or values.string(given.get("message")) or ""
    return p.ServerError(values.count(given.get("code")), values.enum(given.get("status")), message)


def _objects(value: object) -> list[Json]:
    if value is None:
        return []
    return [fields(item) for item in items(value) if isinstance(item, dict)]


def _setup(setup: Json) -> p.Setup:
    generation = fields(setup.get("generationConfig"))
    detection = fields(fields(setup.get("realtimeInputConfig")).get("automaticActivityDetection"))
    thinking = fields(generation.get("thinkingConfig"))
    model = values.string(setup.get("model"))
    return p.Setup(
        model=model and model_name(model),
        thinking_level=values.enum(thinking.get("thinkingLevel")),
        declarations=_declarations(setup.get("tools")),
        affective_dialog=generation.get("enableAffectiveDialog") is True,
        proactive_audio=values.flag(fields(setup.get("proactivity")).get("proactiveAudio")),
        manual_activity=detection.get("disabled") is True,
        wants_resumption=isinstance(setup.get("sessionResumption"), dict),
        handle=values.string(fields(setup.get("sessionResumption")).get("handle")),
        seeds_history=(
            fields(setup.get("historyConfig")).get("initialHistoryInClientContent") is True
        ),
        modalities=tuple(
            filter(None, map(values.enum, items(generation.get("responseModalities"))))
        ),
        proactivity=isinstance(setup.get("proactivity"), dict),
        code_execution=any(
            isinstance(tool.get("codeExecution"), dict) for tool in _objects(setup.get("tools"))
        ),
        thinking_budget=values.number(thinking.get("thinkingBudget")) is not None,
        input_transcription=isinstance(setup.get("inputAudioTranscription"), dict),
        vertex="publishers/" in (model or ""),
    )


def _declarations(tools: object) -> tuple[p.Declaration, ...]:
    return tuple(
        _declaration(found)
        for tool in _objects(tools)
        for found in _objects(tool.get("functionDeclarations"))
    )


def _declaration(found: Json) -> p.Declaration:
    schema = found.get("parameters") or found.get("parametersJsonSchema")
    schema = {fold(key): value for key, value in schema.items()} if isinstance(schema, dict) else {}
    required = tuple(filter(values.string, items(schema.get("required"))))
    name = values.string(found.get("name")) or ""
    return p.Declaration(name, values.enum(found.get("behavior")), required)


def _client_content(content: Json) -> p.ClientContent:
    turns = _objects(content.get("turns"))
    by_turn = [_objects(turn.get("parts")) for turn in turns]
    by_model = [values.enum(turn.get("role")) == "MODEL" for turn in turns]
    parts = [part for turn in by_turn for part in turn]
    by_user = [turn for turn, models in zip(by_turn, by_model, strict=True) if not models]
    blobs = [fields(part.get("inlineData")) for part in parts]
    results = (_response(one) for part in parts for one in _objects(part.get("functionResponse")))
    return p.ClientContent(
        text=_text(parts),
        complete=content.get("turnComplete") is True,
        audio=tuple(audio.measure(blob, audio.MIC_RATE) for blob in blobs if _is_audio(blob)),
        turns=len(turns),
        has_model_turn=any(by_model),
        questions=tuple(filter(None, map(_text, by_user))),
        results=tuple(result.id or result.name or "" for result in results),
    )


def _text(parts: list[Json]) -> str:
    return " ".join(part["text"] for part in parts if values.string(part.get("text")))


def _holds(blob: Json, kind: str) -> bool:
    mime = blob.get("mimeType")
    return audio.is_mime(mime) and str(mime).lower().startswith(kind)


def _is_audio(blob: Json) -> bool:
    return _holds(blob, "audio/")


def _realtime_input(realtime: Json) -> Iterator[p.Part]:
    if isinstance(realtime.get("activityStart"), dict):
        yield p.ActivityStart()
    for blob in _objects(realtime.get("audio")):
        yield p.MicAudio(audio.measure(blob, audio.MIC_RATE))
    if isinstance(realtime.get("video"), dict):
        yield p.Video()
    if chunks := _objects(realtime.get("mediaChunks")):
        for blob in chunks:
            yield p.MicAudio(audio.measure(blob, audio.MIC_RATE)) if _is_audio(blob) else p.Video()
        yield p.MediaChunks()
    if text := values.string(realtime.get("text")):
        yield p.RealtimeText(text)
    if isinstance(realtime.get("activityEnd"), dict):
        yield p.ActivityEnd()
    if realtime.get("audioStreamEnd") is True:
        yield p.AudioStreamEnd()


def _response(response: Json) -> p.ToolResponse:
    result = response.get("response")
    inside = result if isinstance(result, dict) else {}
    error, scheduling = inside.get("error"), values.enum(response.get("scheduling"))
    return p.ToolResponse(
        id=values.string(response.get("id")),
        name=values.string(response.get("name")),
        ok=error is None or error is False or error == "",
        interim=response.get("willContinue") is True,
        scheduling=scheduling,
        malformed=not (result is None or isinstance(result, dict)),
        silent=(scheduling or values.enum(inside.get("scheduling"))) == "SILENT",
    )


def _voice_activity(top: Json) -> Iterator[p.Part]:
    activity = fields(top.get("voiceActivity"))
    name = (
        values.enum(activity.get("type"))
        or values.enum(activity.get("voiceActivityType"))
        or values.enum(fields(top.get("voiceActivityDetectionSignal")).get("vadSignalType"))
    )
    if name in _VOICE_STARTED:
        yield p.VoiceActivity(_VOICE_STARTED[name])


def _server_content(content: Json) -> Iterator[p.Part]:
    if text := values.string(fields(content.get("interimInputTranscription")).get("text")):
        yield p.InterimTranscript(text)
    if text := values.string(fields(content.get("inputTranscription")).get("text")):
        yield p.InputTranscript(text)
    for part in _objects(fields(content.get("modelTurn")).get("parts")):
        if _is_audio(blob := fields(part.get("inlineData"))):
            yield p.ModelAudio(audio.measure(blob, audio.MODEL_RATE))
        elif _holds(blob, "video/"):
            yield p.ModelVideo()
        if text := values.string(part.get("text")):
            yield p.ModelText(text, part.get("thought") is True)
        for call in _objects(part.get("functionCall")):
            yield _call(call, in_model_turn=True)
    if text := values.string(fields(content.get("outputTranscription")).get("text")):
        yield p.OutputTranscript(text)
    if content.get("generationComplete") is True:
        yield p.GenerationComplete()
    if content.get("waitingForInput") is True:
        yield p.WaitingForInput()


def _call(call: Json, in_model_turn: bool) -> p.ToolCall:
    args = call.get("args")
    return p.ToolCall(
        id=values.string(call.get("id")),
        name=values.string(call.get("name")) or "",
        args=None if args is None else values.fingerprint(args),
        in_model_turn=in_model_turn,
        given=frozenset(args) if isinstance(args, dict) else None,
    )


def _tokens(usage: Json) -> Iterator[p.Tokens]:
    for group, direction in _TOKEN_GROUPS.items():
        # The details often add up to less than their parent. The rest has no modality.
        rest = values.count(usage.get(f"{group}TokenCount")) or 0
        for detail in _objects(usage.get(f"{group}TokensDetails")):
            if count := values.count(detail.get("tokenCount")):
                modality = values.enum(detail.get("modality")) or "unspecified"
                yield p.Tokens(direction, modality.lower(), count)
                rest -= count
        if rest > 0:
            yield p.Tokens(direction, "unspecified", rest)
    if thoughts := values.count(usage.get("thoughtsTokenCount")):
        yield p.Tokens("out", "thinking", thoughts)
