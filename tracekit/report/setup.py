"""A setup in one line: what it asks for, and what it leaves out that often matters."""

from collections.abc import Iterator

from tracekit.lifecycle.state import State
from tracekit.protocol import parts as p
from tracekit.protocol import setup_fields as f
from tracekit.protocol.event import Event
from tracekit.protocol.setup_fields import Fields
from tracekit.text import counted, plain

CREDENTIALS = {"api_key": "an API key", "ephemeral": "an ephemeral token", "bearer": "OAuth"}

_MOST_OTHERS = 6
_TRANSCRIPTS = {
    (True, True): "both transcripts",
    (True, False): "input transcripts only",
    (False, True): "output transcripts only",
    (False, False): "no transcripts",
}
# What the line has words of its own for. Other settings are given by name.
_WORDED = {
    *("model", "tools", "systemInstruction", "sessionResumption", "responseModalities"),
    *("inputAudioTranscription", "outputAudioTranscription", "contextWindowCompression"),
    *("voiceName", "languageCode", "thinkingLevel", "disabled"),
}


def setup_line(event: Event, fields: Fields, state: State) -> str:
    """`fields` are those of this setup frame that may be shown, and `state` its call's last."""
    setup = next(part for part in event.parts if isinstance(part, p.Setup))
    return plain(", ".join(_phrases(setup, fields, state)), 500)


def credential_of(state: State) -> str | None:
    opened = (one.opened for one in state.connections)
    return next((one.credential for one in opened if one and one.credential), None)


def _phrases(setup: p.Setup, fields: Fields, state: State) -> Iterator[str]:
    yield "+".join(setup.modalities) or "no modality"
    if f.VOICE in fields:
        yield f"voice {fields[f.VOICE]}"
    elif setup.modalities != ("TEXT",):
        yield "default voice"
    if f.LANGUAGE in fields:
        yield f"language {fields[f.LANGUAGE]}"
    if setup.thinking_level:
        yield f"thinking {setup.thinking_level}"
    yield "manual turns" if setup.manual_activity else "automatic turns"
    if f.INSTRUCTION not in fields:
        yield "no instruction"
    called = len({call.name for call in state.calls})
    if setup.declarations:
        yield f"{counted(len(setup.declarations), 'tool')} ({called or 'none'} called)"
    elif not f.built_in_tools(fields):
        yield "no tools"
    yield from f.built_in_tools(fields)[:_MOST_OTHERS]
    yield _TRANSCRIPTS[setup.input_transcription, ("outputAudioTranscription",) in fields]
    yield "resumed" if setup.handle else "resumption" if setup.wants_resumption else "no resumption"
    if ("contextWindowCompression",) in fields:
        yield "compression"
    others = [*_others(fields)]
    yield from others[:_MOST_OTHERS]
    if len(others) > _MOST_OTHERS:
        yield f"{len(others) - _MOST_OTHERS} more"
    if credential := CREDENTIALS.get(credential_of(state) or ""):
        yield f"with {credential}"


def _others(fields: Fields) -> Iterator[str]:
    parents = {path[:-1] for path in fields}
    for path, value in fields.items():
        if path not in parents and _WORDED.isdisjoint((path[0], path[-1])):
            is_short = isinstance(value, int | float) or str(value).isupper()
            yield f"{path[-1]} {value}" if is_short and value is not True else path[-1]
