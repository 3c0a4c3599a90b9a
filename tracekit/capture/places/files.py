"""Whose code a source file is, and how a trace names it."""

import os
import sys
import sysconfig
from enum import IntEnum
from functools import lru_cache
from pathlib import Path, PurePath
from types import FrameType

from tracekit.protocol.places import checksum


class Origin(IntEnum):
    """The lower, the more likely that the user can fix a line."""

    APP = 0
    LIBRARY = 1
    FRAMEWORK = 2
    HIDDEN = 3  # Python, the SDK and tracekit


_HIDDEN = (
    "tracekit.",
    "google.genai.",
    "websockets.",
    "uvloop.",
    "loguru.",
    "pyaudio.",
    "sounddevice.",
)
_OURS = str(Path(__file__).parents[2]) + os.sep  # whatever a module there is called, even __main__
# They stand for the user's code.
_DEMO_APPS = {f"{_OURS}demo{os.sep}{name}.py" for name in ("agents", "phone")}
_FRAMEWORKS = (
    "pipecat.",
    "livekit.",
    "google.adk.",
    "anyio.",
    "opentelemetry.",
    "starlette.",
    "fastapi.",
    "uvicorn.",
    "aiohttp.",
)
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_INSTALLED = frozenset(("site-packages", "dist-packages"))

_origins: dict[str, Origin] = {}


def origin(frame: FrameType) -> Origin:
    file = frame.f_code.co_filename
    found = _origins.get(file)
    if found is None:
        found = origin_of(file, frame.f_globals.get("__name__"))
        if file != "<string>":  # any module may generate code of that name
            _origins[file] = found
    return found


def origin_of(file: str, module: object) -> Origin:
    name = f"{module}."
    if file in _DEMO_APPS:
        return Origin.APP
    if name.startswith(_HIDDEN) or file.startswith(_OURS):
        return Origin.HIDDEN
    if name.startswith(_FRAMEWORKS):
        return Origin.FRAMEWORK
    if not _INSTALLED.isdisjoint(PurePath(file).parts):
        return Origin.APP if name.startswith(_main_package()) else Origin.LIBRARY
    return Origin.HIDDEN if file.startswith(_STANDARD_LIBRARY) else Origin.APP


def _main_package() -> tuple[str, str]:
    """An app that was installed with pip, and started with `python -m`, is still the app."""
    package = getattr(sys.modules.get("__main__"), "__package__", None) or "__main__"
    return "__main__.", f"{package.partition('.')[0]}."


def relative(file: str, of_the_app: bool) -> str:
    """The path from the working folder, or else from `sys.path`. It names no home folder."""
    try:
        return _relative(file, os.getcwd() if of_the_app else None)  # noqa: PTH109 (far quicker)
    except (OSError, RuntimeError):  # there is no working folder, or no home
        return PurePath(file).name


@lru_cache(4096)
def _relative(file: str, working_folder: str | None) -> str:
    path = Path(file).resolve()
    imported_from = (Path(entry).resolve() for entry in sys.path)
    bases = sorted(imported_from, key=lambda base: -len(base.parts))
    for base in [Path(working_folder), *bases] if working_folder else bases:
        if base in path.parents and not _passes_a_home(base, path):
            return path.relative_to(base).as_posix()
    return path.name


def _passes_a_home(base: Path, path: Path) -> bool:
    if base.parts[1:] in ((), ("home",), ("Users",)):
        return True
    home = Path.home().resolve()
    return base in home.parents and home in path.parents


@lru_cache(4096)
def checksum_of(file: str) -> str:
    """Read once, because the process goes on running the code that it imported."""
    try:
        return checksum(Path(file).read_bytes())
    except OSError:
        return checksum(b"")
