import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from click.core import ParameterSource

from tracekit.capture.launch import environment, runner
from tracekit.capture.launch.child import Notes, read_notes
from tracekit.capture.node.collector import Collector
from tracekit.capture.proxy import upstream
from tracekit.capture.proxy.server import Proxy
from tracekit.capture.recorder import trace_file
from tracekit.capture.recorder.options import Flags, Options
from tracekit.cli import options
from tracekit.cli.output import say
from tracekit.cli.recording import ready_to_record, tag_option, upstream_options
from tracekit.errors import TracekitError
from tracekit.trace.keys import key_text

_LAST_BYTES = 2.0  # seconds for the proxy to pass on what the command sent as it exited
_OnSigterm = Callable[[], None] | None


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("--proxy", is_flag=True, help="Record through the proxy: for any language.")
@click.option(
    "--ship",
    "dest",
    metavar="DEST",
    help="Upload finished traces to s3://, gs:// or a folder, from a process beside the app.",
)
@upstream_options
@tag_option
@options.privacy
@options.folder
def command(
    argv: tuple[str, ...],
    proxy: bool,
    dest: str | None,
    url: str | None,
    location: str | None,
    folder: Path,
    **choices: Any,
) -> None:
    """Run a command and record its Live calls, with no change to its code.

    Every Python and Node process that it starts is recorded. With --proxy, so is any client that
    reads GOOGLE_GEMINI_BASE_URL. Signals go to the command, and the exit code is the command's.

    \b
    Examples:
      tracekit record -- python app.py
      tracekit record -- node app.js
      tracekit record --proxy -- go run .
      tracekit record --tag release=1.4 --ship s3://calls/voice -- python app.py
    """
    if not proxy and (url is not None or location is not None):
        raise TracekitError("--upstream and --vertex say where the proxy forwards to: add --proxy")
    chosen = ready_to_record(folder, **choices)
    variables = os.environ | _flags(chosen, **choices).as_variable()
    with _shipping(dest, chosen) as on_sigterm, TemporaryDirectory(prefix="tracekit-") as scratch:
        if proxy:
            to = upstream.choose(url, location)
            recording = _proxied(argv, variables, to, chosen, Path(scratch), on_sigterm)
        else:
            recording = _tapped(argv, variables, chosen, Path(scratch), on_sigterm)
        traces, code, why_none = asyncio.run(recording)
    if not traces:
        for line in f"tracekit: nothing was recorded: {why_none}".splitlines():
            say(line)
    elif dest is None:  # the shipper has given its own account, and may have deleted them
        from tracekit.cli.recorded import summarise  # the app need not wait for the rules to load

        summarise(traces)
    raise SystemExit(code)


def _flags(
    chosen: Options,
    content: str | None,
    keep: tuple[str, ...] | None,
    tags: dict[str, str],
    **_: Any,
) -> Flags:
    """For an app that calls `wrap` itself, and may do so in another folder."""
    source = click.get_current_context().get_parameter_source
    given = {name for name in ("folder", "seal_to") if source(name) is ParameterSource.COMMANDLINE}
    key = chosen.privacy.seal_to if "seal_to" in given else None
    folder = str(chosen.folder) if "folder" in given else None
    seal_to = key_text("seal-public", key) if key else None
    return Flags(folder, content, keep, seal_to, tags, str(Path.cwd()))


def _shipping(dest: str | None, chosen: Options) -> AbstractContextManager[_OnSigterm]:
    if dest is None:
        return nullcontext()
    from tracekit.cli.ship import beside  # which takes long to import

    return beside(dest, chosen.folder, chosen.privacy.content)


async def _tapped(
    argv: Sequence[str],
    variables: dict[str, str],
    chosen: Options,
    scratch: Path,
    on_sigterm: _OnSigterm,
) -> tuple[list[Path], int, str]:
    with _own_traces() as traces:
        async with Collector(scratch / "node", chosen) as collector:
            variables = variables | environment.instrumented(chosen, scratch / "notes")
            variables |= environment.in_node({"collector": str(collector.address)})
            code = await runner.run_in_front(
                argv, variables, collector.clients_stopping, on_sigterm
            )
            await collector.finished(_LAST_BYTES)
    notes = read_notes(scratch / "notes")
    return traces + notes.traces, code, _why_no_tap(notes, collector.node_started)


async def _proxied(
    argv: Sequence[str],
    variables: dict[str, str],
    to: upstream.Upstream,
    chosen: Options,
    scratch: Path,
    on_sigterm: _OnSigterm,
) -> tuple[list[Path], int, str]:
    with _own_traces() as traces:
        async with Proxy(to, chosen) as proxy:
            variables = variables | proxy.environment(scratch)
            variables |= environment.in_node({"server": proxy.url})
            code = await runner.run_in_front(argv, variables, proxy.clients_stopping, on_sigterm)
            await proxy.finished(_LAST_BYTES)
    return traces, code, _why_no_proxy(proxy)


@contextmanager
def _own_traces() -> Iterator[list[Path]]:
    """Those that this process writes, as opposed to the command."""
    traces: list[Path] = []
    trace_file.observers.append(traces.append)
    try:
        yield traces
    finally:
        trace_file.observers.remove(traces.append)


def _why_no_tap(notes: Notes, node_started: bool) -> str:
    if notes.unable:
        return (
            f"{notes.unable[0]} cannot import tracekit.\n"
            "Install tracekit in that environment, or use `tracekit record --proxy`."
        )
    if notes.tapped:
        return (
            "Python ran, but opened no Live connection with google-genai or `websockets`.\n"
            "Make a call while the command runs. For another library, use --proxy."
        )
    if node_started:
        return (
            "Node ran, but opened no Live connection with `ws` or its own WebSocket.\n"
            "Make a call while the command runs. For another library, use --proxy."
        )
    if notes.pythons:
        return (
            "Python ran, but never imported google-genai or `websockets`.\n"
            "For another library, use `tracekit record --proxy`."
        )
    return (
        "the command started no Python or Node, or one that ignores PYTHONPATH or NODE_OPTIONS "
        "(python -I, a container).\n"
        "Use `tracekit record --proxy`, or call `tracekit.instrument()` in the app."
    )


def _why_no_proxy(proxy: Proxy) -> str:
    if proxy.connections:
        return (
            "the command reached the proxy, but opened no Live connection.\n"
            "REST calls are not recorded. Make a Live call while the command runs."
        )
    variables = proxy.upstream.variables
    vertex = "" if environment.VERTEX_URL in variables else " For Vertex AI, add --vertex."
    return (
        "no connection reached the proxy.\n"
        f"The client must take its base URL from {variables[0]}, and trust the certificates in "
        f"SSL_CERT_FILE or NODE_EXTRA_CA_CERTS.{vertex}"
    )
