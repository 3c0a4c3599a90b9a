"""What a turn cost. Retained context is billed again each turn, so turns simply add up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from tracekit.protocol.parts import Tokens

Prices: TypeAlias = Mapping[str, Mapping[str, float]]

PRICES_DATED = "2026-09-16"

# US dollars per million tokens.
_LIVE_3_8 = {
    "text_in": 0.75,
    "audio_in": 3.00,
    "image_in": 1.00,
    "video_in": 1.00,
    "text_out": 4.50,
    "audio_out": 12.00,
}
PRICES: Prices = {"gemini-3.8-live": _LIVE_3_8, "gemini-3.8-live-extended-thinking": _LIVE_3_8}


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
    rates = {**PRICES.get(model or "", {}), **overrides.get(model or "", {})}
    rate = rates.get(f"{tokens.modality}_{tokens.direction}")
    if rate is None and tokens.modality == "thinking":
        rate = rates.get("text_out")
    return None if rate is None else rate * tokens.count / 1e6


def total_usd(charges: Iterable[Charge]) -> float | None:
    priced = [charge.usd for charge in charges if charge.usd is not None]
    return sum(priced) if priced else None
