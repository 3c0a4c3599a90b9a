"""How `test`, `explore` and `replay` are told to call a server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from tracekit.errors import TracekitError
from tracekit.replay.harness.app import SeveralRoutes, network_in

call_option = click.option(
    "--call",
    metavar="PATH",
    help="The app's WebSocket, as a path or a URL on this machine. [default: its only one]",
)
caller_option = click.option(
    "--caller",
    metavar="DIALECT",
    help="What the caller speaks: pcm, twilio, telnyx, plivo, exotel, vonage, or a file that "
    "describes the app's own JSON. [default: pcm]",
)
CALL_OPTIONS = call_option, caller_option


@contextmanager
def each_route(command: Callable[[list[str]], str], caller: str | None) -> Iterator[None]:
    """If the app has several, say which command calls each. `command` gives one with more flags."""
    try:
        yield
    except SeveralRoutes as several:
        error = TracekitError(f"the app takes calls in {len(several.routes)} places. Choose one:")
        for route in several.routes:
            network = None if caller else network_in(route)
            error.add_note(command(["--call", route, *(["--caller", network] if network else [])]))
        raise error from None
