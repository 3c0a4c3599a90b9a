"""Where to record, and how much."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from tracekit.capture.recorder.warn_once import warn
from tracekit.errors import TracekitError
from tracekit.settings import Settings, StrPath, load_settings, trace_dir
from tracekit.trace.format.encoder import Privacy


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
    """A wrong argument raises. Wrong standing settings only warn, and give way to the safest."""
    if imposed:
        return imposed
    try:
        settings = load_settings()
        settings = replace(settings, seal_to=os.environ.get("TRACEKIT_SEAL_TO", settings.seal_to))
        Privacy.choose(settings)
    except (TracekitError, OSError) as error:
        warn(f"{error}; recording with the default settings")
        settings = Settings()
    return Options(trace_dir(folder).absolute(), Privacy.choose(settings, content, keep, seal_to))
