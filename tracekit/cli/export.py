import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from tracekit.cli import options
from tracekit.cli.output import say
from tracekit.cli.paths import Batch
from tracekit.errors import TracekitError
from tracekit.export import perfetto, wav
from tracekit.export.files import drafted
from tracekit.report.feed import Feed
from tracekit.report.scan import Scan
from tracekit.settings import Settings, load_settings
from tracekit.text import counted, duration
from tracekit.trace.folder import resolve_one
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
    """Write traces in other tools' formats.

    A PATH is a trace, a folder, a trace id prefix or an importable file. With none, the whole
    trace folder is exported.

    \b
    Example:
      tracekit export perfetto --out calls.json
    """


@command.command("parquet")
@_paths
@_out("parquet", folder=True)
@options.folder
def _parquet(paths: tuple[str, ...], out: Path, folder: Path) -> None:
    """The six SQL tables, partitioned by date.

    \b
    Example:
      tracekit export parquet --out warehouse
    """
    from tracekit.cli.index import indexed
    from tracekit.export import parquet

    if out.exists() and any(out.iterdir()):
        raise TracekitError(f"{out} is not empty; name a new folder with --out")
    batch = Batch(paths, folder)
    if not batch.files:
        raise SystemExit(2)
    with indexed(folder, only=batch.files if paths else None) as (db, shown):
        [(traces,)] = db.sql("SELECT count(*) FROM sessions").fetchall()
        with drafted(out) as draft:
            _some(traces)
            parquet.write(db, draft)
    say(f"Wrote {counted(traces, 'trace')} to {out}")
    raise SystemExit(2 if shown.bad else batch.exit_code())


@command.command("perfetto")
@_paths
@_out("perfetto.json")
@_explicit_key
@options.folder
def _perfetto(paths: tuple[str, ...], out: Path, key: str | None, folder: Path) -> None:
    """Chrome trace JSON, to open at ui.perfetto.dev.

    \b
    Example:
      tracekit export perfetto --out calls.json
    """
    batch, settings = Batch(paths, folder), load_settings()
    _spare(batch.files, out)
    scans = batch.each(lambda path: _timed(path, key, settings))
    with drafted(out) as draft, draft.open("wb") as file:
        traces = _some(perfetto.write(scans, file))
    say(f"Wrote {counted(traces, 'trace')} to {out}")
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
@options.folder
def _otlp(
    paths: tuple[str, ...], endpoint: str | None, with_content: bool, key: str | None, folder: Path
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
    batch, settings = Batch(paths, folder), load_settings()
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
@options.folder
def _wav(path: str, out: Path, key: str | None, folder: Path) -> None:
    """One call in stereo: the caller on the left, the model on the right.

    The trace must have kept its audio, at the full level or sealed.

    \b
    Example:
      tracekit export wav traces/call.jsonl --out call.wav
    """
    source = open_source(resolve_one(path, folder), key, unseal=True)
    _spare([source.path], out)
    with drafted(out) as draft, draft.open("wb") as file:
        length_ms = wav.write(source, file)
    say(f"Wrote {duration(length_ms)} of audio to {out}")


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
