"""What a WebSocket handshake says about the client, for the tap, the proxy and HAR files."""

from collections.abc import Iterable
from urllib.parse import parse_qsl

_HEADERS = ("x-goog-api-key", "authorization", "proxy-authorization", "cookie")
_QUERY = ("key", "access_token")


def credentials(target: str, headers: Iterable[tuple[str, str]]) -> tuple[str | None, list[str]]:
    """The kind of credential in a request, and the values that must never be stored."""
    found = {name: value for name, value in parse_qsl(target.partition("?")[2]) if name in _QUERY}
    for name, value in headers:
        if name.lower() in _HEADERS:
            found[name.lower()] = value.rpartition(" ")[2]
    secrets = list(found.values())
    if any(secret.startswith("auth_tokens/") for secret in secrets):
        return "ephemeral", secrets
    if found.get("key") or found.get("x-goog-api-key"):
        return "api_key", secrets
    return ("bearer" if "authorization" in found or "access_token" in found else None), secrets


def from_a_page(headers: Iterable[tuple[str, str]]) -> bool:
    """Some libraries always send an Origin, and name the host that they dial. No page is there."""
    named = {name.lower(): value for name, value in headers}
    origin = named.get("origin")
    return origin is not None and origin.partition("://")[2].rstrip("/") != named.get("host")
