"""What a turn cost. Retained context is billed again each turn, so turns simply add up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeAlias

from tracekit.protocol.parts import Tokens
from tracekit.protocol.profiles import profile_of

Prices: TypeAlias = Mapping[str, Mapping[str, float]]  # by model, US dollars per million tokens

PRICES_FROM = "the genai-prices package"

# Our name for each rate, and genai-prices' name. Its plain rate covers what has none of its own.
_RATES = {
    "text_in": ("input_mtok",),
    "audio_in": ("input_audio_mtok", "input_mtok"),
    "image_in": ("input_image_mtok", "input_mtok"),
    "video_in": ("input_video_mtok", "input_mtok"),
    "text_out": ("output_mtok",),
    "audio_out": ("output_audio_mtok", "output_mtok"),
}


@dataclass(frozen=True, slots=True)
class Charge:
    """One modality in one direction of one turn."""

    seq: int
    t_ms: float | None
    turn: int
    interaction: int
    model: str | None
    direction: str
    modality: str
    tokens: int
    usd: float | None


def price(tokens: Tokens, model: str | None, overrides: Prices) -> float | None:
    """None for an unknown model, and for tokens with no modality unless they were given a rate."""
    rates = {**_built_in(model), **overrides.get(model, {})} if model else {}
    rate = rates.get(f"{tokens.modality}_{tokens.direction}")
    if rate is None and tokens.modality == "thinking":
        rate = rates.get("text_out")
    return None if rate is None else rate * tokens.count / 1e6


@lru_cache(maxsize=256)
def _built_in(model: str) -> Mapping[str, float]:
    return {**_published(model), **profile_of(model).prices}


def _published(model: str) -> Mapping[str, float]:
    # It takes 0.2 s to import, so only what shows a cost pays for it. This module is the bundled
    # data: the package's own look-up would use whatever an app in this process has fetched.
    from genai_prices.data import providers

    google = next(provider for provider in providers if provider.id == "google")
    found = google.find_model(model)
    # A Live model that it lacks can match a text model's prefix, whose rates would be wrong.
    if found is None or not any(word in found.id for word in ("live", "audio")):
        return {}
    prices = found.get_prices(datetime.now(UTC))
    rates = {}
    for ours, theirs in _RATES.items():
        if rate := next(filter(None, (getattr(prices, name, None) for name in theirs)), None):
            rates[ours] = float(getattr(rate, "base", rate))  # of tiered prices, the first tier
    return rates


def total_usd(charges: Iterable[Charge]) -> float | None:
    priced = [charge.usd for charge in charges if charge.usd is not None]
    return sum(priced) if priced else None
