"""Flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tracekit.settings import CONTENT_LEVELS, trace_dir

_F = TypeVar("_F", bound=Callable[..., Any])

folder = click.option(
    "--dir",
    "folder",
    metavar="DIR",
    type=click.Path(path_type=Path),
    callback=lambda _context, _parameter, given: trace_dir(given),
    help="The trace folder. [default: $TRACEKIT_DIR, else ./traces]",
)

key = click.option(
    "--key",
    metavar="FILE",
    help="The private key of a sealed trace. [default: $TRACEKIT_SEAL_KEY, else your own]",
)


def rule_names(_context: object, _parameter: object, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for names in given for name in names.split(",") if name.strip())


def output_format(*more: str, default: str = "text") -> Callable[[_F], _F]:
    choices = click.Choice([default, "json", *more], case_sensitive=False)
    return click.option(
        "--format",
        "output",
        type=choices,
        default=default,
        show_default=True,
        help="Output format.",
    )


def privacy(command: _F) -> _F:
    """`content`, `keep` and `seal_to`, as `Privacy.choose` takes them."""
    for option in (
        click.option(
            "--seal-to", metavar="PUBLIC_KEY", help="Also store the originals, encrypted."
        ),
        click.option(
            "--keep",
            multiple=True,
            metavar="TOOL.args.FIELD",
            callback=lambda _context, _parameter, given: given or None,
            help="Keep this argument, or TOOL.response.FIELD, in clear. Repeatable.",
        ),
        click.option(
            "--content",
            type=click.Choice(CONTENT_LEVELS, case_sensitive=False),
            help="How much to store. [default: hashed]",
        ),
    ):
        command = option(command)
    return command
