"""How the models differ. A model that is not in the table is never judged by its name."""

import re
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    version: tuple[int, int] | None
    extended_thinking: bool = False
    thinking_level: Literal["required", "refused", "free"] = "free"

    def since(self, major: int, minor: int) -> bool:
        return self.version is not None and self.version >= (major, minor)


UNKNOWN = Profile("unknown", None)

_RELEASE = r"(-(preview|latest|exp|[0-9]+))*"
_PROFILES = {
    rf"gemini-3\.8-live-extended-thinking{_RELEASE}": Profile(
        "extended thinking", (3, 8), extended_thinking=True, thinking_level="required"
    ),
    rf"gemini-3\.8-live{_RELEASE}": Profile("standard", (3, 8), thinking_level="refused"),
    rf"gemini-3\.1-flash-live{_RELEASE}": Profile("standard", (3, 1)),
    r"gemini-(live-)?2\.5-flash.*": Profile("standard", (2, 5)),
    r"gemini-2\.0-flash.*": Profile("standard", (2, 0)),
}


def model_name(resource: str) -> str:
    """The model without `models/` or Vertex's project path."""
    return resource.rsplit("/", 1)[-1]


def profile_of(model: str | None) -> Profile:
    name = model_name(model or "")
    return next((row for known, row in _PROFILES.items() if re.fullmatch(known, name)), UNKNOWN)
