"""Where to record, and how much.

Each setting is taken from the first of these that has it: an argument of `wrap` or `instrument`,
a flag of the `tracekit record` that started the process, a variable, and pyproject.toml.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tracekit.capture.recorder.warn_once import warn
from tracekit.errors import TracekitError
from tracekit.settings import Problem, StrPath, trace_dir, usable_settings, usable_tags
from tracekit.trace.format.encoder import Privacy
from tracekit.trace.format.sealing import recipient
from tracekit.trace.redaction.keep import malformed

FLAGS = "_TRACEKIT_FLAGS"
_IMPOSED = {"folder", "seal_to"}  # a test reads the recording, and makes its own trace from that


@dataclass(frozen=True)
class Options:
    folder: Path
    privacy: Privacy
    tags: tuple[tuple[str, str], ...] = ()
    arguments: frozenset[str] = field(default=frozenset(), compare=False)  # those that were given

    def over(self, other: "Options | None") -> "Options":
        """For a client that is set up twice: an argument that only `other` was given holds."""
        settled = self.arguments | _IMPOSED if imposed else self.arguments
        if other is None or not (taken := other.arguments - settled):
            return self
        folder = other.folder if "folder" in taken else self.folder
        privacy = {name: getattr(other.privacy, name) for name in taken - {"folder"}}
        return Options(folder, replace(self.privacy, **privacy), self.tags, self.arguments | taken)


@dataclass(frozen=True)
class Flags:
    """What `tracekit record` was told, for every process below it. None is a flag not given."""

    folder: str | None = None
    content: str | None = None
    keep: Iterable[str] | None = None
    seal_to: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    started_in: str | None = None  # its pyproject.toml also holds for an app that runs elsewhere

    @classmethod
    def inherited(cls) -> "Flags":
        return cls(**json.loads(os.environ.get(FLAGS) or "{}"))

    def as_variable(self) -> dict[str, str]:
        return {FLAGS: json.dumps(asdict(self))}


imposed: Options | None = None  # by a test that runs this process


def choose(
    folder: StrPath | None = None,
    content: str | None = None,
    keep: Iterable[str] | None = None,
    seal_to: StrPath | None = None,
) -> Options:
    """For a running app: a wrong argument raises, and a wrong setting is logged and left out."""
    if imposed:  # the app still says what may be stored in clear
        return replace(imposed, arguments=frozenset()).over(resolve(None, content, keep, None)[0])
    options, problems = resolve(folder, content, keep, seal_to)
    for problem in problems:
        warn(f"{problem.message}; recording without that setting")
    return options


def resolve(
    folder: StrPath | None,
    content: str | None,
    keep: Iterable[str] | None,
    seal_to: StrPath | None,
    tags: Mapping[str, str] = {},
) -> tuple[Options, list[Problem]]:
    """The options, and the settings that could not be used. Every way of recording starts here."""
    given = {"folder": folder, "content": content, "keep": keep is not None, "seal_to": seal_to}
    flags = Flags.inherited()
    settings, problems = usable_settings(flags.started_in)
    standing_key = None if seal_to else flags.seal_to or settings.seal_to
    try:
        if standing_key:
            recipient(standing_key)
    except TracekitError as error:
        problems.append(Problem(f"cannot seal traces: {error}", about_privacy=True))
        standing_key = None
    privacy = Privacy.choose(
        content or flags.content or settings.content,
        next(paths for paths in (keep, flags.keep, settings.keep) if paths is not None),
        seal_to or standing_key,
    )
    problems += (Problem(message, about_privacy=False) for message in malformed(privacy.keep))
    path = _folder(folder or flags.folder, problems)
    standing_tags, tag_problems = usable_tags()
    all_tags = {**standing_tags, **flags.tags, **tags}
    arguments = frozenset(name for name in given if given[name])
    return Options(path, privacy, (*all_tags.items(),), arguments), problems + tag_problems


def _folder(given: StrPath | None, problems: list[Problem]) -> Path:
    if "://" in str(given or os.environ.get("TRACEKIT_DIR")):
        advice = "calls are recorded to a folder, and `tracekit ship` uploads them"
        problems.append(Problem(f"the trace folder is a URL: {advice}", about_privacy=False))
        given = "traces"
    path = trace_dir(given)
    with suppress(OSError):  # the working folder is gone
        path = path.absolute()
    return path
