import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from tracekit.analysis.run import validate
from tracekit.cli import export_trace, options
from tracekit.cli.output import say
from tracekit.cli.paths import Batch
from tracekit.cli.progress import Shown
from tracekit.errors import TracekitError
from tracekit.export import perfetto, wav
from tracekit.export.files import drafted
from tracekit.query.selection import Selection
from tracekit.report.feed import Feed
from tracekit.report.scan import Scan
from tracekit.settings import Settings, load_settings
from tracekit.text import counted, duration
from tracekit.trace.source import open_source

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")

_paths = click.argument("paths", nargs=-1, metavar="[PATH]...")
# A key that merely lies in the key folder is no request to write originals anywhere.
_explicit_key = click.option(
    "--key", metavar="FILE", help="Export the originals of a sealed trace, with this private key."
)


def _out(default: str, folder: bool = False) -> Callable[[Any], Any]:
    kind = click.Path(path_type=Path, file_okay=not folder, dir_okay=folder)
    return click.option(
        "--out", "-o", type=kind, default=default, show_default=True, help="Where to write."
    )


@click.group("export")
def command() -> None:
    """Write traces as a web page, or in other tools' formats.

    A PATH is a trace, a folder, a trace id prefix or an importable file. With none, the whole
    trace folder is exported.

    \b
    Example:
      tracekit export html samples/traces/naive-invoice.jsonl --out call.html
    """


command.add_command(export_trace.command)


@command.command("html")
@_paths
@_out("call.html")
@click.option(
    "--with-content",
    is_flag=True,
    help="Also include the transcript, the audio, tool data and lines of source code.",
)
@_explicit_key
@options.filtered_traces
def _html(
    paths: tuple[str, ...], out: Path, with_content: bool, key: str | None, traces: Selection
) -> None:
    """One web page that anyone can open: a call or, for several, their faults by cause.

    It holds no more than a hashed trace unless you give --with-content.

    \b
    Example:
      tracekit export html samples/traces/naive-invoice.jsonl --out call.html
    """
    from tracekit.export.html.pages import Calls, write_call, write_overview

    if key and not with_content:
        raise TracekitError("--key opens what was sealed; add --with-content to put it on the page")
    batch, settings = Batch(paths, traces), load_settings()
    validate(settings)
    calls, found = Calls(settings, with_content, key), _chosen(batch)
    _spare(map(Path, found), out)
    if len(found) == 1:
        write_call(out, batch.selection.local(found)[0], calls)
    else:
        from tracekit.cli.index import indexed

        with indexed(batch.selection) as (db, shown):
            batch.add_skipped(shown)
            _some(len(db.execute("FROM sessions LIMIT 1").fetchall()))
            write_overview(out, db, batch.selection, calls)
    for problem in dict.fromkeys(calls.left_out):
        say(problem)
    say(f"{calls.holds}.")
    say(f"Wrote {out}. Open it in a browser: {out.resolve().as_uri()}")
    raise SystemExit(batch.exit_code())


@command.command("parquet")
@_paths
@_out("parquet", folder=True)
@options.filtered_traces
def _parquet(paths: tuple[str, ...], out: Path, traces: Selection) -> None:
    """The SQL tables, partitioned by date.

    \b
    Example:
      tracekit export parquet --out warehouse
    """
    from tracekit.cli.index import indexed
    from tracekit.export import parquet

    if out.exists() and any(out.iterdir()):
        raise TracekitError(f"{out} is not empty; name a new folder with --out")
    batch = Batch(paths, traces)
    _chosen(batch)
    with indexed(batch.selection) as (db, shown):
        [(written,)] = db.sql("SELECT count(*) FROM sessions").fetchall()
        with drafted(out) as draft:
            _some(written)
            parquet.write(db, draft)
    say(f"Wrote {counted(written, 'trace')} to {out}")
    batch.add_skipped(shown)
    raise SystemExit(batch.exit_code())


@command.command("perfetto")
@_paths
@_out("perfetto.json")
@_explicit_key
@options.filtered_traces
def _perfetto(paths: tuple[str, ...], out: Path, key: str | None, traces: Selection) -> None:
    """Chrome trace JSON, to open at ui.perfetto.dev.

    \b
    Example:
      tracekit export perfetto --out calls.json
    """
    batch, settings = Batch(paths, traces), load_settings()
    _spare(batch.files, out)
    scans = batch.each(lambda path: _timed(path, key, settings))
    with drafted(out) as draft, draft.open("wb") as file:
        written = _some(perfetto.write(scans, file))
    say(f"Wrote {counted(written, 'trace')} to {out}")
    raise SystemExit(batch.exit_code())


@command.command("otlp")
@_paths
@click.option(
    "--endpoint",
    metavar="URL",
    help="An OTLP/HTTP collector. [default: $OTEL_EXPORTER_OTLP_ENDPOINT]",
)
@click.option("--with-content", is_flag=True, help="Also send tool arguments, as they were kept.")
@_explicit_key
@options.filtered_traces
def _otlp(
    paths: tuple[str, ...],
    endpoint: str | None,
    with_content: bool,
    key: str | None,
    traces: Selection,
) -> None:
    """OpenTelemetry spans with the GenAI names. Needs the `otlp` extra.

    \b
    Example:
      tracekit export otlp --endpoint http://127.0.0.1:4318
    """
    if not endpoint and not any(map(os.environ.get, _ENDPOINT_VARIABLES)):
        raise TracekitError(f"name a collector with --endpoint or {_ENDPOINT_VARIABLES[1]}")
    url = _traces_url(endpoint) if endpoint else None
    try:
        from tracekit.export.otlp import CollectorError, Sender
    except ImportError:
        raise TracekitError("this needs OpenTelemetry: install tracekit's `otlp` extra") from None
    batch, settings = Batch(paths, traces), load_settings()
    sender = Sender(url, with_content or bool(key))
    try:
        sent = [*batch.each(lambda path: sender.send(_timed(path, key, settings)))]
    except CollectorError as error:
        raise TracekitError(f"the collector did not take the spans: {error}") from None
    say(f"Sent {counted(_some(len(sent)), 'trace')} as {counted(sum(sent), 'span')}")
    raise SystemExit(batch.exit_code())


@command.command("wav")
@click.argument("path")
@_out("call.wav")
@options.key
@options.traces
def _wav(path: str, out: Path, key: str | None, traces: Selection) -> None:
    """One call in stereo: the caller on the left, and what they heard on the right.

    The trace must have kept its audio, at the full level or sealed.

    \b
    Example:
      tracekit export wav traces/call.jsonl --out call.wav
    """
    source = open_source(traces.one(path), key, unseal=True)
    _spare([source.path], out)
    sound = wav.stereo(source, Scan(Feed(source), load_settings()).finished())
    with drafted(out) as draft, draft.open("wb") as file:
        wav.write(sound, file)
    say(sound.basis.value)
    say(f"Wrote {duration(sound.ms)} of audio to {out}")


def _chosen(batch: Batch) -> list[str]:
    """The batch's paths or URLs. Unlike `batch.files`, this downloads no whole bucket."""
    with Shown() as shown:
        found = batch.selection.paths(shown)
    _some(len(found or batch.files))
    return found


def _timed(path: Path, key: str | None, settings: Settings) -> Scan:
    scan = Scan(Feed(open_source(path, key)), settings).finished()
    if not (scan.events and scan.timeline.timed):
        raise TracekitError(f"{path}: its events have no times, so it has no timeline")
    return scan


def _some(traces: int) -> int:
    if not traces:
        raise SystemExit(2)  # each file has been named, with its problem
    return traces


def _spare(inputs: Iterable[Path], out: Path) -> None:
    if out.resolve() in (path.resolve() for path in inputs):
        raise TracekitError(f"{out} is being exported; name another file with --out")


def _traces_url(endpoint: str) -> str:
    try:
        url = urlsplit(endpoint.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url._replace(path=url.path.rstrip("/") or "/v1/traces").geturl()
    except ValueError:
        pass
    raise TracekitError("--endpoint must be a URL such as http://127.0.0.1:4318")
