"""A dialect by its name, or from a few lines of YAML that describe an app's own."""

import difflib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracekit.errors import TracekitError
from tracekit.protocol.audio import MIC_RATE, MODEL_RATE
from tracekit.protocol.caller.coding import Coding
from tracekit.protocol.caller.dialects import DIALECTS, PCM, Dialect, device
from tracekit.protocol.shape import Json
from tracekit.replay.caller.templates import NAMES, names_in
from tracekit.text import plain
from tracekit.yaml_file import read_yaml

_LARGEST = 64 << 10
_ENCODINGS = ("pcm16", "mulaw", "alaw", "float32")
_DEVICE = device(Coding("pcm16", MIC_RATE), Coding("pcm16", MODEL_RATE))


def dialect_named(name: str | Path) -> Dialect:
    spelled = str(name).strip().lower()
    if spelled in DIALECTS or spelled == _DEVICE.name:
        return DIALECTS.get(spelled, _DEVICE)
    try:
        return _described(read_yaml(Path(name), _LARGEST))
    except FileNotFoundError:
        raise TracekitError(
            f"the caller must be one of {', '.join(DIALECTS)}, or a file that describes one, "
            f"and there is no file {plain(str(name))}{_hint(spelled, DIALECTS)}"
        ) from None
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise TracekitError(f"cannot use the caller file {plain(f'{name}: {reason}')}") from None


def _described(document: object) -> Dialect:
    if not isinstance(document, dict) or not document:
        raise ValueError("it must have keys, such as `send: {type: audio, data: $audio}`")
    given: Json = {}
    for written, value in document.items():
        key = written.strip().lower().replace("-", "_")
        if key not in _KEYS:
            hint = _hint(key, _KEYS) or f"; the keys are {', '.join(_KEYS)}"
            raise ValueError(f"it has an unknown key, {written}{hint}")
        if key in given:
            raise ValueError(f"it has {key} twice")
        try:
            given[key] = _KEYS[key](value)
        except ValueError as error:
            raise ValueError(f"{key} {error}") from None
    base: Dialect = given.pop("like", PCM)
    mic = Coding(given.pop("encoding", base.mic.encoding), given.pop("rate", base.mic.rate))
    if given.get("prefix") and given.get("send", base.send):
        raise ValueError("prefix is for binary frames, so it cannot go with send")
    if base.network:
        return _on_network(base, mic, given)
    plays = given.pop("plays", None)
    speaker = Coding(mic.encoding, plays) if plays else None
    name = "json" if "send" in given else base.name
    return replace(base, name=name, mic=mic, speaker=speaker, **given)


def _on_network(base: Dialect, mic: Coding, given: Json) -> Dialect:
    assert base.network
    if mic.encoding not in base.network.encodings:
        raise ValueError(f"the encoding of {base.name} is {' or '.join(base.network.encodings)}")
    parameters = given.pop("hello", ())
    if fixed := given.keys() - {"frame_ms"}:
        raise ValueError(f"{min(fixed)} cannot go with like: {base.name}, which has its own frames")
    *first, start = base.hello
    for more in parameters:
        start = _merged(start, more)
    return replace(base, mic=mic, speaker=mic, hello=(*first, start), **given)


def _merged(frame: Any, more: Any) -> Any:
    if isinstance(frame, dict) and isinstance(more, dict):
        return frame | {key: _merged(frame.get(key), value) for key, value in more.items()}
    return more


def _hint(word: str, known: Any) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _template(value: Any, allowed: tuple[str, ...]) -> Any:
    for name in names_in(value):
        if name not in allowed:
            raise ValueError(f"has ${name}; it may have {', '.join(f'${one}' for one in allowed)}")
    return value


def _frames(value: Any) -> tuple[Any, ...]:
    frames = value if isinstance(value, list) else [] if value is None else [value]
    if not all(isinstance(frame, dict | list | str) for frame in frames):
        raise ValueError("must be a list of frames, such as [{type: start}]")
    return tuple(_template(frames, NAMES[1:]))


def _send(value: Any) -> Any:
    if "audio" not in names_in(value):
        raise ValueError("must be a frame with $audio in it, such as {type: audio, data: $audio}")
    return _template(value, NAMES)


def _part(value: Any) -> Any:
    if not (value and isinstance(value, dict | str)):
        raise ValueError("must be part of a frame, such as {type: ready}, or a frame's whole text")
    return value


def _path(value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise ValueError("must be a path, such as data or media.payload")
    return value.strip()


def _whole(least: int, most: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if type(value) is not int or not least <= value <= most:
            raise ValueError(f"must be a whole number from {least} to {most}")
        return value

    return read


def _prefix(value: Any) -> bytes:
    return bytes(map(_whole(0, 255), value if isinstance(value, list) else [value]))


def _one_of(choices: dict[str, Any]) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if (word := str(value).strip().lower()) not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return choices[word]

    return read


_KEYS: dict[str, Callable[[Any], Any]] = {
    "hello": _frames,
    "send": _send,
    "prefix": _prefix,
    "ready": _part,
    "before": _frames,
    "after": _frames,
    "goodbye": _frames,
    "audio": _path,
    "flush": _part,
    "rate": _whole(8000, 96_000),
    "encoding": _one_of({name: name for name in _ENCODINGS}),
    "plays": _whole(8000, 96_000),
    "frame_ms": _whole(10, 1000),
    "like": _one_of(DIALECTS),
}
