"""The variables that put a client under test: where the server is, and what to trust."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType

from tracekit.capture.launch import environment
from tracekit.replay.harness import inside
from tracekit.replay.harness.inside.patching import SERVERS, rebind
from tracekit.replay.model.admission import Admission, certificate
from tracekit.replay.model.live_server import DUMMY_KEY

_NOWHERE = "127.0.0.1:0"  # no port has that number
_STARTUP = str(Path(environment.__file__).with_name("startup"))
_FOR_NODE = "--require " + json.dumps(
    str(Path(inside.__file__).with_name("ports.cjs")), ensure_ascii=False
)
_KEYS = dict.fromkeys(("GOOGLE_API_KEY", "GEMINI_API_KEY"), DUMMY_KEY)

_layers: list[dict[str, str]] = []
_covered: dict[str, str | None] = {}  # what they hide


def trusting(scratch: Path) -> dict[str, str]:
    """Those that are the same for every server of this process."""
    return environment.pointed_at("", certificate().authority_pem, scratch, variables=()) | _KEYS


def are_set() -> bool:
    """Whether this process has those already."""
    return os.environ.items() >= _KEYS.items()


def addresses(
    secure: str = f"https://{_NOWHERE}", plain: str = f"http://{_NOWHERE}"
) -> dict[str, str]:
    """Of one server. By default, of none."""
    urls = dict.fromkeys((environment.GEMINI_URL, environment.VERTEX_URL), secure)
    return urls | {"TRACEKIT_PLAIN_URL": plain}


def guarding(admission: Admission | None = None, ports: Path | None = None) -> dict[str, str]:
    """Those that `inside` reads. A Python child loads it because of them."""
    servers = (admission.server, admission.plain) if admission else ()
    pair = ",".join(server.url.partition("//")[2] for server in servers) or _NOWHERE
    path = dict.fromkeys(
        [_STARTUP, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    )
    node = os.environ.get("NODE_OPTIONS", "")
    return {
        SERVERS: f"{os.environ.get(SERVERS, '')} {pair}".strip(),
        inside.ports.NOTES: str(ports or os.devnull),
        "_TRACEKIT_INSIDE": inside.__file__,
        "_TRACEKIT_STARTUP": _STARTUP,
        "PYTHONPATH": os.pathsep.join(path),
        "NODE_OPTIONS": node if _FOR_NODE in node else f"{node} {_FOR_NODE}".strip(),
    }


def pointing_at(admission: Admission, ports: Path) -> dict[str, str]:
    return addresses(admission.server.url, admission.plain.url) | guarding(admission, ports)


@contextmanager
def in_this_process(variables: dict[str, str]) -> Iterator[None]:
    """Blocks may overlap, and end in any order."""
    inside.install()
    _covered.update({name: os.environ.get(name) for name in variables.keys() - _covered.keys()})
    _layers.append(variables)
    os.environ.update(variables)
    try:
        yield
    finally:
        _layers.remove(variables)
        for name in variables:
            left = [layer[name] for layer in _layers if name in layer]
            if (value := left[-1] if left else _covered.pop(name)) is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def no_server() -> Iterator[None]:
    """For a whole test: between its servers, a Live connection fails, and no device is real."""
    with in_this_process(guarding()), ExitStack() as stack:
        for library in inside.audio.LIBRARIES:
            stack.callback(_swap, library, sys.modules.get(library))
            _swap(library, inside.audio.stand_in(library) if library in sys.modules else None)
        yield


def _swap(name: str, module: ModuleType | None) -> None:
    """For the modules that have imported it already, too."""
    before = sys.modules.pop(name, None)
    if module:
        sys.modules[name] = module
    if module and before:
        rebind(before, module)
