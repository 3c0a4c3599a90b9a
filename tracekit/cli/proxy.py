import asyncio
import os
import shlex
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TypeVar

import click

from tracekit.capture.proxy import upstream
from tracekit.capture.proxy.server import Proxy
from tracekit.capture.recorder import trace_file
from tracekit.capture.recorder.options import Options
from tracekit.cli import options
from tracekit.cli.output import say
from tracekit.errors import TracekitError
from tracekit.settings import load_settings
from tracekit.trace.format.encoder import Privacy
from tracekit.trace.keys import Keys, home

_F = TypeVar("_F", bound=Callable[..., Any])
_PORT = click.IntRange(0, 65535)


def upstream_options(command: _F) -> _F:
    url = click.option("--upstream", "url", metavar="URL", help="Forward to this server instead.")
    location = click.option(
        "--vertex", "location", metavar="LOCATION", help="Forward to Vertex AI in this location."
    )
    return location(url(command))


def ready_to_record(
    folder: Path, content: str | None, keep: tuple[str, ...] | None, seal_to: str | None
) -> Options:
    """The library warns and goes on. A command can say what is wrong before any call is lost."""
    seal_to = seal_to or os.environ.get("TRACEKIT_SEAL_TO")
    chosen = Options(folder.absolute(), Privacy.choose(load_settings(), content, keep, seal_to))
    Keys.load()
    nearest = next(path for path in (chosen.folder, *chosen.folder.parents) if path.exists())
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise TracekitError(f"cannot write traces to {folder}: {error.strerror}") from None
    return chosen


@click.command("proxy")
@click.option(
    "--port", type=_PORT, metavar="PORT", default=8765, show_default=True, help="For TLS clients."
)
@click.option(
    "--plain-port",
    type=_PORT,
    metavar="PORT",
    help="For browsers, without TLS. [default: the port after --port]",
)
@upstream_options
@options.privacy
@options.folder
def command(
    port: int,
    plain_port: int | None,
    url: str | None,
    location: str | None,
    folder: Path,
    **privacy: Any,
) -> None:
    """Record any client through a reverse proxy on loopback.

    It forwards to the Gemini API, or to wherever the SDK's variables point, and prints the
    variables that send a client through it. Port 0 is any free port. Stop it with Ctrl-C.

    \b
    Example:
      tracekit proxy --vertex us-central1 --dir traces
    """
    if plain_port is None:
        plain_port = port and (port + 1) % 65536
    chosen = upstream.choose(url, location, own_ports=(port, plain_port))
    proxy = Proxy(chosen, ready_to_record(folder, **privacy), port, plain_port)
    with ExitStack() as stack:
        # On a fixed port, what was exported stays right when the proxy is started again.
        files = home() / f"proxy-{port}" if port else stack.enter_context(TemporaryDirectory())
        trace_file.observers.append(_announce)
        stack.callback(trace_file.observers.remove, _announce)
        asyncio.run(_serve(proxy, Path(files)))


async def _serve(proxy: Proxy, files: Path) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels this task
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with proxy:
        files.mkdir(mode=0o700, parents=True, exist_ok=True)
        changes = proxy.environment(files)
        say(f"Forwarding {proxy.url} and {proxy.plain_url} (no TLS) to {proxy.upstream.origin}")
        say("In the client's shell:")
        click.echo("\n".join(f"export {name}={shlex.quote(changes[name])}" for name in changes))
        await stop.wait()


def _announce(path: Path) -> None:
    with suppress(OSError):
        say(f"Recording {path}")
