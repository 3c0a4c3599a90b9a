"""Patterns for what must not stay in kept text. Repeats are bounded, so matching is linear."""

import re

from tracekit.protocol.shape import fold

_SECRET = r"""(?P<secret>
      AIza[\w-]{20,200}
    | \bya29\.[\w.-]{10,4000}
    | \bAQ\.[\w.-]{20,4000}
    | \bauth_tokens(?:/|%2F)[\w.-]{1,4000}
    | \b(?:sk|pk|rk)[-_][\w-]{20,400}
    | \b(?:gh[pousr]_|xox[abprs]-|AKIA)[\w-]{16,400}
    | \beyJ[\w-]{8,4000}\.[\w-]{8,4000}\.[\w-]{0,4000}
    | \btracekit-(?:digest|signing|seal):[\w-]{43}
    | \b(?i:bearer)\ [\w.~+/=-]{12,4000}
    | \b(?i:(?:api[_-]?)?key|(?:access[_-]?)?token|secret|password|handle)=[^\s&"']{1,4000}
)"""
_PERSONAL = r"""
    | (?P<email>(?<![\w.%+-])[\w.%+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8})
    | (?P<card>(?<!\d)\d(?:[ -]?\d){12,}+)
    | (?P<phone>(?!\d{4}-\d\d-\d\d(?!\d))[+(]{0,2}(?<![\d-])\d(?:[ ().-]{0,2}\d){6,}+)
"""
SECRETS = re.compile(_SECRET, re.VERBOSE | re.ASCII)
SECRETS_AND_PERSONAL = re.compile(f"(?a:{_SECRET}){_PERSONAL}", re.VERBOSE)

_SECRET_KEYS = ("apikey", "apikeystring", "token", "secret", "password", "authorization", "cookie")
_PLAIN_KEY = re.compile(r"[a-z][A-Za-z0-9_]{0,39}")
_DIGIT_RUN = re.compile(r"[0-9]{4}|(?:[0-9][A-Za-z_]*){6}")


def names_a_secret(key: str) -> bool:
    folded = fold(key)
    return folded.endswith(_SECRET_KEYS) or folded in ("headers", "handle", "newhandle")


def is_plain_key(key: str) -> bool:
    """A key that a programmer wrote, as opposed to a name or a number used as one."""
    return bool(_PLAIN_KEY.fullmatch(key)) and not (_DIGIT_RUN.search(key) or SECRETS.search(key))
