"""Hooks each library once the app has imported it, before or after `wrap` or `instrument`."""

from functools import cache, partial
from importlib import import_module
from types import ModuleType

from tracekit.capture.recorder.warn_once import cause, harmless, warn

_HOOKS = {
    "starlette.websockets": "starlette",
    "websockets.asyncio.server": "websockets_server",
    "aiohttp.web_ws": "aiohttp",
    "pyaudio": "pyaudio",
    "sounddevice": "sounddevice",
}


@harmless
@cache
def hook_on_import() -> None:
    from wrapt import register_post_import_hook

    for library, ours in _HOOKS.items():
        register_post_import_hook(partial(_hook, ours), library)


def _hook(ours: str, library: ModuleType) -> None:
    try:
        import_module(f"{__package__}.{ours}").attach(library)
    except Exception as error:
        message = f"cannot follow this version of {library.__name__} ({cause(error)})"
        warn(f"{message}, so the caller's leg is not recorded; upgrade tracekit")
