"""What the commands that record have in common."""

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

import click

from tracekit.capture.recorder.options import Options, resolve
from tracekit.cli.output import say
from tracekit.errors import TracekitError
from tracekit.settings import parse_tags
from tracekit.trace.keys import Keys

_F = TypeVar("_F", bound=Callable[..., Any])


def upstream_options(command: _F) -> _F:
    url = click.option("--upstream", "url", metavar="URL", help="Forward to this server instead.")
    location = click.option(
        "--vertex", "location", metavar="LOCATION", help="Forward to Vertex AI in this location."
    )
    return location(url(command))


def _tags(_context: object, _parameter: object, given: tuple[str, ...]) -> dict[str, str]:
    try:
        return parse_tags(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


tag_option = click.option(
    "--tag",
    "tags",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_tags,
    help="Tag each trace, in clear. Repeatable. Adds to $TRACEKIT_TAGS.",
)


def ready_to_record(
    folder: Path,
    content: str | None,
    keep: tuple[str, ...] | None,
    seal_to: str | None,
    tags: Mapping[str, str] = {},
) -> Options:
    """Stops before any call is recorded wrongly. Other wrong settings are only mentioned."""
    chosen, problems = resolve(folder, content, keep, seal_to, tags)
    for problem in problems:
        if problem.about_privacy:
            raise TracekitError(problem.message)
        say(f"tracekit: {problem.message}; recording without that setting")
    Keys.load()
    nearest = next(path for path in (chosen.folder, *chosen.folder.parents) if path.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise TracekitError(f"cannot write traces to {folder}: {error.strerror}") from None
    return chosen
