"""Every field that a client's frame may have, down to the depth at which people write them by hand.

These are the names of the SDK's types, and a test keeps them so. They are listed here because
importing those types takes longer than most checks.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tracekit.protocol.shape import TEXT_FACTS, Json, fold, respell

# `name:Type` is a message, or a list of them. A type with no row may have any field.
_ROWS = {
    "Message": "setup:Setup clientContent:ClientContent realtimeInput:RealtimeInput "
    "toolResponse:ToolResponse contextUpdate:Any",
    "Setup": "model generationConfig:GenerationConfig systemInstruction:Content tools:Tool "
    "realtimeInputConfig:RealtimeInputConfig sessionResumption:Resumption proactivity:Any "
    "contextWindowCompression:Compression inputAudioTranscription:Any historyConfig:Any "
    "outputAudioTranscription:Any explicitVadSignal avatarConfig:Any safetySettings:Any labels",
    "GenerationConfig": "responseModalities speechConfig:SpeechConfig mediaResolution seed "
    "thinkingConfig:ThinkingConfig temperature topK topP maxOutputTokens candidateCount logprobs "
    "enableAffectiveDialog frequencyPenalty presencePenalty stopSequences responseLogprobs "
    "responseMimeType responseSchema responseJsonSchema responseFormat routingConfig "
    "modelSelectionConfig audioTimestamp enableEnhancedCivicAnswers translationConfig:Any "
    "audioTranscriptionConfig",
    "SpeechConfig": "voiceConfig:VoiceConfig languageCode multiSpeakerVoiceConfig "
    "textNormalization",
    "VoiceConfig": "prebuiltVoiceConfig:PrebuiltVoice replicatedVoiceConfig voice",
    "PrebuiltVoice": "voiceName",
    "ThinkingConfig": "includeThoughts thinkingBudget thinkingLevel",
    "RealtimeInputConfig": "automaticActivityDetection:ActivityDetection activityHandling "
    "turnCoverage interimTranscriptTimestampEnabled",
    "ActivityDetection": "disabled startOfSpeechSensitivity endOfSpeechSensitivity "
    "prefixPaddingMs silenceDurationMs",
    "Resumption": "handle transparent",
    "Compression": "triggerTokens slidingWindow:Any",
    "Tool": "functionDeclarations:Declaration googleSearch googleSearchRetrieval googleMaps "
    "codeExecution urlContext retrieval computerUse fileSearch enterpriseWebSearch mcpServers "
    "parallelAiSearch exaAiSearch",
    "Declaration": "name description behavior parameters:Schema parametersJsonSchema "
    "response:Schema responseJsonSchema",
    "Schema": "type format title description nullable enum items:Schema maxItems minItems "
    "properties:Schema required minProperties maxProperties minimum maximum minLength maxLength "
    "pattern example anyOf:Schema propertyOrdering default",
    "Content": "role parts:Any",
    "ClientContent": "turns:Content turnComplete",
    "RealtimeInput": "audio:Blob video:Blob mediaChunks:Blob text audioStreamEnd "
    "activityStart:Any activityEnd:Any",
    "Blob": "data mimeType displayName",
    "ToolResponse": "functionResponses:FunctionResponse",
    "FunctionResponse": "id name response parts willContinue scheduling",
}
_FIELDS = {
    message: {fold(name): kind for name, _, kind in (one.partition(":") for one in row.split())}
    for message, row in _ROWS.items()
}
_ONLY_ON_VERTEX = ("additionalproperties", "defs", "ref", "$defs", "$ref")  # of a Schema
_folded = lru_cache(1024)(fold)


class Misfit(NamedTuple):
    """A field that its message does not have, or whose value has the wrong form."""

    path: tuple[str, ...]  # to that message
    name: str
    message: str  # the type of that message
    problem: str  # unknown, list or scalar

    @property
    def belongs_in(self) -> str | None:
        """Its place, for a setting that was put directly in the setup."""
        misplaced = self.message == "Setup" and fold(self.name) in _FIELDS["GenerationConfig"]
        return "setup.generationConfig" if misplaced else None


def misfits(
    body: Json, vertex: bool, message: str = "Message", path: tuple[str, ...] = ()
) -> Iterator[Misfit]:
    known = _FIELDS.get(message)
    for name, value in body.items() if known else ():
        word = _folded(name)
        kind = known.get(word) if known else None
        if kind is None:
            vertex_has_it = vertex and message == "Schema" and word in _ONLY_ON_VERTEX
            if not (vertex_has_it or name == TEXT_FACTS):
                yield Misfit(path, respell(name), message, "unknown")
        elif word == "type" and isinstance(value, list):
            yield Misfit(path, name, message, "list")
        elif kind:
            for step, child in _children(respell(name), value):
                if isinstance(child, dict):
                    yield from misfits(child, vertex, kind, (*path, step))
                elif child is not None:
                    yield Misfit(path, step, message, "scalar")


def _children(name: str, value: object) -> Iterator[tuple[str, object]]:
    if name == "properties" and isinstance(value, dict):
        yield from ((f"{name}.{key}", child) for key, child in value.items())
    elif isinstance(value, list) and not any(isinstance(one, list) for one in value):
        yield from ((f"{name}[{at}]", child) for at, child in enumerate(value))
    else:
        yield name, value
