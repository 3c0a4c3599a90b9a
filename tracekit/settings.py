"""Standing settings: `[tool.tracekit]` in the nearest pyproject.toml, and the environment."""

import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from tracekit.errors import TracekitError

StrPath: TypeAlias = str | os.PathLike[str]

CONTENT_LEVELS = ("hashed", "masked", "full")
FAIL_LEVELS = ("error", "warning", "info", "never")


@dataclass(frozen=True)
class Settings:
    content: str = "hashed"
    keep: tuple[str, ...] = ()
    seal_to: str | None = None
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    fail_on: str = "error"
    thresholds: Mapping[str, float] = field(default_factory=dict)  # milliseconds, by rule
    prices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


def trace_dir(given: StrPath | None = None) -> Path:
    return Path(given or os.environ.get("TRACEKIT_DIR") or "traces").expanduser()


def load_settings() -> Settings:
    here = Path.cwd()
    for path in (folder / "pyproject.toml" for folder in (here, *here.parents)):
        if path.is_file():
            try:
                return _settings(tomllib.loads(path.read_text(encoding="utf-8-sig")))
            except (OSError, ValueError, RecursionError) as error:
                raise TracekitError(f"{path}: {error}") from None
    return Settings()


def _settings(document: dict[str, Any]) -> Settings:
    tools = _table(document).get("tool", {})
    found = {}
    for key, value in _table(_table(tools).get("tracekit", {})).items():
        if key not in _READERS:
            raise ValueError(
                f"[tool.tracekit] has no setting {key!r}; it has {', '.join(_READERS)}"
            )
        try:
            found[key] = _READERS[key](value)
        except ValueError as error:
            raise ValueError(f"[tool.tracekit] {key}: {error}") from None
    return Settings(**found)


def _table(value: object) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): child for key, child in _mapping(value).items()}


def _mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a table, not {value!r}")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected a string, not {value!r}")
    return value.strip()


def _one_of(choices: tuple[str, ...]) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (choice := _text(value).lower()) not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}, not {value!r}")
        return choice

    return read


def _names(value: object) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list) else [value]))


def _amounts(value: object) -> dict[str, float]:
    amounts = _table(value)
    for key, amount in amounts.items():
        if type(amount) not in (int, float) or not 0 <= amount < float("inf"):
            raise ValueError(f"{key} must be a number, 0 or more, not {amount!r}")
    return amounts


def _prices(value: object) -> dict[str, dict[str, float]]:
    prices = {model.lower(): _amounts(rates) for model, rates in _mapping(value).items()}
    for rate in (rate for rates in prices.values() for rate in rates):
        if not rate.endswith(("_in", "_out")):
            raise ValueError(f"{rate!r} is not a rate; rates are named like audio_in or text_out")
    return prices


_READERS: dict[str, Callable[[object], Any]] = {
    "content": _one_of(CONTENT_LEVELS),
    "keep": _names,
    "seal_to": _text,
    "select": _names,
    "ignore": _names,
    "fail_on": _one_of(FAIL_LEVELS),
    "thresholds": _amounts,
    "prices": _prices,
}
