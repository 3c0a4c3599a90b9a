"""Attaches each adapter once the app has imported its framework, before or after `instrument`."""

from functools import cache, partial
from importlib import import_module

from tracekit.capture.recorder.warn_once import cause, harmless, warn
from tracekit.protocol.frameworks import FRAMEWORKS, version_of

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
    if upgrade := _upgrade(adapter):
        warn(upgrade, f"adapter {adapter}")
    try:
        import_module(f"{__package__}.{adapter}").attach()
    except Exception as error:
        hook_moved(adapter, error)


def hook_moved(adapter: str, error: Exception) -> None:
    message = (
        f"cannot follow this version of {adapter} ({cause(error)}), "
        "so only the wire is recorded; upgrade tracekit"
    )
    warn(_upgrade(adapter) or message, f"adapter {adapter}")


@harmless
def _upgrade(adapter: str) -> str | None:
    """What to tell the user if the framework that is installed is too old for its adapter."""
    from importlib.metadata import distributions  # slow to import

    framework = FRAMEWORKS[adapter]
    installed = next(iter(distributions(name=framework.package)), None)
    return framework.upgrade_from(version_of(installed.version)) if installed else None
