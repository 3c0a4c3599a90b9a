import re
import time
from pathlib import Path

import click

from tracekit.cli import options
from tracekit.cli.output import print_json, say
from tracekit.errors import TracekitError
from tracekit.index.store import forget
from tracekit.text import counted, plain
from tracekit.trace.pruning import expired

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _age(_context: object, _parameter: object, given: str) -> float:
    # M could be meant as months, and reading it as minutes would delete too much.
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdwSHDW])", given.strip())
    if match is None:
        raise click.BadParameter("expected a number and s, m (minutes), h, d or w, such as 30d")
    return float(match[1]) * _SECONDS[match[2].lower()]


@click.command("prune")
@click.option("--older-than", required=True, metavar="AGE", callback=_age, help="Such as 30d.")
@click.option("--dry-run", is_flag=True, help="Only list what would be deleted.")
@options.output_format()
@options.folder
def command(older_than: float, dry_run: bool, output: str, folder: Path) -> None:
    """Delete traces whose call ended longer ago than AGE, and their rows in the index.

    Files that tracekit did not write are never touched.

    \b
    Example:
      tracekit prune --older-than 30d --dry-run
    """
    if not folder.is_dir():
        raise TracekitError(f"{folder}: no such folder")
    paths = list(expired(folder, time.time() - older_than))
    if paths and not dry_run:
        try:
            for path in paths:
                path.unlink(missing_ok=True)
        finally:
            forget(folder, paths)
    if output == "json":
        print_json(paths)
    else:
        for path in paths:
            click.echo(plain(str(path)))
    say(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(paths), 'trace')}.")
