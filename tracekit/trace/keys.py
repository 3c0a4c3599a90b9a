"""Keys: a digest key and a signing key, made on first use, and the pair for sealing.

A key is one line of text, `tracekit-KIND:BASE64`, so a file and an environment variable hold the
same thing, and a key of the wrong kind gets a clear error.
"""

import base64
import hashlib
import os
import secrets
import tempfile
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import platformdirs
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tracekit.errors import TracekitError
from tracekit.settings import StrPath

_PREFIX = "tracekit-"
_SIZE = 32


def home() -> Path:
    return Path(os.environ.get("TRACEKIT_HOME") or platformdirs.user_config_dir("tracekit"))


def key_text(kind: str, raw: bytes) -> str:
    return f"{_PREFIX}{kind}:{base64.urlsafe_b64encode(raw).decode().rstrip('=')}"


def key_id(raw: bytes) -> str:
    return hashlib.sha256(raw).hexdigest()[:16]


def parse_key(kind: str, text: str, origin: str) -> bytes:
    """Errors name `origin` and never quote the text, which may be a secret."""
    label, _, encoded = text.strip().partition(":")
    if label != _PREFIX + kind:
        known = label.startswith(_PREFIX) and encoded and len(label) < 30
        found = f"a {label.removeprefix(_PREFIX)} key" if known else "not a tracekit key"
        raise TracekitError(f"{origin} is {found}; expected {_PREFIX}{kind}:...")
    try:
        raw = base64.urlsafe_b64decode(encoded + "==")
    except ValueError:
        raw = b""
    if len(raw) != _SIZE:
        raise TracekitError(f"{origin} is a damaged {kind} key")
    return raw


def read_key(kind: str, given: StrPath) -> bytes:
    """A key from its text, or from the file that holds it."""
    if isinstance(given, str) and given.strip().startswith(_PREFIX) and ":" in given:
        return parse_key(kind, given, "the key given")
    try:
        text = Path(given).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        problem = f"is neither {_PREFIX}{kind}:... nor a readable file ({error.strerror})"
        raise TracekitError(f"the key given {problem}") from None
    return parse_key(kind, text, str(given))


def stored_key(kind: str) -> bytes | None:
    """From TRACEKIT_<KIND>_KEY, else from the key folder, else None."""
    variable = f"TRACEKIT_{kind.upper().replace('-', '_')}_KEY"
    if text := os.environ.get(variable):
        return parse_key(kind, text, variable)
    path = key_path(kind)
    return read_key(kind, path) if path.exists() else None


def key_path(kind: str) -> Path:
    return home() / f"{kind}.key"


def ensure_key(kind: str) -> bytes:
    if key := stored_key(kind):
        return key
    path = key_path(kind)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A link appears whole or not at all, so of many processes starting at once one wins.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".new-") as draft:
            draft.write(key_text(kind, secrets.token_bytes(_SIZE)) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    except OSError as error:
        if not path.is_file():
            raise TracekitError(f"cannot create {path}: {error.strerror}") from None
    return read_key(kind, path)


@lru_cache(maxsize=4)
def signer(private: bytes) -> Ed25519PrivateKey:
    """Deriving it costs as much as a signature."""
    return Ed25519PrivateKey.from_private_bytes(private)


def public_signing_key(private: bytes) -> bytes:
    return signer(private).public_key().public_bytes_raw()


@dataclass(frozen=True)
class Keys:
    digest: bytes = field(repr=False)
    signing: bytes = field(repr=False)

    @classmethod
    def load(cls) -> "Keys":
        return cls(ensure_key("digest"), ensure_key("signing"))

    @classmethod
    def throwaway(cls) -> "Keys":
        return cls(secrets.token_bytes(_SIZE), secrets.token_bytes(_SIZE))
