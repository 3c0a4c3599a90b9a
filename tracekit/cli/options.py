"""Flags that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from tracekit.bucket.cache import Bucket, place_of
from tracekit.cli.output import say
from tracekit.protocol.shape import fold
from tracekit.query.filters import Filters, describe, parse_moment
from tracekit.query.selection import Selection
from tracekit.settings import CONTENT_LEVELS, parse_tags

_F = TypeVar("_F", bound=Callable[..., Any])


def parsed_by(parse: Callable[[str], object]) -> Callable[..., object]:
    """An option's callback. `parse` takes each value, and says with ValueError what it expected."""

    def callback(_context: object, _parameter: object, given: object) -> object:
        try:
            if isinstance(given, tuple):
                return tuple(map(parse, given))
            return parse(given) if isinstance(given, str) else None
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def _local(_context: object, _parameter: object, given: str | None) -> Path:
    if isinstance(place := place_of(given), Bucket):
        raise click.BadParameter(
            f"this command needs a folder, and {place} is a bucket; `tracekit ship` uploads to one"
        )
    return place


folder = click.option(
    "--dir",
    "folder",
    metavar="DIR",
    type=click.Path(),
    callback=_local,
    help="The trace folder. [default: $TRACEKIT_DIR, else ./traces]",
)

traces = click.option(
    "--dir",
    "traces",
    metavar="DIR|URL",
    type=click.Path(),
    callback=lambda _context, _parameter, given: Selection(place_of(given)),
    help="The trace folder, or s3:// or gs://. [default: $TRACEKIT_DIR, else ./traces]",
)

key = click.option(
    "--key",
    metavar="FILE",
    help="The private key of a sealed trace. [default: $TRACEKIT_SEAL_KEY, else your own]",
)


def rule_names(_context: object, _parameter: object, given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for names in given for name in names.split(",") if name.strip())


def _tag(pair: str) -> tuple[str, str]:
    return parse_tags([_text(pair)]).popitem()


def _text(given: str) -> str:
    """An empty one is most likely an unset variable, and `prune` must not act on that."""
    if not given.strip() or given != given.encode(errors="replace").decode():
        raise ValueError("expected some text, in UTF-8")
    return given.strip()


def _rules(context: object, parameter: object, given: tuple[str, ...]) -> tuple[str, ...]:
    if not given:
        return ()
    from tracekit.rules import catalogue

    names = rule_names(context, parameter, given) or given
    return tuple(catalogue.named(name).name for name in names)


def _outcomes(context: object, parameter: object, given: tuple[str, ...]) -> tuple[str, ...]:
    if not given:
        return ()
    from tracekit.lifecycle.outcome import Outcome

    known = {fold(one): one.value for one in Outcome}
    try:
        return tuple(known[fold(name)] for name in rule_names(context, parameter, given) or given)
    except KeyError:
        raise click.BadParameter(f"expected one of {', '.join(Outcome)}") from None


def _moment(given: str) -> str:
    """It stays text for now, since what --until means can depend on --since."""
    parse_moment(given)
    return given


def _model(given: str) -> str:
    return _text(given).lower().rpartition("/")[2]


_FILTERS = (
    click.option(
        "--tag",
        "tags",
        multiple=True,
        metavar="KEY=VALUE",
        callback=parsed_by(_tag),
        help="Only calls with this tag. Repeatable.",
    ),
    click.option(
        "--since",
        metavar="WHEN",
        callback=parsed_by(_moment),
        help="Only calls that began then or later: 2h, 7d, 14:00 or yesterday in local time, or "
        "2026-10-15 or 2026-10-15T09:30 in UTC.",
    ),
    click.option(
        "--until",
        metavar="WHEN",
        callback=parsed_by(_moment),
        help="Only calls that began before then.",
    ),
    click.option(
        "--rule",
        "rules",
        multiple=True,
        metavar="RULES",
        callback=_rules,
        help="Only calls with a finding of one of these rules.",
    ),
    click.option(
        "--outcome",
        "outcomes",
        multiple=True,
        metavar="OUTCOMES",
        callback=_outcomes,
        help="Only these: completed, tool_failed, gave_up, dropped, refused or cut_off.",
    ),
    click.option(
        "--model",
        "models",
        multiple=True,
        metavar="NAME",
        callback=parsed_by(_model),
        help="Only calls that began on this model. Repeatable.",
    ),
    click.option(
        "--value",
        "values",
        multiple=True,
        metavar="TEXT",
        callback=parsed_by(_text),
        help="Only calls with exactly this in a tool's data, a mark or a tag. Repeatable.",
    ),
    click.option(
        "--limit", type=click.IntRange(min=1), metavar="N", help="Only the newest N calls."
    ),
)


def filtered_traces(command: Callable[..., Any]) -> Callable[..., Any]:
    """`--dir` and the filters, which reach the command as one `traces: Selection`."""

    @wraps(command)
    def with_selection(traces: Selection, **given: Any) -> Any:
        given["since"] = given["since"] and parse_moment(given["since"])
        given["until"] = given["until"] and parse_moment(given["until"], after=given["since"])
        filters = Filters(**{field.name: given.pop(field.name) for field in fields(Filters)})
        if filters.since or filters.until:
            say(describe(filters.window))
        return command(traces=Selection(traces.place, filters).at(traces.place), **given)

    decorated = traces(with_selection)
    for option in reversed(_FILTERS):
        decorated = option(decorated)
    return decorated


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
