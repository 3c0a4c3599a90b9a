"""What the service says when it refuses, and whether two refusals are the same one."""

import re
from typing import NamedTuple

from tracekit.protocol import parts as p
from tracekit.protocol.values import TOKEN

_QUOTA = re.compile(r"quota|exhausted|rate.limit|too many requests|concurrent sessions", re.I)
_BUSY_CODES = (429, 503, 1013)
_SIGN_IN = re.compile(r"api.key|credential|authenticat|permission|billing", re.I)
_WORD = re.compile(r"[a-z]+")


class Refusal(NamedTuple):
    code: int | None  # of a close, or as in HTTP for an error frame or a handshake
    reason: str

    @classmethod
    def of(cls, part: p.Part) -> "Refusal | None":
        if isinstance(part, p.ServerError):
            return cls(part.code, part.message or part.status or "")
        if isinstance(part, p.Close) and part.by != "client" and not part.handshake_failed:
            return cls(part.code, part.reason)
        return None

    def __str__(self) -> str:
        return f"{self.code or 'no code'} {self.reason}".strip()

    @property
    def is_passing(self) -> bool:
        """Whether waiting may cure it: a quota, a busy service or a dropped connection."""
        return self.code in (*_BUSY_CODES, 1006) or bool(_QUOTA.search(self.reason))

    @property
    def is_about_credentials(self) -> bool:
        return self.code in (401, 403) or bool(_SIGN_IN.search(self.reason))

    def is_like(self, other: "Refusal") -> bool:
        """Numbers are left out, since a field's index changes as its neighbours are removed.

        So is the end of the longer reason: a close frame holds only 123 bytes.
        """
        ours, theirs = (" ".join(_words(one.reason)) for one in (self, other))
        return self.code == other.code and (ours.startswith(theirs) or theirs.startswith(ours))

    def fits(self, recorded: "Refusal") -> bool:
        """Whether it has all the words that redaction left in the recorded one."""
        return self.code == recorded.code and {*_words(recorded.reason)} <= {*_words(self.reason)}


def _words(reason: str) -> list[str]:
    return _WORD.findall(TOKEN.sub(" ", reason).lower())
