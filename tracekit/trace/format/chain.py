"""The hash chain, and the signature that ends it.

Each line ends with a link: the first 128 bits of the SHA-256 of the file up to that link, earlier
links included. One running hash therefore checks a whole block of lines at once. The chain finds
damage. Only the signature, checked against a key that you trust, finds forgery.
"""

import base64
import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tracekit.trace.keys import signer

_LINK = b',"link":"'
_SIGNATURE = b',"signature":"'
_AFTER_LINK = 32 + len(b'"}\n')


def link_of(lines: bytes) -> str:
    """The link that ends these lines, or nothing if they do not end in one."""
    end = lines[-len(_LINK) - _AFTER_LINK :]
    is_link = end.startswith(_LINK) and end.endswith(b'"}\n')
    return end[len(_LINK) : -3].decode(errors="replace") if is_link else ""


class Chain:
    def __init__(self, running: "hashlib._Hash | None" = None) -> None:
        self._running = running or hashlib.sha256()

    def copy(self) -> "Chain":
        return Chain(self._running.copy())

    def link(self, unclosed: bytes) -> bytes:
        """Finish a line, given all of it but the link and the closing brace."""
        head = unclosed + _LINK
        self._running.update(head)
        tail = self._running.hexdigest()[:32].encode() + b'"}\n'
        self._running.update(tail)
        return head + tail

    def sign(self, unclosed: bytes, private: bytes) -> bytes:
        signature = signer(private).sign(self._statement(unclosed))
        return self.link(unclosed + _SIGNATURE + base64.b64encode(signature) + b'"')

    def follow(self, lines: bytes) -> bool:
        """Take in whole lines if their last link is right, which vouches for all of them."""
        running = self._running.copy()
        running.update(memoryview(lines)[:-_AFTER_LINK])
        tail = lines[-_AFTER_LINK:]
        if tail != running.hexdigest()[:32].encode() + b'"}\n':
            return False
        running.update(tail)
        self._running = running
        return True

    def signed_by(self, footer: bytes, public: bytes) -> bool:
        """Whether `footer`, as the next line, signs everything before it and nothing follows."""
        unclosed, _, rest = footer.rpartition(_SIGNATURE)
        encoded, _, after = rest.partition(b'"')
        try:
            signature = base64.b64decode(encoded, validate=True)
            Ed25519PublicKey.from_public_bytes(public).verify(signature, self._statement(unclosed))
        except (InvalidSignature, ValueError):
            return False
        exact = base64.b64encode(signature) == encoded
        return exact and after.startswith(_LINK) and len(after) == len(_LINK) + _AFTER_LINK

    def _statement(self, unclosed: bytes) -> bytes:
        running = self._running.copy()
        running.update(unclosed)
        return b"tracekit footer 1 " + running.digest()
