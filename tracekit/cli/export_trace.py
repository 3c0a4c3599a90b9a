import shlex
from pathlib import Path

import click

from tracekit.bucket import layout
from tracekit.bucket.objects import write_private
from tracekit.cli import options
from tracekit.cli.output import say
from tracekit.errors import TracekitError
from tracekit.query.selection import Selection
from tracekit.trace import conversation, lines
from tracekit.trace.source import open_source


@click.command("trace")
@click.argument("path")
@click.option(
    "--out",
    "-o",
    type=click.Path(path_type=Path),
    default=".",
    help="A file, or a folder to put it in under its own name. [default: this folder]",
)
@options.traces
def command(path: str, out: Path, traces: Selection) -> None:
    """One call as it was recorded, out of a bucket or a folder, to keep beside a test.

    PATH is its id or its URL. The copy still verifies, and what was sealed stays sealed.

    \b
    Example:
      tracekit export trace samples/traces/naive-invoice.jsonl --out call.jsonl
    """
    source = open_source(traces.one(path))
    if not source.is_trace:
        raise TracekitError(f"{path}: this is a raw log; `tracekit import` makes a trace of it")
    files = conversation.files(source.path)
    if out.is_dir() or not out.suffix:
        out /= files[0].name.removesuffix(".zst").removesuffix(".gz")
    if out.suffix != ".jsonl":
        raise TracekitError(f"{out}: a trace's name ends in .jsonl")
    if out.resolve() == files[0].resolve():
        raise TracekitError(f"{out} is being exported; name another file with --out")
    # A later file is found by its name, which must follow on from that of the first.
    name, first = conversation.name_of(out.name), layout.part_of(out.name)
    for part, file in enumerate(files, first):
        copy = out.with_name(conversation.part_name(name, part))
        write_private(copy, b"".join(lines.blocks(file)))
        say(f"Wrote {copy}")
    say(f"Next: tracekit replay {shlex.quote(str(out))} -- YOUR_COMMAND")
