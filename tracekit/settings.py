"""Settings: `[tool.tracekit]` in pyproject.toml, and the TRACEKIT_ variables."""

import difflib
import os
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tracekit.errors import TracekitError

StrPath: TypeAlias = str | os.PathLike[str]

CONTENT_LEVELS = ("hashed", "masked", "full")
FAIL_LEVELS = ("error", "warning", "info", "never")

_PRIVACY = ("content", "keep", "seal_to")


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
    models: Mapping[str, str] = field(default_factory=dict)  # the known model that each is like
    call: str | None = None  # the URL or path that a test's caller dials
    caller: str | None = None  # the caller's dialect, or a file that describes one


class Problem(NamedTuple):
    """A setting that could not be used."""

    message: str
    about_privacy: bool  # it may have been meant to say what a trace holds


def trace_dir(given: StrPath | None = None) -> Path:
    return Path(given or os.environ.get("TRACEKIT_DIR") or "traces").expanduser()


def load_settings() -> Settings:
    """Raises if any setting is wrong."""
    settings, problems = usable_settings()
    if problems:
        raise TracekitError(problems[0].message)
    return settings


def usable_settings(fallback: StrPath | None = None) -> tuple[Settings, list[Problem]]:
    """The settings that are right, and what is wrong with the others.

    They come from the nearest pyproject.toml that has the table: above the working folder, or else
    above `fallback`. `seal_to` alone is also taken from one further on, so that a package inside a
    larger project does not stop sealing.
    """
    found: dict[str, Any] = {}
    problems: list[Problem] = []
    for distance, (path, table) in enumerate(_tables(fallback, problems)):
        for key, value in table.items():
            if distance == 0 or key == "seal_to":
                try:
                    found[key] = _read(key, value, path.parent)
                except ValueError as error:
                    meant = difflib.get_close_matches(key, _READERS, n=1) or [key]
                    message = f"{path}: [tool.tracekit] {error}"
                    problems.append(Problem(message, meant[0] in _PRIVACY))
        if "seal_to" in table:
            break
    if seal_to := os.environ.get("TRACEKIT_SEAL_TO", "").strip():
        found["seal_to"] = seal_to
    return Settings(**found), problems


def usable_tags() -> tuple[dict[str, str], list[Problem]]:
    """The tags in TRACEKIT_TAGS, and what is wrong with any that is left out."""
    tags: dict[str, str] = {}
    problems = []
    for pair in filter(str.strip, os.environ.get("TRACEKIT_TAGS", "").split(",")):
        try:
            tags |= parse_tags([pair])
        except ValueError as error:
            problems.append(Problem(f"TRACEKIT_TAGS: {error}", about_privacy=False))
    return tags, problems


def parse_tags(pairs: Iterable[str]) -> dict[str, str]:
    tags = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (equals and name.strip()):
            raise ValueError(f"expected KEY=VALUE, such as release=1.4, not {pair!r}")
        tags[name.strip()] = value.strip()
    return tags


def _tables(
    fallback: StrPath | None, problems: list[Problem]
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each `[tool.tracekit]`, nearest first.

    A file that cannot be read counts as an empty table. It may have asked for more privacy than
    one further up, so that one must not take its place.
    """
    try:
        starts = [Path.cwd(), *([Path(fallback)] if fallback else [])]
    except OSError as error:
        problems.append(Problem(f"no settings are read: {error.strerror}", about_privacy=True))
        return
    folders = dict.fromkeys(folder for start in starts for folder in (start, *start.parents))
    for path in (folder / "pyproject.toml" for folder in folders):
        try:
            text = path.read_text("utf-8-sig") if path.is_file() or path.is_symlink() else ""
            if "tracekit" in text.lower():  # another project's mistakes are not ours to report
                tools = _table(_table(tomllib.loads(text)).get("tool", {}))
                if "tracekit" in tools:
                    yield path, _table(tools["tracekit"])
        except (OSError, ValueError, RecursionError) as error:
            problems.append(Problem(f"{path}: {error}", about_privacy=True))
            yield path, {}


def _read(key: str, value: object, folder: Path) -> Any:
    if key not in _READERS:
        raise ValueError(f"has no setting {key!r}; it has {', '.join(_READERS)}")
    try:
        setting = _READERS[key](value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    # A key file is looked for beside the pyproject.toml that names it, wherever the app starts.
    if key == "seal_to" and os.path.isfile(folder / setting):  # noqa: PTH113 (it never raises)
        return str(folder / setting)
    return setting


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


def _models(value: object) -> dict[str, str]:
    return {model.lower(): _like(model, given) for model, given in _mapping(value).items()}


def _like(model: str, given: object) -> str:
    if isinstance(given, dict):
        if (table := _table(given)).keys() != {"like"}:
            raise ValueError(f'{model}: expected like = "KNOWN-MODEL", with the name in quotes')
        given = table["like"]
    return _text(given).lower()


_READERS: dict[str, Callable[[object], Any]] = {
    "content": _one_of(CONTENT_LEVELS),
    "keep": _names,
    "seal_to": _text,
    "select": _names,
    "ignore": _names,
    "fail_on": _one_of(FAIL_LEVELS),
    "thresholds": _amounts,
    "prices": _prices,
    "models": _models,
    "call": _text,
    "caller": _text,
}
