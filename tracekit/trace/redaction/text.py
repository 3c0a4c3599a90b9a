"""Digests text: the whole of it, or the private parts of text that is kept.

What replaces a value is a token, `<kind:length:digest>`. The digest is keyed, so equal values can
be matched, and guessing one needs the key.
"""

import hmac
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from tracekit.trace.redaction import masks
from tracekit.trace.redaction.masks import Span

_SHORTEST_SECRET = 6  # anything shorter would turn up in ordinary words
_PROJECT = re.compile(r"projects/([^/]{1,100})/")


def digest_token(key: bytes, kind: str, text: str) -> str:
    mac = _keyed(key).copy()
    mac.update(f"{kind}:{text}".encode(errors="replace"))
    return f"<{kind}:{len(text)}:{mac.hexdigest()[:16]}>"


@lru_cache(maxsize=8)
def _keyed(key: bytes) -> hmac.HMAC:
    """`hmac.digest` releases the GIL each time, and beside a busy loop it is slow to get back."""
    return hmac.new(key, digestmod="sha256")


class Masker:
    """For one trace. It remembers the secrets that it has met, and hides them everywhere after."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._credentials: set[str] = set()
        self._handles: deque[str] = deque(maxlen=32)
        self._project: re.Pattern[str] | None = None

    def token(self, kind: str, text: str) -> str:
        return digest_token(self._key, kind, text)

    def hide_credential(self, credential: str) -> None:
        if len(credential) >= _SHORTEST_SECRET:
            self._credentials.add(credential)

    def hide_handle(self, handle: str) -> None:
        if len(handle) >= _SHORTEST_SECRET:
            self._handles.append(handle)

    def hide_project_of(self, resource: str) -> None:
        if found := _PROJECT.match(resource):
            self._project = re.compile(rf"(?<![a-z0-9-]){re.escape(found[1])}(?![a-z0-9-])")

    def is_known_secret(self, text: str) -> bool:
        return len(text) >= _SHORTEST_SECRET and (
            any(known in text for known in self._credentials) or text in self._handles
        )

    def has_secret(self, name: str) -> bool:
        return masks.has_secret(name) or self.is_known_secret(name)

    def without_secrets(self, text: str) -> str:
        return self.replaced(text, self._secrets(text))

    def without_personal(self, text: str, before: str = "", after: str = "") -> str:
        """`before` and `after` are the pieces around `text`, which an address may run into."""
        whole = before + text + after
        within = (
            Span(max(start - len(before), 0), min(end - len(before), len(text)), kind)
            for start, end, kind in masks.merged(self._secrets_and_numbers(whole))
        )
        return self.replaced(text, (span for span in within if span.start < span.end))

    def error(self, text: str, personal: bool = True) -> str:
        """An error's text, in which a project goes by more names than elsewhere."""
        found = self._secrets_and_numbers(text) if personal else self._secrets(text)
        return self.replaced(text, chain(masks.projects(text), found))

    def _secrets_and_numbers(self, text: str) -> Iterator[Span]:
        return chain(self._secrets(text), masks.emails(text), masks.long_numbers(text))

    def _secrets(self, text: str) -> Iterator[Span]:
        for known in (*self._credentials, *self._handles):
            start = text.find(known)
            while start >= 0:
                yield Span(start, start + len(known), "secret")
                start = text.find(known, start + len(known))
        if self._project:
            yield from (Span(*match.span(), "secret") for match in self._project.finditer(text))
        yield from masks.secrets(text)

    def replaced(self, text: str, spans: Iterable[Span]) -> str:
        pieces: list[str] = []
        position = 0
        for start, end, kind in masks.merged(spans):
            pieces += (text[position:start], self.token(kind, text[start:end]))
            position = end
        return "".join((*pieces, text[position:]))
