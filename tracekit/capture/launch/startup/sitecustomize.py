"""Run at the start of every Python below `record` or `test`, whose PYTHONPATH names this folder.

That may be any Python from 3.7, with or without tracekit, so it needs only the standard library.
It loads nothing more until the process imports a library that may carry a call.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The second is for an app that calls tracekit itself before it imports the first.
_TRIGGERS: tuple[str, ...] = ("google.genai.live", "tracekit.capture.sdk.patch")
_TRIGGERS += ("websockets.asyncio.client",)  # a raw client may never import the SDK
# An app may import its client only once a caller is on the line, which is too late to see them.
_TRIGGERS += ("starlette.websockets", "websockets.asyncio.server", "aiohttp.web_ws")
_TRIGGERS += ("pyaudio", "sounddevice")
# These import the SDK part of the way through, and an adapter needs the whole module.
_TRIGGERS += (
    "pipecat.services.google.gemini_live.llm",
    "livekit.plugins.google",
    "google.adk.runners",
)
_NOTES = os.environ.get("_TRACEKIT_NOTES", "")
_ORDERS = os.environ.get("_TRACEKIT_ORDERS", "")


def _note(word: str) -> None:
    with suppress(OSError), os.fdopen(os.open(_NOTES, os.O_WRONLY | os.O_APPEND), "wb") as file:
        file.write(os.fsencode(f"{word} {sys.executable}\0"))


def _instrument() -> None:
    try:
        from tracekit.capture.launch.child import start

        start(_NOTES, _ORDERS)
    except Exception as error:
        _note("unable")
        problem = f"{sys.executable} cannot load tracekit ({type(error).__name__})"
        print(f"tracekit: {problem}, so its calls are not recorded", file=sys.stderr)
    else:
        _note("tapped")


class _AfterSdkImport:
    """An import hook that instruments the process once the outermost trigger has been imported."""

    done = False
    importing = 0

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self.done or name not in _TRIGGERS:
            return None
        others = (one for one in sys.meta_path if one is not self and hasattr(one, "find_spec"))
        spec = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                if module.__name__ != name:  # a loader may serve many
                    return execute(module)
                self.importing += 1
                try:
                    execute(module)
                finally:
                    self.importing -= 1
                    if not (self.importing or self.done):
                        self.done = True
                        _instrument()

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _put_under_test(package: str) -> None:
    """Load `tracekit/replay/harness/inside` without the rest of tracekit."""
    from importlib.util import module_from_spec, spec_from_file_location

    spec = spec_from_file_location("_tracekit_inside", package)
    assert spec and spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.install()


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120 (pathlib would slow every start)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    if "_TRACEKIT_INSIDE" in os.environ:
        _put_under_test(os.environ["_TRACEKIT_INSIDE"])
    if _ORDERS:
        _note("python")
        sys.meta_path.insert(0, _AfterSdkImport())
    _run_the_hidden_sitecustomize()
