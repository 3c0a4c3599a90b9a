"""The one place that a proxy forwards to."""

import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from tracekit.capture.launch.environment import GEMINI_URL, VERTEX_URL
from tracekit.errors import TracekitError

_SECURE = {"https": True, "wss": True, "http": False, "ws": False}
_LOCATION = re.compile(r"[a-z][a-z0-9-]{1,40}")
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")


@dataclass(frozen=True)
class Upstream:
    secure: bool
    host: str
    port: int
    prefix: str  # a gateway's path, with no slash at the end
    # The base URLs that may name the proxy. One API's credentials must not reach the other's host.
    variables: tuple[str, ...]
    # A path for the proxy's own URL. Unless a Vertex base URL ends in ".googleapis.com", the Python
    # SDK takes it for a gateway, and drops the environment's project, location and credentials.
    alias: str = ""

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        return self.address.removesuffix(":443" if self.secure else ":80")

    @property
    def origin(self) -> str:
        """For messages. It leaves out the path, where a gateway may keep an account's token."""
        return f"{'https' if self.secure else 'http'}://{self.authority}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def target(self, requested: bytes) -> bytes:
        requested = requested.removeprefix(self.alias.encode()) or b"/"
        return self.prefix.encode() + b"/" + requested.lstrip(b"/") if self.prefix else requested


def choose(
    url: str | None = None,
    location: str | None = None,
    current: Mapping[str, str] = os.environ,
    own_ports: tuple[int, ...] = (),
) -> Upstream:
    """What the flags say, else where the SDK would have gone in this environment."""

    def is_this_proxy(upstream: Upstream) -> bool:
        return upstream.is_loopback and upstream.port in own_ports

    if url is not None:
        if location is not None:
            raise TracekitError("give --upstream or --vertex, not both")
        given = parse(url, "--upstream")
        if is_this_proxy(given):
            raise TracekitError("--upstream is this proxy's own address")
        return given
    switch = next((current[name] for name in _VERTEX_SWITCHES if name in current), "")
    switched = switch.lower() in ("true", "1")
    # Switched to Vertex by the environment, the Python SDK still reads the Gemini API's base URL.
    for_vertex = (VERTEX_URL, GEMINI_URL) if switched else (VERTEX_URL,)
    if location is not None:
        return parse(_vertex_url(location), "--vertex", for_vertex)
    for variable in filter(current.get, for_vertex if switched else (GEMINI_URL,)):
        gateway = parse(current[variable], variable, (variable,))
        if not is_this_proxy(gateway):
            return gateway
    if not switched:
        return parse("https://generativelanguage.googleapis.com", GEMINI_URL, (GEMINI_URL,))
    # A location that is set in code cannot be seen from here, and a guess would move the data.
    if not current.get("GOOGLE_CLOUD_LOCATION"):
        raise TracekitError("Vertex needs a location: give --vertex, or set GOOGLE_CLOUD_LOCATION")
    return choose(None, current["GOOGLE_CLOUD_LOCATION"], current)


def parse(url: str, name: str, variables: tuple[str, ...] = (GEMINI_URL, VERTEX_URL)) -> Upstream:
    """Errors say `name` and never quote the URL, which may hold a key."""
    try:
        parts = urlsplit(url.strip())
        secure, host = _SECURE[parts.scheme], (parts.hostname or "").encode("idna").decode()
        port = parts.port or (443 if secure else 80)
        if not re.fullmatch(r"[\w.:-]+", host) or not re.fullmatch(r"[!-~]*", parts.path):
            raise ValueError
    except (KeyError, ValueError):
        raise TracekitError(f"{name} must be a URL such as https://gateway.example.com") from None
    if parts.query or "@" in parts.netloc:
        raise TracekitError(f"{name} must have no query or password: clients send their own keys")
    alias = f"/{host}" if "aiplatform" in host and host.endswith(".googleapis.com") else ""
    return Upstream(secure, host, port, parts.path.rstrip("/"), variables, alias)


def _vertex_url(location: str) -> str:
    location = location.strip().lower()
    if not _LOCATION.fullmatch(location):
        raise TracekitError("a Vertex location is a name such as us-central1, eu or global")
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"
