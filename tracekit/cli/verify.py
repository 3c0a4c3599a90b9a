from dataclasses import asdict

import click

from tracekit.cli import options
from tracekit.cli.output import print_json
from tracekit.cli.paths import Batch
from tracekit.query.selection import Selection
from tracekit.text import plain
from tracekit.trace import keys
from tracekit.trace.verify import verify


@click.command("verify")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--trust",
    multiple=True,
    metavar="PUBLIC_KEY",
    help="Trust this public signing key, or its file, as well as your own. Repeatable.",
)
@options.output_format()
@options.traces
def command(paths: tuple[str, ...], trust: tuple[str, ...], output: str, traces: Selection) -> None:
    """Check that traces are whole, and signed by a key that you trust.

    The chain finds damage; only the signature finds forgery. Exits 1 for a trace that is altered,
    unfinished or signed by another key.

    \b
    Example:
      tracekit verify traces
    """
    trusted = [keys.read_key("signing-public", given) for given in trust]
    if own := keys.stored_key("signing"):
        trusted.append(keys.public_signing_key(own))
    batch, verdicts = Batch(paths, traces), []
    for verdict in batch.each(lambda path: verify(path, trusted)):
        verdicts.append(verdict)
        if output == "text":
            status = click.style(
                f"{verdict.status:<10}", "green" if verdict.status == "ok" else "red", bold=True
            )
            click.echo(f"{status} {plain(f'{verdict.path}: {verdict.message}')}")
    if output == "json":
        print_json([*map(asdict, verdicts)])
    raise SystemExit(batch.exit_code(any(verdict.status != "ok" for verdict in verdicts)))
