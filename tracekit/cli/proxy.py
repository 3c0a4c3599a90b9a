import asyncio
import shlex
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from tracekit.capture.proxy import upstream
from tracekit.capture.proxy.server import Proxy
from tracekit.capture.recorder import trace_file
from tracekit.cli import options
from tracekit.cli.output import say
from tracekit.cli.recording import ready_to_record, tag_option, upstream_options
from tracekit.trace.keys import home

_PORT = click.IntRange(0, 65535)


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
@tag_option
@options.folder
def command(
    port: int,
    plain_port: int | None,
    url: str | None,
    location: str | None,
    folder: Path,
    **choices: Any,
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
    proxy = Proxy(chosen, ready_to_record(folder, **choices), port, plain_port)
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
