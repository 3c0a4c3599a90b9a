"""Gives the client the simulated caller's microphone and speaker, in place of the real ones."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from .patching import SERVERS

LIBRARIES = ("pyaudio", "sounddevice")


def stand_in(library: str) -> ModuleType:
    """In a Python without tracekit this raises ImportError, so no real device is opened."""
    return import_module(f"tracekit.replay.caller.devices.{library}")


class StandIns:
    """An import hook, and the loader of what it finds."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        wanted = name in LIBRARIES and SERVERS in os.environ
        return ModuleSpec(name, self) if wanted else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = stand_in(module.__name__)


finder = StandIns()
