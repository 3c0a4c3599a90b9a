"""Opening a connection to the upstream, as the SDK itself would have."""

import asyncio
import base64
import os
import ssl
import urllib.request
from urllib.parse import SplitResult, unquote, urlsplit

import certifi
import h11

from tracekit.capture.proxy.http import Side
from tracekit.capture.proxy.upstream import Upstream
from tracekit.errors import TracekitError


def trusted_roots() -> ssl.SSLContext:
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    try:
        context = ssl.create_default_context(cafile=file or certifi.where(), capath=folder or None)
    except OSError:
        raise TracekitError(f"SSL_CERT_FILE: {file} is not a file of certificates") from None
    if not file:
        context.load_default_certs()
    return context


def way_out(upstream: Upstream) -> SplitResult | None:
    """The forward proxy of HTTPS_PROXY, for networks that have no other way to the upstream."""
    url = urllib.request.getproxies().get("https" if upstream.secure else "http")
    if not url or upstream.is_loopback or urllib.request.proxy_bypass(upstream.authority):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme == "http" and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise TracekitError("HTTPS_PROXY must be an http:// URL for the proxy to go through it")


async def dial(upstream: Upstream, roots: ssl.SSLContext, via: SplitResult | None) -> Side:
    host, port = (via.hostname, via.port or 80) if via else (upstream.host, upstream.port)
    reader, writer = await asyncio.open_connection(host, port, happy_eyeballs_delay=0.25)
    try:
        if via:
            await _tunnel(Side(h11.CLIENT, reader, writer), upstream.address, via)
        if upstream.secure:
            await writer.start_tls(roots, server_hostname=upstream.host)
    except BaseException:
        writer.transport.abort()
        raise
    return Side(h11.CLIENT, reader, writer)


async def _tunnel(side: Side, address: str, via: SplitResult) -> None:
    headers = [("Host", address)]
    if via.username:
        login = f"{unquote(via.username)}:{unquote(via.password or '')}".encode()
        headers.append(("Proxy-Authorization", f"Basic {base64.b64encode(login).decode()}"))
    await side.send(h11.Request(method="CONNECT", target=address, headers=headers))
    await side.send(h11.EndOfMessage())
    answer = await side.receive()
    if not isinstance(answer, h11.Response) or answer.status_code >= 300:
        raise TracekitError("HTTPS_PROXY refused the tunnel")
