from pathlib import Path

import click

from tracekit.cli import options
from tracekit.cli.output import print_json, say
from tracekit.cli.paths import Batch
from tracekit.settings import load_settings
from tracekit.text import plain
from tracekit.trace.format.encoder import Privacy
from tracekit.trace.importing import import_source
from tracekit.trace.keys import Keys
from tracekit.trace.source import open_source


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@options.privacy
@options.output_format()
@options.folder
def command(
    files: tuple[str, ...],
    content: str | None,
    keep: tuple[str, ...] | None,
    seal_to: str | None,
    output: str,
    folder: Path,
) -> None:
    """Turn logs into redacted traces, and print where each went. The originals are left alone.

    It reads frame logs, flat logs, .websocket.log and HAR files, gzipped or not.

    \b
    Example:
      tracekit import session.har --dir traces
    """
    privacy, keys = Privacy.choose(load_settings(), content, keep, seal_to), Keys.load()
    batch, done = Batch(files, folder), []
    for file, (trace, gaps) in batch.each(
        lambda file: (file, import_source(open_source(file), folder, privacy, keys))
    ):
        for reason in gaps:
            say(f"tracekit: {file}: {reason}; the trace has a gap there")
        done.append({"file": str(file), "trace": str(trace), "gaps": gaps})
        if output == "text":
            click.echo(plain(str(trace)))
    if output == "json":
        print_json(done)
    raise SystemExit(batch.exit_code())
