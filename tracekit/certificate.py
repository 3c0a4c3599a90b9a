"""A throwaway certificate for loopback. The Python SDK only speaks `wss`."""

import ssl
from dataclasses import dataclass

import trustme


@dataclass(frozen=True)
class Certificate:
    """The authority's key is discarded after one signature, so trusting it trusts nothing else."""

    authority_pem: str
    server_context: ssl.SSLContext

    def client_context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.authority_pem)


def make_certificate() -> Certificate:
    authority = trustme.CA(path_length=0, organization_name="tracekit loopback")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A client that reads on one thread and writes on another, as `websockets.sync` does, now and
    # then loses its first request if a session ticket arrives while it is writing.
    context.num_tickets = 0
    authority.issue_cert("localhost", "127.0.0.1", "::1").configure_cert(context)
    return Certificate(authority.cert_pem.bytes().decode(), context)
