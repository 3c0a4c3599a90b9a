"""The agent frameworks, and how each names itself when it connects."""

from collections.abc import Iterable

_HEADER = "x-goog-api-client"
_BY_PRODUCT = {"pipecat": "pipecat", "livekit-agents": "livekit", "google-adk": "adk"}


def framework_of(headers: Iterable[tuple[str, str]]) -> str | None:
    """The framework that sent these handshake headers, each as `product/version` in one header."""
    labels = " ".join(value for name, value in headers if name.lower() == _HEADER).split()
    products = (label.partition("/")[0] for label in labels)
    return next((_BY_PRODUCT[product] for product in products if product in _BY_PRODUCT), None)
