"""The Live messages as a tree of known fields.

The parser takes its spelling from here, and the redactor its allow-list: a value that this
tree does not place is private. A list has the shape of its items, and booleans need no leaf.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

TEXT_FACTS = "textFacts"  # beside each `text` in a hashed trace. It was never on the wire


class Leaf(Enum):
    ENUM = auto()
    NAME = auto()  # a model, a tool or a call id
    NUMBER = auto()  # a count, a setting or a duration
    CODE = auto()  # a name from the app's code: a relative file, a function, a type, a logger
    MIME = auto()
    HANDLE = auto()
    BLOB = auto()
    SCHEMA = auto()
    REASON = auto()  # the service's own wording, which may quote something private
    FRAGMENT = auto()  # private, and too short or unfinished for a mask to know what it is part of
    PRIVATE = auto()


Shape: TypeAlias = "dict[str, Shape] | Leaf"


def _all(leaf: Leaf, names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), leaf)


def _flags(names: str) -> dict[str, Shape]:
    return _all(Leaf.PRIVATE, names)


BLOB: dict[str, Shape] = {"mimeType": Leaf.MIME, "data": Leaf.BLOB}
CALL: dict[str, Shape] = {**_all(Leaf.NAME, "id name"), "args": Leaf.PRIVATE}
RESPONSE: dict[str, Shape] = {
    **_all(Leaf.NAME, "id name"),
    **_flags("willContinue"),
    "response": Leaf.PRIVATE,
    "scheduling": Leaf.ENUM,
    "parts": {"inlineData": BLOB},
}
DECLARATION: dict[str, Shape] = {
    **_all(Leaf.SCHEMA, "parameters parametersJsonSchema response responseJsonSchema"),
    "name": Leaf.NAME,
    "description": Leaf.PRIVATE,
    "behavior": Leaf.ENUM,
}
_CONTENT: Shape = {
    "role": Leaf.ENUM,
    "parts": {
        **_flags("thought"),
        "text": Leaf.PRIVATE,
        "inlineData": BLOB,
        "functionCall": CALL,
        "functionResponse": RESPONSE,
        "fileData": {"mimeType": Leaf.MIME},
        "executableCode": {"language": Leaf.ENUM},
        "codeExecutionResult": {"outcome": Leaf.ENUM},
        "mediaResolution": {"level": Leaf.ENUM, "numTokens": Leaf.NUMBER},
    },
}
_TRANSCRIPT: dict[str, Shape] = {
    **_flags("finished"),
    "text": Leaf.PRIVATE,
    "languageCode": Leaf.NAME,
    "words": {"word": Leaf.FRAGMENT},
}
_TOKENS: Shape = {"modality": Leaf.ENUM, "tokenCount": Leaf.NUMBER}

_VOICE: Shape = {
    "voice": Leaf.NAME,
    "prebuiltVoiceConfig": {"voiceName": Leaf.NAME},
    "replicatedVoiceConfig": {"mimeType": Leaf.MIME},
}
_TRANSCRIBING: Shape = {
    "languageCodes": Leaf.NAME,
    "languageHints": {"languageCodes": Leaf.NAME},
    "mode": Leaf.ENUM,
}
_TOOL: dict[str, Shape] = {
    **_flags("codeExecution"),
    "functionDeclarations": DECLARATION,
    "googleSearch": {"blockingConfidence": Leaf.ENUM},
    "googleSearchRetrieval": {
        "dynamicRetrievalConfig": {"mode": Leaf.ENUM, "dynamicThreshold": Leaf.NUMBER}
    },
    "computerUse": {"environment": Leaf.ENUM},
    "fileSearch": {"topK": Leaf.NUMBER},
}
_GENERATION: dict[str, Shape] = {
    **_all(Leaf.ENUM, "responseModalities mediaResolution"),
    **_all(Leaf.NUMBER, "temperature topK topP maxOutputTokens candidateCount seed logprobs"),
    **_all(Leaf.NUMBER, "presencePenalty frequencyPenalty"),
    **_all(Leaf.SCHEMA, "responseSchema responseJsonSchema"),
    **_flags("enableAffectiveDialog"),
    "responseMimeType": Leaf.MIME,
    "responseFormat": {
        "audio": {
            **_all(Leaf.NUMBER, "bitRate sampleRate"),
            **_all(Leaf.NAME, "mimeType delivery"),
        },
        "image": _all(Leaf.NAME, "aspectRatio delivery imageSize mimeType"),
        "video": _all(Leaf.NAME, "aspectRatio delivery duration resolution"),
    },
    "thinkingConfig": {"thinkingLevel": Leaf.ENUM, "thinkingBudget": Leaf.NUMBER},
    "speechConfig": {
        "languageCode": Leaf.NAME,
        "textNormalization": Leaf.ENUM,
        "voiceConfig": _VOICE,
        "multiSpeakerVoiceConfig": {"speakerVoiceConfigs": {"voiceConfig": _VOICE}},
    },
    "translationConfig": {"targetLanguageCode": Leaf.NAME},
    "audioTranscriptionConfig": _TRANSCRIBING,
    "modelSelectionConfig": {"featureSelectionPreference": Leaf.ENUM},
    "routingConfig": {
        "autoMode": {"modelRoutingPreference": Leaf.ENUM},
        "manualMode": {"modelName": Leaf.NAME},
    },
}
_SETUP: Shape = {
    "model": Leaf.NAME,
    "generationConfig": _GENERATION,
    "systemInstruction": _CONTENT,
    "tools": _TOOL,
    "sessionResumption": {"handle": Leaf.HANDLE},
    "realtimeInputConfig": {
        **_all(Leaf.ENUM, "activityHandling turnCoverage"),
        "automaticActivityDetection": {
            **_flags("disabled"),
            **_all(Leaf.ENUM, "startOfSpeechSensitivity endOfSpeechSensitivity"),
            **_all(Leaf.NUMBER, "prefixPaddingMs silenceDurationMs"),
        },
    },
    "contextWindowCompression": {
        "triggerTokens": Leaf.NUMBER,
        "slidingWindow": {"targetTokens": Leaf.NUMBER},
    },
    "proactivity": _flags("proactiveAudio"),
    "historyConfig": _flags("initialHistoryInClientContent"),
    **dict.fromkeys(("inputAudioTranscription", "outputAudioTranscription"), _TRANSCRIBING),
    "safetySettings": _all(Leaf.ENUM, "category method threshold"),
    "avatarConfig": {
        **_all(Leaf.NUMBER, "audioBitrateBps videoBitrateBps"),
        "avatarName": Leaf.NAME,
        "customizedAvatar": {"imageMimeType": Leaf.MIME},
    },
    "toolConfig": {"functionCallingConfig": {"mode": Leaf.ENUM, "allowedFunctionNames": Leaf.NAME}},
    # Not fields of a setup, but clients put them there, and the service then refuses it.
    **_GENERATION,
}

MESSAGE: dict[str, Shape] = {
    "setup": _SETUP,
    "clientContent": {"turns": _CONTENT, **_flags("turnComplete")},
    "realtimeInput": {
        **dict.fromkeys(("audio", "video", "mediaChunks"), BLOB),
        **_flags("audioStreamEnd activityStart activityEnd"),
        "text": Leaf.PRIVATE,
    },
    "toolResponse": {"functionResponses": RESPONSE},
    "contextUpdate": {
        "systemInstruction": _CONTENT,
        "tools": {"tools": _TOOL, **_TOOL},
    },
    "setupComplete": {},
    "serverContent": {
        **_flags("turnComplete generationComplete interrupted waitingForInput"),
        **_all(Leaf.ENUM, "interactionStatus turnCompleteReason"),
        "modelTurn": _CONTENT,
        "inputTranscription": _TRANSCRIPT,
        "interimInputTranscription": _TRANSCRIPT | {"text": Leaf.FRAGMENT},
        "outputTranscription": _TRANSCRIPT,
    },
    "interactionStatus": Leaf.ENUM,
    "toolCall": {"functionCalls": CALL},
    "toolCallCancellation": {"ids": Leaf.NAME},
    "usageMetadata": {
        **_all(
            Leaf.NUMBER,
            "promptTokenCount responseTokenCount candidatesTokenCount thoughtsTokenCount "
            "toolUsePromptTokenCount cachedContentTokenCount totalTokenCount",
        ),
        "promptTokensDetails": _TOKENS,
        "responseTokensDetails": _TOKENS,
        "candidatesTokensDetails": _TOKENS,
        "toolUsePromptTokensDetails": _TOKENS,
        "cacheTokensDetails": _TOKENS,
        **_all(Leaf.ENUM, "trafficType serviceTier"),
    },
    "error": {"code": Leaf.NUMBER, "status": Leaf.ENUM, "message": Leaf.REASON},
    "goAway": {"timeLeft": Leaf.NUMBER},
    "sessionResumptionUpdate": {
        **_flags("resumable"),
        "newHandle": Leaf.HANDLE,
        "lastConsumedClientMessageIndex": Leaf.NUMBER,
    },
    "voiceActivity": {**_all(Leaf.ENUM, "type voiceActivityType"), "audioOffset": Leaf.NUMBER},
    "voiceActivityDetectionSignal": {"vadSignalType": Leaf.ENUM},
}


def _names(shape: Shape) -> Iterator[str]:
    if isinstance(shape, dict):
        for name, child in shape.items():
            yield name
            yield from _names(child)


def fold(key: str) -> str:
    """A key without its case and word separators."""
    return key.replace("_", "").replace("-", "").replace(" ", "").lower()


_BY_FOLD = {fold(name): name for name in _names(MESSAGE)}
_KNOWN = frozenset(_BY_FOLD.values())


def respell(key: str) -> str:
    """The server's spelling of a protocol key. The Python SDK mixes spellings in one frame."""
    return key if key in _KNOWN else _BY_FOLD.get(fold(key), key)


def fields(value: object) -> Json:
    """One level of a protocol object, respelled. Anything but an object has no fields."""
    if not isinstance(value, dict):
        return {}
    if _KNOWN.issuperset(value):
        return value
    return {respell(key): child for key, child in value.items()}


def items(value: object) -> list[Any]:
    """A repeated field as a list. Protobuf's JSON also accepts a single item."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def declarations(message: Json) -> Iterator[Json]:
    """The tools that a setup or a context update declares."""
    top = fields(message)
    tools = fields(top.get("setup") or top.get("contextUpdate")).get("tools")
    for tool in items(fields(tools).get("tools", tools)):
        yield from map(fields, items(fields(tool).get("functionDeclarations")))
