"""Where to record, and how much."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tracekit.capture.recorder.warn_once import warn
from tracekit.errors import TracekitError
from tracekit.settings import Problem, StrPath, trace_dir, usable_settings, usable_tags
from tracekit.trace.format.encoder import Privacy
from tracekit.trace.keys import read_key


@dataclass(frozen=True)
class Options:
    folder: Path
    privacy: Privacy
    tags: tuple[tuple[str, str], ...] = ()


imposed: Options | None = None  # by a test that runs this process


def choose(
    folder: StrPath | None = None,
    content: str | None = None,
    keep: Iterable[str] | None = None,
    seal_to: StrPath | None = None,
) -> Options:
    """For a running app: a wrong argument raises, and a wrong setting is logged and left out."""
    if imposed:
        return imposed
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
    """The arguments, then the variables, then the settings. Every way of recording starts here."""
    settings, problems = usable_settings()
    if settings.seal_to and not seal_to:
        try:
            read_key("seal-public", settings.seal_to)
        except TracekitError as error:
            problems.append(Problem(f"cannot seal traces: {error}", about_privacy=True))
            settings = replace(settings, seal_to=None)
    standing_tags, tag_problems = usable_tags()
    privacy = Privacy.choose(settings, content, keep, seal_to)
    if "://" in str(folder or os.environ.get("TRACEKIT_DIR")):
        advice = "calls are recorded to a folder, and `tracekit ship` uploads them"
        problems.append(Problem(f"the trace folder is a URL: {advice}", about_privacy=False))
        folder = "traces"
    path = trace_dir(folder)
    with suppress(OSError):  # the working folder is gone
        path = path.absolute()
    options = Options(path, privacy, (*{**standing_tags, **tags}.items(),))
    return options, problems + tag_problems
