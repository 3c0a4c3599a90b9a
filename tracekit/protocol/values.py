"""Scalars out of untrusted JSON. A value of the wrong type counts as absent."""

import re
from typing import Any

import orjson

# What stands in a trace for a private value.
TOKEN = re.compile(r"<(?P<kind>[a-z]+):(?P<length>[0-9]{1,9}):(?P<digest>[0-9a-f]{16})>")

_LARGEST = 1e15
_ENUM = re.compile(r"[A-Z][A-Z0-9_]{0,63}|[A-Za-z][a-z_]{0,31}")
_DECIMAL = re.compile(r"-?[0-9]{1,12}(\.[0-9]{1,9})?s?")


def string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def number(value: object) -> float | None:
    """A number, also when written as protobuf writes 64-bit integers and durations."""
    if isinstance(value, str):
        return float(value.removesuffix("s")) if _DECIMAL.fullmatch(value) else None
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _LARGEST:
        return value
    return None


def count(value: object) -> int | None:
    found = number(value)
    return None if found is None or found < 0 else int(found)


def is_enum(value: object) -> bool:
    return isinstance(value, str) and _ENUM.fullmatch(value) is not None


def enum(value: object) -> str | None:
    """An enum's name in capitals. Its `UNSPECIFIED` member is the same as leaving it out."""
    name = str(value).upper() if is_enum(value) else None
    return None if name is None or name.endswith("UNSPECIFIED") else name


def canonical(value: Any) -> Any:
    """Protobuf has one number type, so 4 and 4.0 are the same argument."""
    if isinstance(value, dict):
        return {key: canonical(child) for key, child in value.items()}
    if isinstance(value, list):
        return [canonical(child) for child in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST:
        return int(value)
    return value


def fingerprint(value: object) -> str:
    """JSON text that is equal for equal values."""
    return orjson.dumps(canonical(value), option=orjson.OPT_SORT_KEYS).decode()
