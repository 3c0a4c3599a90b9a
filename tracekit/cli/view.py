import click

from tracekit.cli import options
from tracekit.cli.paths import Batch
from tracekit.query.selection import Selection


@click.command("view")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--at", type=click.IntRange(min=0), metavar="SEQ", help="Open at this step.")
@click.option("--follow", is_flag=True, help="Keep up with a call in progress: a folder's newest.")
@click.option(
    "--reducer",
    metavar="MODULE:FUNCTION",
    help="Replay the server's messages through your own handler, beside tracekit's state.",
)
@click.option(
    "--theme",
    type=click.Choice(["dark", "light"], case_sensitive=False),
    envvar="TRACEKIT_THEME",
    help="[default: $TRACEKIT_THEME, else dark]",
)
@options.key
@options.filtered_traces
def command(
    paths: tuple[str, ...],
    at: int | None,
    follow: bool,
    reducer: str | None,
    theme: str | None,
    key: str | None,
    traces: Selection,
) -> None:
    """Step through a trace, forward and back, or list a folder of them. Press ? for the keys.

    A PATH is a trace, a folder, a trace id prefix or an importable file.

    \b
    Example:
      tracekit view samples/traces/naive-invoice.jsonl
    """
    from tracekit.tui import launch  # Textual is slow to import, and --help does not need it

    batch = Batch(paths, traces)
    if not batch.files or (paths and batch.problems):
        raise SystemExit(2)
    chosen = {"key": key, "reducer": reducer, "theme": theme}
    launch.run(launch.prepare(batch.selection, batch.files, at, follow=follow, **chosen))
