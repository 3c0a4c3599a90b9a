"""Holds a task's traces against what the suite expects.

It reads the traces themselves, since the index never holds what was said.
"""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import orjson

from tracekit.compare.suite import ExpectedCall, Task
from tracekit.lifecycle.reducer import reduce
from tracekit.lifecycle.state import initial
from tracekit.protocol import parts as p
from tracekit.protocol.shape import Json
from tracekit.settings import StrPath
from tracekit.trace import keys
from tracekit.trace.redaction.redactor import Redactor
from tracekit.trace.source import Source, open_source


class _Made(NamedTuple):
    tool: str
    args: object
    redactor: Redactor | None  # None when its digests were made with somebody else's key


def grade(task: Task, paths: list[Path], key: StrPath | None) -> dict[str, bool]:
    """Whatever the traces cannot show is left out."""
    sources = [open_source(path, key, unseal=True) for path in paths]
    made: list[_Made] = []
    for source in sources:
        calls, said = _read(source)
        made += calls
    grades = {}
    if task.calls is not None:
        grades["right_tool"] = _pairs_up(task.calls, made, with_args=False)
        right = _pairs_up(task.calls, made, with_args=True)
        if any(call.args is not None for call in task.calls) and (
            right or all(call.redactor for call in made)
        ):
            grades["right_arguments"] = right
    if task.answer and said is not None and _level(sources[-1]) != "hashed":
        text = _folded(said)
        grades["right_answer"] = all(
            any(_says(text, spelling) for spelling in fact) for fact in task.answer
        )
    return grades


def _level(source: Source) -> str:
    return "full" if source.unsealed else source.header.content or "full"


def _read(source: Source) -> tuple[list[_Made], str | None]:
    """The calls, and what the model said last: None if it spoke and nothing transcribed it."""
    state, spoke, transcribed = initial(source.header.model), False, False
    said: list[str] = []
    for event in source.events():
        before, state = state, reduce(state, event)
        if state.tally.new_turns != before.tally.new_turns:
            said = []
        for part in event.parts:
            spoke |= isinstance(part, p.ModelAudio)
            if isinstance(part, p.OutputTranscript) or (
                isinstance(part, p.ModelText) and not part.thought
            ):
                said.append(part.text)
                transcribed = True
            elif isinstance(part, p.ToolCall):  # what came before it was filler
                said = []
    digest = keys.ensure_key("digest")
    ours = _level(source) == "full" or source.header.keys.get("digest") == keys.key_id(digest)
    redactor = Redactor(digest, _level(source)) if ours else None
    calls = [_Made(call.name, orjson.loads(call.args or "{}"), redactor) for call in state.calls]
    return calls, "".join(said) if transcribed or not spoke else None


def _pairs_up(expected: tuple[ExpectedCall, ...], made: list[_Made], with_args: bool) -> bool:
    """Every call that is due was made, and no other. Making one again is not wrong."""

    def fits(want: ExpectedCall, call: _Made) -> bool:
        if want.tool != call.tool or want.args is None or not with_args:
            return want.tool == call.tool
        hidden = _as_stored(want.args, call.redactor) if call.redactor else want.args
        return _same(call.args, want.args, hidden)

    due = [want for want in expected if not want.optional]
    tools = [want.tool for want in due]
    return (
        all(any(fits(want, call) for call in made) for want in due)
        and all(any(fits(want, call) for want in expected) for call in made)
        and all(sum(call.tool == tool for call in made) >= tools.count(tool) for tool in tools)
    )


def _as_stored(args: Json, redactor: Redactor) -> object:
    frame = redactor.frame("server", {"toolCall": {"functionCalls": {"args": args}}})
    return frame["toolCall"]["functionCalls"]["args"]


def _same(stored: object, clear: object, hidden: object) -> bool:
    """Each key and value of a trace may be in clear or a digest, as `keep` had it."""
    if isinstance(clear, dict) and isinstance(hidden, dict):
        if not isinstance(stored, dict) or len(stored) != len(clear):
            return False
        return all(
            _same(stored.get(key, stored.get(digest, ...)), clear[key], hidden[digest])
            for key, digest in zip(clear, hidden, strict=True)
        )
    if isinstance(clear, list) and isinstance(hidden, list):
        if not isinstance(stored, list) or len(stored) != len(clear):
            return False
        return all(map(_same, stored, clear, hidden))
    return stored in (clear, hidden) and isinstance(stored, bool) == isinstance(clear, bool)


def _folded(text: str) -> str:
    """Without case, full-width forms, or the separators of thousands."""
    return re.sub(r"(?<=\d),(?=\d{3})", "", unicodedata.normalize("NFKC", text).casefold())


def _says(text: str, spelling: str) -> bool:
    """Spaces do not count, and a word or a number must be whole: 12 is in neither 120 nor 12.5."""
    letters = "".join(_folded(spelling).split())
    pattern = r"\s*".join(map(re.escape, letters))
    if re.match("[a-z]", letters):
        pattern = f"(?<![a-z]){pattern}"
    elif letters[:1].isdigit():
        pattern = rf"(?<!\d)(?<!\d\.){pattern}"
    if re.search("[a-z]$", letters):
        pattern += "(?![a-z])"
    elif letters[-1:].isdigit():
        pattern += r"(?!\d|\.0*[1-9])"
    return re.search(pattern, text) is not None
