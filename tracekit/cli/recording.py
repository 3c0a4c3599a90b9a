"""What the commands that record have in common."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

import click

from tracekit.capture.recorder.options import Options
from tracekit.errors import TracekitError
from tracekit.settings import load_settings
from tracekit.trace.format.encoder import Privacy
from tracekit.trace.keys import Keys

_F = TypeVar("_F", bound=Callable[..., Any])


def upstream_options(command: _F) -> _F:
    url = click.option("--upstream", "url", metavar="URL", help="Forward to this server instead.")
    location = click.option(
        "--vertex", "location", metavar="LOCATION", help="Forward to Vertex AI in this location."
    )
    return location(url(command))


def ready_to_record(
    folder: Path, content: str | None, keep: tuple[str, ...] | None, seal_to: str | None
) -> Options:
    """The library warns and goes on. A command can say what is wrong before any call is lost."""
    seal_to = seal_to or os.environ.get("TRACEKIT_SEAL_TO")
    chosen = Options(folder.absolute(), Privacy.choose(load_settings(), content, keep, seal_to))
    Keys.load()
    nearest = next(path for path in (chosen.folder, *chosen.folder.parents) if path.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise TracekitError(f"cannot write traces to {folder}: {error.strerror}") from None
    return chosen
