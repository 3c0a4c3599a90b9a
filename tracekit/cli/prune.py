import time
from dataclasses import replace
from pathlib import Path

import click

from tracekit.cli import options
from tracekit.cli.output import print_json, say
from tracekit.cli.progress import Shown
from tracekit.errors import TracekitError
from tracekit.query.erasing import erase, prunable
from tracekit.query.filters import parse_age
from tracekit.query.selection import Selection
from tracekit.text import counted, plain


class _RequiredWithoutFilters(click.Option):
    """The command checks, because the filters may not have been parsed yet."""

    def value_is_missing(self, value: object) -> bool:
        return False

    def get_help_record(self, ctx: click.Context) -> tuple[str, str]:
        return "--older-than AGE", str(self.help)


@click.command("prune")
@click.option(
    "--older-than",
    cls=_RequiredWithoutFilters,
    required=True,
    default=None,
    metavar="AGE",
    callback=options.parsed_by(parse_age),
    help="Such as 30d. Required unless you give a filter.",
)
@click.option("--dry-run", is_flag=True, help="Only list what would be deleted.")
@options.output_format()
@options.filtered_traces
def command(older_than: float | None, dry_run: bool, output: str, traces: Selection) -> None:
    """Delete the traces whose call ended longer ago than AGE and that pass the filters.

    Their rows and their downloaded copies go too, and a marker keeps shippers from uploading them
    again. In a bucket, age counts from the upload. Files that tracekit did not write are never
    touched. Exits 2 if anything could not be searched, read or truly removed.

    \b
    Examples:
      tracekit prune --older-than 30d --dry-run
      tracekit prune --tag customer=c-2041
    """
    if older_than is None and not replace(traces.filters, limit=None):
        raise click.UsageError("Say what to delete: give --older-than, or a filter such as --tag.")
    if isinstance(traces.place, Path) and not traces.place.is_dir():
        raise TracekitError(f"{traces.place}: no such folder")
    with Shown() as shown:
        doomed = prunable(traces, None if older_than is None else time.time() - older_than, shown)
        if not dry_run:
            erase(traces, doomed, shown)
    if output == "json":
        print_json(doomed.traces)
    else:
        for path in doomed.traces:
            click.echo(plain(path))
    what = counted(len(doomed.traces), "trace")
    if calls := max(0, len(doomed.calls) - len(doomed.traces)):
        what += f" and the record of {counted(calls, 'sampled-out call')}"
    say(f"{'Would delete' if dry_run else 'Deleted'} {what}.")
    if shown.bad:
        say(f"This may not be all: see the {counted(len(shown.bad), 'problem')} above.")
    raise SystemExit(2 if shown.bad else 0)
