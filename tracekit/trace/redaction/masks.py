"""Finds what must not stay in kept text. Repeats are bounded, so matching takes linear time."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracekit.protocol.shape import fold


class Span(NamedTuple):
    start: int
    end: int
    kind: str  # secret, email, card, phone or text


_SECRET_WORD = (
    r"secret(?!ar)|passw(?:or)?d|pass[_ -]?(?:phrase|code)|credential|authorization|cookie"
    r"|token(?!s\b|[_ -]?count|i[sz])"
    r"|(?:api|private|access|account|signing|encryption|auth|ssh)[_ -]?key"
)
_SECRET_KEY = re.compile(rf"{_SECRET_WORD}|^(?:pwd|pass|headers|handle|newhandle)$")
_PERSONAL_KEY = re.compile(r"^(?:pin|otp|ssn|cv[vc]2?|securitycode)$")

# Each alternative has one group, which is the part to hide.
_SECRETS = re.compile(
    r"""
      (AIza[\w-]{20,200})
    | (\bya29\.[\w.-]{10,4000})
    | (\bAQ\.[\w.-]{20,4000})
    | (\bauth_tokens(?:/|%2F)[\w.-]{1,4000})
    | (\b(?:sk|pk|rk)[-_][\w-]{20,400})
    | (\b(?:gh[pousr]_|xox[abprs]-|AKIA)[\w-]{16,400})
    | (\beyJ[\w-]{8,4000}\.[\w-]{8,4000}\.[\w-]{0,4000})
    | (\btracekit-(?:digest|signing|seal):[\w-]{43})
    | (-----BEGIN[A-Z\ ]{1,30}PRIVATE\ KEY-----[^-]{0,20000})
    | (\b(?i:bearer)\ [\w.~+/=-]{12,4000})
    | (\b(?i:key|handle|pwd|sig|signature)=[^\s&"']{1,4000})
    | ://([^\s/:@]{0,200}:[^\s/]{1,400})@
    | \bprojects(?:/|%2F)([\w.:-]{1,100})(?=(?:/|%2F)(?:locations|global)\b)
    """,
    re.VERBOSE | re.ASCII,
)
# A value beside its name, as JSON, Python, YAML or a query writes it. The quotes may be escaped.
_NAMED_SECRETS = re.compile(
    rf"""(?:{_SECRET_WORD})[\w-]{{0,20}}\\{{0,8}}["']?\ {{0,4}}[:=]\ {{0,4}}
    (?: "((?:[^"\\]|\\.){{1,4000}})
      | '((?:[^'\\]|\\.){{1,4000}})
      | \\{{1,8}}"((?:(?!\\{{1,8}}"\s?[,}}\]]).){{1,4000}})
      | (\{{[^}}]{{1,4000}}|\[[^\]]{{1,4000}})
      | ((?:basic\ |bearer\ )?[^\s&"',;]{{1,4000}})
    )""".replace("[_ -]", r"[_\ -]"),
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# The service's errors name a project in several ways. In ordinary text these would catch too much.
_PROJECTS = re.compile(
    r"""\bprojects?(?:[_ ]?(?:id|number))?
    (?: (?:/|%2F|[:=]\ ?['"`]?|\ ['"`\#])([\w.:-]{0,99}\w)
      | \ ((?=[a-z]{0,30}[\d-])[\w.:-]{5,99}\w)
    )""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_EMAILS = re.compile(
    r"""(?<![\w.%+'-])([\w.%+'-]{1,64}
    (?:@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8} | \ ?@\ ?(?:[\w-]{1,63}\.){1,8}[a-zA-Z]{2,24}))""",
    re.VERBOSE,
)
# Whatever people and transcribers put between the digits of one number.
_BETWEEN = r"[\s().,/_'’·•、，．（）~\u00ad\u200b-\u200d\u2010-\u2015\u2212\uff0d-]{0,4}"
_DATE = (
    r"(?:(?:19|20)\d\d(?P<a>[-/.])(?:0\d|1[012])(?P=a)[0-3]\d"
    r"|[0-3]?\d(?P<b>[/.])[0-3]?\d(?P=b)(?:19|20)\d\d)"
    r"(?:[ T][012]?\d:\d\d(?::\d\d(?:\.\d{1,9})?)?|(?![ /.-]?\d))"
)
_UNDER_A_MILLION = rf"(?:\d{{1,3}},\d{{3}}|\d{{1,6}})\.\d\d(?!{_BETWEEN}\d)"
_EXTENSION = r"[ ,;]{0,2}(?i:ext(?:ension|n)?[.:=]?|x|#|分機|分机|内線) ?\d{1,7}"
_LONG = rf"[+(]{{0,2}}\d(?:{_BETWEEN}\d){{6,}}+"
_NUMBERS = re.compile(rf"(?<!\d)(?:{_DATE}|{_UNDER_A_MILLION}|(?P<long>{_LONG})(?:{_EXTENSION})?)")
_CARD_DIGITS = 13
_PLAIN_KEY = re.compile(r"[a-z][A-Za-z0-9_]{0,39}")
_DIGIT_RUN = re.compile(r"[0-9]{4}|(?:[0-9][A-Za-z_]*){6}")


def secrets(text: str) -> Iterator[Span]:
    """Keys, tokens, passwords and the Vertex project, by their form or the name beside them."""
    yield from _found(_SECRETS, text, "secret")
    if ":" in text or "=" in text:
        yield from _found(_NAMED_SECRETS, text, "secret")


def has_secret(name: str) -> bool:
    """For names and ids. `get_token:1` is one of those, so only the form of a secret counts."""
    return _SECRETS.search(name) is not None


def projects(error: str) -> Iterator[Span]:
    return _found(_PROJECTS, error, "secret")


def emails(text: str) -> Iterable[Span]:
    return _found(_EMAILS, text, "email") if "@" in text else ()


def long_numbers(text: str) -> Iterator[Span]:
    """Seven digits or more, however they are grouped, unless they are a date or a small amount."""
    for match in _NUMBERS.finditer(text):
        if match["long"]:
            digits = sum(map(str.isdigit, match["long"]))
            is_card = digits >= _CARD_DIGITS and "+" not in match["long"]
            yield Span(*match.span(), "card" if is_card else "phone")


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap joined under the kind of the first."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if joined and span.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(span.end, joined[-1].end))
        else:
            joined.append(span)
    return joined


def names_a_secret(key: str) -> bool:
    return _SECRET_KEY.search(fold(key)) is not None


def names_a_personal_code(key: str) -> bool:
    """Too short for any pattern to find, so known only by its field."""
    return _PERSONAL_KEY.search(fold(key)) is not None


def is_plain_key(key: str) -> bool:
    """Whether it has the form of a name in code. So has `john_smith`, so also ask where it is."""
    return bool(_PLAIN_KEY.fullmatch(key)) and not (_DIGIT_RUN.search(key) or has_secret(key))


def _found(pattern: re.Pattern[str], text: str, kind: str) -> Iterator[Span]:
    return (Span(*match.span(match.lastindex or 0), kind) for match in pattern.finditer(text))
