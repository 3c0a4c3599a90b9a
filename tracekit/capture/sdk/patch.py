"""`wrap` and `instrument`: a tap on each socket that google-genai opens.

`AsyncLive.connect` sends the setup and reads the reply before it yields a session, so wrapping
the session would miss both, and every failed connect. Instead the connection class is passed to
websockets, through the keyword arguments that the SDK keeps for it.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial, wraps
from typing import Any, TypeVar

from wrapt import register_post_import_hook

from tracekit.capture.caller.loader import hook_on_import
from tracekit.capture.frameworks.loader import attach_on_import
from tracekit.capture.recorder import exits, recording, writer
from tracekit.capture.recorder.options import Options, choose
from tracekit.capture.recorder.warn_once import cause, harmless, text_of, warn
from tracekit.capture.sdk import raw
from tracekit.capture.sdk.attempt import Attempt, Request, cannot_tap
from tracekit.capture.sdk.socket import HOOK, Factory, connecting
from tracekit.protocol.profiles import model_name
from tracekit.settings import StrPath

_Client = TypeVar("_Client")
_OPTIONS = "_tracekit_options"


def wrap(
    client: _Client,
    dir: StrPath | None = None,
    *,
    content: str | None = None,
    keep: Iterable[str] | None = None,
    seal_to: StrPath | None = None,
) -> _Client:
    """Record every Live session of this `genai.Client`, and return the same client.

    Traces go to `dir`, else `TRACEKIT_DIR`, else `./traces`. Wrapping twice records once. A wrong
    argument raises at once; after that, nothing in the recorder does.
    """
    options = _options(dir, content, keep, seal_to)
    if options is None:
        return client
    exits.watch()
    hook_on_import()
    try:
        asynchronous: Any = getattr(client, "aio", client)
        live = asynchronous.live
        if _OPTIONS not in vars(live):
            connect = live.connect
            live.connect = wraps(connect)(lambda *a, **k: _recorded(live, connect, a, k))
        setattr(live, _OPTIONS, options.over(vars(live).get(_OPTIONS)))
    except Exception as error:
        cannot_tap(cause(error))
    return client


def instrument(
    dir: StrPath | None = None,
    *,
    content: str | None = None,
    keep: Iterable[str] | None = None,
    seal_to: StrPath | None = None,
) -> None:
    """Record every `genai.Client` of this process, old or new, and raw `websockets` clients.

    The arguments are those of `wrap`. `tracekit record` calls this for you.
    """
    if options := _options(dir, content, keep, seal_to):
        instrument_with(options)


def _options(*arguments: Any) -> Options | None:
    """A wrong argument raises. Trouble with the machine, such as no working folder, does not."""
    try:
        return choose(*arguments)
    except OSError as error:
        warn(f"cannot start recording ({cause(error)}); calls go on unrecorded")
        return None


def instrument_with(options: Options) -> None:
    exits.watch()
    hook_on_import()
    try:
        raw.record(options)
        attach_on_import()
    except Exception as error:
        cannot_tap(cause(error))
    register_post_import_hook(partial(_instrument_sdk, options), "google.genai.live")


def _instrument_sdk(options: Options, module: Any) -> None:
    try:
        AsyncLive = module.AsyncLive
        if _OPTIONS not in vars(AsyncLive):
            connect = AsyncLive.connect

            @wraps(connect)
            def recorded(live: Any, *args: Any, **kwargs: Any) -> Any:
                return _recorded(live, connect.__get__(live), args, kwargs)

            AsyncLive.connect = recorded
        setattr(AsyncLive, _OPTIONS, options.over(vars(AsyncLive).get(_OPTIONS)))
    except Exception as error:
        cannot_tap(cause(error))


def _recorded(live: Any, connect: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    inner = connect(*args, **kwargs)
    if not hasattr(inner, "__aenter__"):
        cannot_tap("its connect() is not a context manager")
        return inner
    handle = recording.Connection()
    recording.dialled.set(handle)  # of a client that is both wrapped and instrumented, the outer
    return _session(live, inner, partial(connect, *args, **kwargs), handle)


@asynccontextmanager
async def _session(
    live: Any, inner: Any, again: "partial[Any]", handle: recording.Connection
) -> AsyncIterator[Any]:
    # When a client is both wrapped and instrumented, the outer layer records.
    arguments = None if connecting.get() else _install(live)
    if arguments is None:
        async with inner as session:
            yield session
        return
    options = getattr(live, _OPTIONS).over(getattr(type(live), _OPTIONS, None))
    attempt, outer = Attempt(options, _request(again.keywords), handle), recording.current.get()
    can_wait = True
    try:
        async with AsyncExitStack() as stack:
            connecting.set(attempt)
            try:
                session = await _enter(stack, inner, again, attempt, arguments)
            except Exception as error:
                attempt.failed(error)
                raise
            finally:
                connecting.set(None)
            attempt.opened(session)
            try:
                yield session
            except Exception as error:
                attempt.raised(error)
                raise
    except GeneratorExit:
        can_wait = False
        raise
    finally:
        recording.current.set(outer)
        attempt.end()
        if can_wait and attempt.tap:
            await writer.written(attempt.tap.buffer)


def _request(arguments: dict[str, Any]) -> Request:
    version = getattr(sys.modules.get("google.genai"), "__version__", "unknown")
    found = arguments.get("config")
    for names in (("session_resumption", "sessionResumption"), ("handle",)):
        if isinstance(found, dict):
            found = next((found[name] for name in names if name in found), None)
        else:
            found = getattr(found, names[0], None)
    model = model_name(text_of(arguments.get("model")))
    return Request(f"google-genai {version}", model, found if isinstance(found, str) else None)


async def _enter(
    stack: AsyncExitStack,
    inner: Any,
    again: Callable[[], Any],
    attempt: Attempt,
    arguments: dict[str, Any],
) -> Any:
    """A TypeError before there is a socket may be over our argument, so try once without it."""
    try:
        return await stack.enter_async_context(inner)
    except TypeError:
        if attempt.has_socket:
            raise
    _uninstall(arguments)
    return await stack.enter_async_context(again())


def _install(live: Any) -> dict[str, Any] | None:
    """Returns the SDK's arguments for websockets, which now include ours."""
    try:
        arguments: dict[str, Any] = live._api_client._websocket_ssl_ctx
        if not isinstance(own := arguments.get(HOOK), Factory):
            arguments[HOOK] = Factory(own)
    except Exception as error:
        cannot_tap(cause(error))
        return None
    return arguments


@harmless
def _uninstall(arguments: dict[str, Any]) -> None:
    if isinstance(ours := arguments.get(HOOK), Factory):
        del arguments[HOOK]
        arguments.update({HOOK: ours.own} if ours.own else {})
