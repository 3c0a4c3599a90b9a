"""Does once, in the fork server, what the first fork had to do for itself."""

import gc
import os
import threading
from contextlib import suppress
from importlib import import_module
from unittest.mock import patch

from google import genai

from tracekit.replay.harness import forked
from tracekit.replay.harness.forking import Unprepared


class _NotForSharing(BaseException):
    """A fork has none of its parent's threads, and a client keeps the address of its server."""


def prepared_copy(wanted: Unprepared) -> int:
    """Fork a process that has done it, and return as `os.fork` does.

    An import cannot be undone. So a copy that meets a module which starts a thread, or makes a
    client, is thrown away, and the next leaves that module to each run.
    """
    while True:
        read_end, write_end = os.pipe()
        with os.fdopen(read_end) as answer:
            with os.fdopen(write_end, "w") as report:
                if (pid := os.fork()) == 0:
                    print(*(unfit := _prepare(wanted)), file=report, flush=True)
                    return os._exit(0) if unfit else 0
            if not (unfit := answer.readline().split()):
                return pid
        inside = tuple(f"{name}." for name in unfit)
        rest = [name for name in wanted.libraries if not f"{name}.".startswith(inside)]
        wanted = wanted._replace(libraries=rest)


def _prepare(wanted: Unprepared) -> list[str]:
    """Returns the modules that are not for sharing."""
    unfit, own = [], dict(os.environ)
    os.environ.update(wanted.variables)
    with (
        patch.object(genai.Client, "__init__", side_effect=_NotForSharing),
        patch.object(threading.Thread, "start", side_effect=_NotForSharing),
    ):
        for name in wanted.libraries:
            try:
                with suppress(Exception, SystemExit):
                    import_module(name)
            except _NotForSharing:
                unfit.append(name)
    for name in wanted.variables:  # each fork sets them again, and may look whether they are set
        os.environ.pop(name, None)
    os.environ.update(own)
    for name in wanted.sdk_types:
        getattr(genai.types, name).model_rebuild()
    for path in wanted.sources:
        with suppress(OSError, SyntaxError, ValueError):
            forked.compiled[path] = forked.compile_file(path)
    gc.freeze()
    return unfit
