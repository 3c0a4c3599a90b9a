from pathlib import Path

import click

from tracekit.cli import options
from tracekit.cli.output import print_json, say
from tracekit.cli.paths import Batch
from tracekit.cli.recording import ready_to_record, tag_option
from tracekit.text import plain
from tracekit.trace.importing import import_source
from tracekit.trace.keys import Keys
from tracekit.trace.source import open_source


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@options.privacy
@tag_option
@options.output_format()
@options.folder
def command(
    files: tuple[str, ...],
    content: str | None,
    keep: tuple[str, ...] | None,
    seal_to: str | None,
    tags: dict[str, str],
    output: str,
    folder: Path,
) -> None:
    """Turn logs into redacted traces, and print where each went. The originals are left alone.

    Each file's form is told from its content. One that cannot be read gets a list of the forms.

    \b
    Example:
      tracekit import session.har --dir traces
    """
    batch, done = Batch(files, folder), []
    chosen, keys = ready_to_record(folder, content, keep, seal_to, tags), Keys.load()
    for file, (trace, gaps) in batch.each(
        lambda file: (
            file,
            import_source(open_source(file), folder, chosen.privacy, keys, chosen.tags),
        )
    ):
        for reason in gaps:
            say(f"tracekit: {file}: {reason}; the trace has a gap there")
        done.append({"file": str(file), "trace": str(trace), "gaps": gaps})
        if output == "text":
            click.echo(plain(str(trace)))
    if output == "json":
        print_json(done)
    raise SystemExit(batch.exit_code())
