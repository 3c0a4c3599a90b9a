"""Attaches each adapter once the app has imported its framework, before or after `instrument`."""

from functools import cache, partial
from importlib import import_module

from tracekit.capture.recorder.warn_once import cause, warn

# The module that shows that a framework is in use with Gemini. `sitecustomize` repeats these names.
ADAPTERS = {
    "pipecat.services.google.gemini_live.llm": "pipecat",
    "livekit.plugins.google": "livekit",
    "google.adk.runners": "adk",
}


@cache
def attach_on_import() -> None:
    from wrapt import register_post_import_hook

    for module, adapter in ADAPTERS.items():
        register_post_import_hook(partial(_attach, adapter), module)


def _attach(adapter: str, _module: object) -> None:
    try:
        import_module(f"{__package__}.{adapter}").attach()
    except Exception as error:
        hook_moved(adapter, error)


def hook_moved(adapter: str, error: Exception) -> None:
    message = f"cannot follow this version of {adapter} ({cause(error)})"
    warn(f"{message}, so only the wire is recorded; upgrade tracekit", f"adapter {adapter}")
