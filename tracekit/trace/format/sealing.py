"""Originals that only the holder of a private key can read.

Each trace has a random key, wrapped for the recipient with HPKE and stored in the header. Each
line's original is encrypted under it with ChaCha20-Poly1305, bound to its trace and step.
"""

import base64
import os
from functools import cache
from importlib.util import find_spec
from typing import Any

import cryptography
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from tracekit.errors import TracekitError
from tracekit.settings import StrPath
from tracekit.trace.keys import read_key

_NONCE = 12


def can_seal() -> bool:
    """HPKE came in cryptography 47. Nothing else needs it, so an app may have an older one."""
    return find_spec("cryptography.hazmat.primitives.hpke") is not None


@cache
def _suite() -> Any:
    if not can_seal():
        raise TracekitError(
            f"sealing needs cryptography 47 or later, and this is {cryptography.__version__}: "
            "pip install --upgrade cryptography"
        )
    from cryptography.hazmat.primitives import hpke

    return hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)


def recipient(given: StrPath) -> bytes:
    """The public key in this text or file. It raises unless traces can be sealed to it here."""
    _suite()
    return read_key("seal-public", given)


def public_seal_key(private: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private).public_key().public_bytes_raw()


class Seal:
    def __init__(self, trace_id: str, key: bytes, wrapped: str) -> None:
        self.wrapped = wrapped
        self._trace_id = trace_id
        self._cipher = ChaCha20Poly1305(key)

    @classmethod
    def for_recipient(cls, trace_id: str, public: bytes) -> "Seal":
        key = ChaCha20Poly1305.generate_key()
        wrapped = _suite().encrypt(key, X25519PublicKey.from_public_bytes(public), _info(trace_id))
        return cls(trace_id, key, base64.b64encode(wrapped).decode())

    @classmethod
    def unwrap(cls, trace_id: str, wrapped: str, private: bytes) -> "Seal | None":
        own = X25519PrivateKey.from_private_bytes(private)
        try:
            key = _suite().decrypt(base64.b64decode(wrapped), own, _info(trace_id))
            return cls(trace_id, key, wrapped)
        except (InvalidTag, ValueError):
            return None

    def close(self, seq: int, original: bytes) -> bytes:
        nonce = os.urandom(_NONCE)
        return base64.b64encode(nonce + self._cipher.encrypt(nonce, original, self._place(seq)))

    def open(self, seq: int, sealed: str) -> bytes:
        raw = base64.b64decode(sealed)
        try:
            return self._cipher.decrypt(raw[:_NONCE], raw[_NONCE:], self._place(seq))
        except InvalidTag:
            raise ValueError("its sealed original does not decrypt") from None

    def _place(self, seq: int) -> bytes:
        return f"{self._trace_id} {seq}".encode()


def _info(trace_id: str) -> bytes:
    return f"tracekit seal 1 {trace_id}".encode()
