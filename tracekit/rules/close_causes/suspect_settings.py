"""Which of a setup's settings a refusal may be about. Only what is in the setup is ever named."""

import re
from collections.abc import Iterator

from tracekit.protocol import setup_fields as f
from tracekit.protocol.setup_fields import Fields, Path
from tracekit.protocol.shape import fold

_MOST = 6
# Every model takes these, so they come last.
_USUAL = {
    *("systemInstruction", "inputAudioTranscription", "outputAudioTranscription"),
    *("sessionResumption", "temperature"),
}
# A reason has these words for reasons of its own.
_VAGUE = {"model", "tools", "mode", "voice", "handle", "disabled", "description", "response"}
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_]{3,}")
_DECLARATION = re.compile(r"function_?declarations\[(\d{1,4})\]", re.IGNORECASE)


def removable(setup: Fields) -> list[str]:
    """The settings that a setup can do without, with the usual ones last."""
    paths = sorted(filter(_is_a_setting, setup), key=lambda path: path[-1] in _USUAL)
    names = [f"the built-in tool {path[1]}" if path[0] == "tools" else path[-1] for path in paths]
    schemas = any(path[:2] == f.FUNCTIONS and path[-1].startswith("parameters") for path in setup)
    unusual = sum(name not in _USUAL for name in names)
    names[unusual:unusual] = ["the tools' schemas"] * schemas
    return names[:_MOST]


def named_in(reason: str, setup: Fields) -> list[str]:
    """The settings and tools that the reason mentions, by name or by their place in the setup."""
    words = {fold(word) for word in _WORD.findall(reason)} - _VAGUE
    named = [path for path in setup if fold(path[-1]) in words and _is_telling(path, reason)]
    named += _by_place(reason, setup)
    parents = {path[:at] for path in named for at in range(1, len(path))}
    return [f.label(path) for path in dict.fromkeys(named) if path not in parents][:_MOST]


def _is_telling(path: Path, reason: str) -> bool:
    """Every tool has `parameters`, and a tool's name may be an ordinary word."""
    if path[:2] != f.FUNCTIONS:
        return True
    is_a_word = path[-1].isalpha() and path[-1].islower()
    quoted = any(f"{mark}{path[-1]}{mark}" in reason for mark in "'\"`")
    return len(path) == 3 and (quoted or not is_a_word)


def _by_place(reason: str, setup: Fields) -> Iterator[Path]:
    tools = [path for path in setup if path[:2] == f.FUNCTIONS and len(path) == 3]
    # The table does not say where a second list of declarations begins.
    if not re.search(r"tools\[[1-9]", reason):
        places = map(int, _DECLARATION.findall(reason))
        yield from (tools[at] for at in places if at < len(tools))


def _is_a_setting(path: Path) -> bool:
    if len(path) == 1:
        return path[0] not in ("model", *f.GENERATION)
    inside = len(path) == 2 and path[0] in ("tools", *f.GENERATION)
    return inside and path[1] != "responseModalities"
