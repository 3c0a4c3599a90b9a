"""What a turn cost. Retained context is billed again each turn, so turns simply add up."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import TypeAlias

from tracekit.protocol.parts import Tokens
from tracekit.protocol.profiles import profile_of
from tracekit.text import counted

Prices: TypeAlias = Mapping[str, Mapping[str, float]]  # by model, US dollars per million tokens

PRICES_FROM = "the genai-prices package"
_UNSEEN = "searches, transcription, and any turn that ended with no usage report"
_AS_TEXT = ("thinking", "unspecified")  # modalities that have no rate of their own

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

    @property
    def estimated(self) -> bool:
        """Whether it has a price although the server did not say what kind of tokens these are."""
        return self.usd is not None and self.modality == "unspecified"


def price(
    tokens: Tokens, model: str | None, overrides: Prices, started_at: str | None = None
) -> float | None:
    """US dollars at the rates of the call's day, or today's. None for a model with no rates."""
    day = (datetime.fromisoformat(started_at) if started_at else datetime.now(UTC)).date()
    rates = {**_built_in(model, day), **overrides.get(model, {})} if model else {}
    rate = rates.get(f"{tokens.modality}_{tokens.direction}")
    if rate is None and tokens.modality in _AS_TEXT:
        rate = rates.get(f"text_{tokens.direction}")
    return None if rate is None else rate * tokens.count / 1e6


@lru_cache(maxsize=4096)
def _built_in(model: str, day: date) -> Mapping[str, float]:
    return {**_published(model, day), **profile_of(model).prices}


def _published(model: str, day: date) -> Mapping[str, float]:
    # It takes 0.2 s to import, so only what shows a cost pays for it. This module is the bundled
    # data: the package's own look-up would use whatever an app in this process has fetched.
    from genai_prices.data import providers

    google = next(provider for provider in providers if provider.id == "google")
    found = google.find_model(model)
    # A Live model that it lacks can match a text model's prefix, whose rates would be wrong.
    if found is None or not any(word in found.id for word in ("live", "audio")):
        return {}
    prices = found.get_prices(datetime.combine(day, time(12), UTC))
    rates = {}
    for ours, theirs in _RATES.items():
        if rate := next(filter(None, (getattr(prices, name, None) for name in theirs)), None):
            rates[ours] = float(getattr(rate, "base", rate))  # of tiered prices, the first tier
    return rates


def total_usd(charges: Iterable[Charge]) -> float | None:
    priced = [charge.usd for charge in charges if charge.usd is not None]
    return sum(priced) if priced else None


def price_note(charges: Sequence[Charge]) -> str:
    """Where the cost of these charges comes from, and how it differs from the bill."""
    estimated = sum(charge.tokens for charge in charges if charge.estimated)
    unpriced = sum(charge.tokens for charge in charges if charge.usd is None)
    notes = (
        f"Built-in prices are from {PRICES_FROM}, as of the call's date.",
        estimated and f"An estimate: {counted(estimated, 'token')} of no modality, priced as text.",
        unpriced and f"Left out, with no price: {counted(unpriced, 'token')}.",
        f"The bill may also have charges that a trace does not show: {_UNSEEN}.",
    )
    return " ".join(note for note in notes if note)
