"""The variables that send a child to a loopback server, or make it record itself.

Each function returns only what changes, to be laid over the child's environment.
"""

import json
import os
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path

import certifi

from tracekit.capture.launch import child
from tracekit.capture.recorder.options import Options

GEMINI_URL = "GOOGLE_GEMINI_BASE_URL"
VERTEX_URL = "GOOGLE_VERTEX_BASE_URL"

_STARTUP = Path(__file__).with_name("startup")
_PRELOAD = Path(__file__).parents[1] / "node" / "preload.cjs"


def pointed_at(
    url: str,
    authority_pem: str,
    scratch: Path,
    variables: Iterable[str] = (GEMINI_URL, VERTEX_URL),
    current: Mapping[str, str] = os.environ,
) -> dict[str, str]:
    """Live and REST calls go to `url`. Certificate files are written to `scratch`."""
    changes = dict.fromkeys(variables, url) | trusting(authority_pem, scratch, current)
    direct = current.get("no_proxy") or current.get("NO_PROXY")
    if direct != "*" and any(name.lower().endswith("_proxy") for name in current):
        changes["NO_PROXY"] = changes["no_proxy"] = f"{direct},127.0.0.1" if direct else "127.0.0.1"
    return changes


def trusting(
    authority_pem: str, scratch: Path, current: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """One more authority. Most of these variables replace the roots, so those are copied in."""

    def named(*variables: str) -> list[str]:
        return [current[name] for name in variables if current.get(name)][:1]

    # With nothing set, the SDK reads certifi's roots and other libraries read the system's.
    usual = [certifi.where(), ssl.get_default_verify_paths().openssl_cafile]
    roots = {
        "SSL_CERT_FILE": named("SSL_CERT_FILE") or usual,
        "REQUESTS_CA_BUNDLE": named("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") or [certifi.where()],
        "NODE_EXTRA_CA_CERTS": named("NODE_EXTRA_CA_CERTS"),
    }
    changes = {}
    for variable, sources in roots.items():
        path = scratch.absolute() / f"{variable.lower()}.pem"
        path.write_bytes(b"\n".join([*map(_certificates, sources), authority_pem.encode()]))
        changes[variable] = str(path)
    return changes


def _certificates(source: str) -> bytes:
    """requests also takes a folder. A path that names nothing held no roots."""
    path = Path(source)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return b"\n".join(file.read_bytes() for file in files if file.is_file())


def in_node(
    orders: Mapping[str, object], current: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """Every Node below the child loads `node/preload.cjs`, which does as the `orders` say."""
    require = f"--require {json.dumps(str(_PRELOAD), ensure_ascii=False)}"
    own = current.get("NODE_OPTIONS", "").replace(require, "").strip()
    return {"NODE_OPTIONS": f"{require} {own}".strip(), "_TRACEKIT_NODE": json.dumps(orders)}


def instrumented(
    options: Options, notes: Path, current: Mapping[str, str] = os.environ, impose: bool = False
) -> dict[str, str]:
    """Every Python below the child records its Live calls, and says so in `notes`.

    Read that file with `child.read_notes`. A test imposes its `options`: the app's own `wrap` then
    cannot change the folder, and Node's Live sockets go to the test's base URL, whatever their own.
    """
    notes.touch()
    return (in_node({"reroute": True}, current) if impose else {}) | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), current.get("PYTHONPATH")])),
        "TRACEKIT_DIR": str(options.folder),
        child.NOTES: str(notes.absolute()),
        child.ORDERS: child.orders_for(options, impose),
    }
